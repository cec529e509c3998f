"""Rendering a report's parts as Markdown, HTML and terminal output."""

import base64
import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from bench.reports.document import (
    BOLD_CELL_COUNT,
    Heading,
    Note,
    Part,
    ReportFigure,
    ReportTable,
    format_cells,
    normalise_whitespace,
)

_MARKDOWN_SYNTAX = re.compile(
    r"([\\`*<>|~$&]|\](?=[(\[:])|(?<![^\W_])_|_(?![^\W_])|^[#+=-](?!\d|$))"
)


def render_markdown(parts: Iterable[Part]) -> str:
    """Return `parts` as a Markdown document that links to its figures."""
    blocks = []
    for part in parts:
        match part:
            case Heading(text):
                blocks.append(f"## {_escape_markdown(text)}")
            case Note(text):
                blocks.append(_escape_markdown(text))
            case ReportFigure(path, caption):
                blocks.append(f"![]({path.as_posix()})\n\n{_escape_markdown(caption)}")
            case ReportTable():
                if part.caption:
                    blocks.append(_escape_markdown(part.caption) + ".")
                blocks.append(_render_markdown_table(part))
                blocks += map(_escape_markdown, part.notes)
    return "\n\n".join(blocks) + "\n"


def _escape_markdown(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\1", normalise_whitespace(text))


def _render_markdown_table(table: ReportTable) -> str:
    lines = [
        [_escape_markdown(heading) for heading in table.header],
        [":--" if alignment == "l" else "--:" for alignment in table.alignment],
    ]
    for row in table.rows:
        if row.group_heading:
            lines.append([f"*{row.group_heading}*", *[""] * (len(table.header) - 1)])
        lines.append(format_cells(row, _escape_markdown, "**%s**"))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def render_html(parts: Iterable[Part], report_directory: Path) -> str:
    """Return `parts` as one HTML page with no script, embedding figures from `report_directory`."""

    def encode_image(path: Path) -> str:
        return base64.b64encode((report_directory / path).read_bytes()).decode()

    return _load_html_template().render(parts=parts, encode_image=encode_image)


@cache
def _load_html_template() -> Template:
    environment = Environment(
        loader=PackageLoader("bench.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.tests["instance"] = isinstance
    environment.globals.update(
        Heading=Heading, Note=Note, ReportFigure=ReportFigure, BOLD_CELL_COUNT=BOLD_CELL_COUNT
    )
    return environment.get_template("report.html.jinja")


def render_terminal(parts: Iterable[Part]) -> Iterator[RenderableType]:
    """Yield the notes and tables among `parts` as Rich renderables."""
    for part in parts:
        match part:
            case Note(text):
                yield Text(normalise_whitespace(text))
            case ReportTable():
                yield _render_terminal_table(part)
                yield from (Text(normalise_whitespace(note)) for note in part.notes)


def _render_terminal_table(table: ReportTable) -> Table:
    title = Text(normalise_whitespace(table.caption))
    rich_table = Table(title=title, title_justify="left", box=box.SIMPLE_HEAD, padding=0)
    for heading, alignment in zip(table.header, table.alignment, strict=True):
        rich_table.add_column(
            Text(f" {heading}"), justify="left" if alignment == "l" else "right", overflow="fold"
        )
    for row in table.rows:
        if row.group_heading:
            rich_table.add_row(Text(row.group_heading, style="underline"))
        cells = [Text(f" {cell}") for cell in format_cells(row, normalise_whitespace, "%s*")]
        rich_table.add_row(*cells, style="bold" if row.is_bold else "")
    return rich_table
