"""The format-independent parts of a report. Their text is unescaped: each renderer escapes it."""

import re
from collections.abc import Callable, Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

IEEE_COLUMN_WIDTH_IN = 3.5
IEEE_PAGE_WIDTH_IN = 7.16
IEEE_FONT_SIZE_PT = 8
BOLD_CELL_COUNT = 2
"""A bold row emphasises its first two cells: the solver and the objective."""


class Heading(NamedTuple):
    """A section heading."""

    text: str


class Note(NamedTuple):
    """A paragraph of text."""

    text: str


class TableRow(NamedTuple):
    """One row of a table, as formatted cells."""

    cells: list[str]
    is_bold: bool = False
    group_heading: str = ""
    """A subheading above the row; set only on the first row of a group."""


class ReportTable(NamedTuple):
    """A table with its caption and notes."""

    caption: str
    header: list[str]
    alignment: str
    """One letter per column: l or r."""
    rows: list[TableRow]
    notes: Sequence[str] = ()
    name: str = ""
    """The stem of its LaTeX label and file."""


class ReportFigure(NamedTuple):
    """A saved figure with its caption."""

    path: Path
    """The PNG file, relative to the report's directory."""
    caption: str
    is_wide: bool = False
    """Whether it spans both columns of a paper."""


Part = Heading | Note | ReportTable | ReportFigure


def normalise_whitespace(text: str) -> str:
    """Return `text` with each run of whitespace and control characters replaced by one space."""
    return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text).split())


def format_cells(row: TableRow, escape: Callable[[str], str], bold_template: str) -> list[str]:
    """Return the escaped cells of `row`, with its bold cells substituted into `bold_template`."""
    cells = [escape(cell) for cell in row.cells]
    return [
        bold_template % cell if row.is_bold and index < BOLD_CELL_COUNT else cell
        for index, cell in enumerate(cells)
    ]


def reserve_file_stem(text: str, used_stems: set[str]) -> str:
    """Derive from `text` a stem that is safe as a file name and a LaTeX label.

    The stem is numbered if it is already in `used_stems`, and is then added to that set.
    """
    base_stem = re.sub(r"[^a-z0-9_]+", "-", text.lower()).strip("-")[:80]
    stem = base_stem
    suffixes = count(2)
    while stem in used_stems:
        stem = f"{base_stem}-{next(suffixes)}"
    used_stems.add(stem)
    return stem
