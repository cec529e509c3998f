"""Reading CSV tables with any common separator, letter case, title rows and empty rows."""

import csv
import io
import math
import re
import time
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property, lru_cache, wraps
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np

from problems.arrays import MAX_MAGNITUDE, Floats, check_keys
from problems.errors import InputError
from problems.io.files import prefix_errors, read_text

SEPARATORS = ",;\t| "
MAX_TITLE_ROWS = 50
_NOTE_HEADING = re.compile(r"(note|comment|remark|description)s?")
_INDEX_HEADING = re.compile(r"(index|unnamed:_[\d.]+)?")
"""The heading of the row numbers that pandas writes before the columns."""
_INTEGER_AS_FLOAT = re.compile(r"\d{1,18}\.0|\d\.\d+e\+\d\d")
"""How pandas and NumPy write an integer in a column of floats."""
_TOTAL_LABEL = re.compile(r"((grand )?total|sum)s?:?", re.IGNORECASE)
_AMBIGUOUS_NUMBER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
"""A number whose mark may be a decimal mark or a thousands separator."""
_DECIMAL_NUMBER = re.compile(r"[+-]?\d*[.,]\d+([eE][+-]?\d+)?")
_GROUPED_NUMBER = re.compile(r"[+-]?[1-9]\d{0,2}(\D)\d{3}(\1\d{3})*([.,]\d+)?")


@dataclass(frozen=True)
class Table:
    """The cells of a CSV file as text, by column."""

    path: Path
    separator: str
    lines: list[int]
    """The line number of each row in the file."""
    columns: dict[str, list[str]]
    index: list[str]
    """The row numbers that pandas or R wrote before the columns, if any."""
    headings: dict[str, str]
    """The heading of each column in the file."""

    def __len__(self) -> int:
        return len(self.lines)

    def build_error(self, row: int, message: str) -> InputError:
        """Return an error that names the file and the line of `row`."""
        return InputError(f"{self.path}: Line {self.lines[row]}: {message}")

    def select_rows(self, rows: Sequence[int]) -> Self:
        """Return the table with only these rows."""
        return replace(
            self,
            lines=[self.lines[row] for row in rows],
            columns={name: [cells[row] for row in rows] for name, cells in self.columns.items()},
            index=self.index and [self.index[row] for row in rows],
        )

    def parse_labels(self, column: str) -> list[str]:
        """Return `column` as non-empty labels, normalised in letter case and Unicode form."""
        cells = self.columns[column]
        labels = {text: normalise_label(text) for text in {*cells}}
        if "" in labels:
            raise self.build_error(cells.index(""), f"{column} is empty.")
        return [labels[text] for text in cells]

    def parse_ids(self) -> list[str]:
        """Return the labels of the `id` column, which must be unique."""
        rows_by_id: dict[str, int] = {}
        for row, label in enumerate(self.parse_labels("id")):
            if rows_by_id.setdefault(label, row) != row:
                raise self.build_error(row, f"the id {label!r} is given twice.")
        return [*rows_by_id]

    def resolve_ids(self, ids: Sequence[str], source: Path, *columns: str) -> list[list[int]]:
        """Return [rows][columns] the index of each label in `ids`, which came from `source`."""
        indices = {label: index for index, label in enumerate(ids)}
        label_rows = list(zip(*(self.parse_labels(column) for column in columns), strict=True))
        for row, labels in enumerate(label_rows):
            for label in labels:
                if label not in indices:
                    examples = ", ".join(ids[:8]) + (", ..." if ids[8:] else ".")
                    raise self.build_error(
                        row, f"{source.name} has no id {label!r}. It has {examples}"
                    )
        return [[indices[label] for label in labels] for labels in label_rows]

    def is_renumbered(self) -> bool:
        """Return whether `index` gives the rows other numbers than 0, 1, 2, ..."""
        return any(text not in ("", str(row)) for row, text in enumerate(self.index))

    def parse_numbers(
        self,
        *names: str,
        low: float = -MAX_MAGNITUDE,
        high: float = MAX_MAGNITUDE,
        fill_value: float | None = None,
    ) -> Floats:
        """Return the named columns as an array [rows, len(names)] within [low, high].

        `fill_value` replaces an empty cell, which is otherwise an error. If it is NaN, a cell may
        also be "nan".
        """
        decimal_marks = self._decimal_marks
        values = np.empty((len(self), len(names)))
        for column, name in enumerate(names):
            # The fast path converts a column at once. A cell with another decimal mark gets a "?",
            # so that it fails there and takes the slow path.
            cells = self.columns[name]
            literals = cells
            if decimal_marks != {"."}:
                comma = "." if decimal_marks == {","} else "?"
                literals = [text.replace(".", "?").replace(",", comma) for text in cells]
            parsed = np.fromiter(map(_parse_float_or_nan, literals), float, len(cells))
            values[:, column] = parsed
            is_valid = np.isfinite(parsed) & (low <= parsed) & (parsed <= high)
            for row in np.flatnonzero(~is_valid).tolist():
                text = cells[row]
                if fill_value is not None and (
                    not text or text.lower() == str(fill_value) == "nan"
                ):
                    values[row, column] = fill_value
                    continue
                number = self._parse_localised_number(row, name, text)
                if not low <= number <= high:
                    raise self.build_error(
                        row, f"{name} is {text}; it should be {low:g} to {high:g}."
                    )
                values[row, column] = number
        return values

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """The marks that some cell uses unambiguously as decimal marks, as "1,5" does."""

        def is_decimal_mark(mark: str) -> bool:
            return any(
                _DECIMAL_NUMBER.fullmatch(text) and not _AMBIGUOUS_NUMBER.fullmatch(text)
                for cells in self.columns.values()
                for text in cells
                if mark in text
            )

        marks = {","} if is_decimal_mark(",") else set()
        # Only locales with decimal commas separate with semicolons.
        if (not marks and self.separator != ";") or is_decimal_mark("."):
            marks.add(".")
        return marks

    def _parse_localised_number(self, row: int, column: str, text: str) -> float:
        """Parse a cell that may have a decimal comma, thousands separators or a Unicode minus."""
        literal = text.replace("\N{MINUS SIGN}", "-")
        if _AMBIGUOUS_NUMBER.fullmatch(literal):
            if self._decimal_marks != {literal[-4]}:
                raise self.build_error(
                    row,
                    f"{column} is {text!r}, whose mark could be a decimal one or separate "
                    f"thousands. Write {re.sub('[.,]', '', text)} or {text}0.",
                )
        elif (match := _GROUPED_NUMBER.fullmatch(literal)) and match[1] in ",.' \u00a0\u202f":
            literal = literal.replace(match[1], "")
        number = _parse_float_or_nan(literal.replace(",", "."))
        if not math.isfinite(number):
            raise self.build_error(row, f"{column} is {text!r}; it should be a number.")
        return number


def cache_until_modified[Result](read: Callable[..., Result]) -> Callable[..., Result]:
    """Cache the result of `read(path, ...)` until that file, or one of a tuple, changes."""
    read_version = lru_cache(maxsize=4)(lambda _version, *arguments: read(*arguments))

    @wraps(read)
    def read_cached(path: Path | tuple[Path, ...], *arguments: Any) -> Result:
        try:
            statuses = [file.stat() for file in (path if isinstance(path, tuple) else [path])]
        except OSError:
            return read(path, *arguments)  # raises an error that names the file
        # Modification times may have a resolution of two seconds, which can hide a second edit.
        if any(abs(time.time() - status.st_mtime) < 2 for status in statuses):
            return read(path, *arguments)
        version = tuple(
            (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            for status in statuses
        )
        return read_version(version, path, *arguments)

    return read_cached


def read_table(
    path: Path,
    required: Sequence[str],
    optional: Sequence[str] | None = (),
    allow_empty: bool = False,
    identify_column: Callable[[str], str] | None = None,
) -> Table:
    """Read the table whose header names every `required` column.

    Other columns must be notes, an index, `id` or `optional`, unless that is None. `allow_empty`
    accepts a table without rows. For a table that another program wrote, `identify_column` maps a
    heading to a column name, or to "" if the column is to be ignored.
    """
    text = read_text(path)
    with prefix_errors(path):
        try:
            separator, header_line, header = _find_header(text, required, identify_column or str)
            first_column = next(
                index for index, name in enumerate(header) if not _INDEX_HEADING.fullmatch(name)
            )
            column_indices = _index_columns(header, header_line, first_column, identify_column)
            missing = [name for name in required if name not in column_indices]
            if identify_column and missing:
                raise InputError(
                    f"None of the columns {', '.join(header)} is known as {missing[0]}."
                )
            allowed = column_indices if optional is None else (*optional, "id")
            check_keys(column_indices, required, allowed, "column")
            lines, cells = _parse_body(text, separator, header_line, header, first_column)
        except csv.Error as error:
            raise InputError(f"This is not valid CSV: {error}.") from None
        if not (lines or allow_empty):
            raise InputError("The table has no rows.")

    def extract_column(index: int) -> list[str]:
        return [*map(str.strip, cells[index :: len(header)])]

    columns = {name: extract_column(index) for name, index in column_indices.items()}
    headings = {name: header[index] for name, index in column_indices.items()}
    row_numbers = extract_column(first_column - 1) if first_column else []
    table = Table(path, separator, lines, columns, row_numbers, headings)
    if optional is not None and _has_totals_row(table):
        raise table.build_error(
            -1, "this looks like a row of totals. Remove it, or rename the entry."
        )
    return table


read_cached_table = cache_until_modified(read_table)
"""`read_table` for a table that every instance of a scenario needs."""


def _index_columns(
    header: list[str],
    header_line: int,
    first_column: int,
    identify_column: Callable[[str], str] | None,
) -> dict[str, int]:
    """Return the index in `header` of each data column, by name. Reject a duplicate name."""
    indices: dict[str, int] = {}
    for index, heading in enumerate(header[first_column:], first_column):
        name = identify_column(heading) if identify_column else heading
        if name and not _NOTE_HEADING.fullmatch(name) and indices.setdefault(name, index) != index:
            detail = f", as {header[indices[name]]} and as {heading}" if identify_column else ""
            raise InputError(f"Line {header_line}: the column {name} is given twice{detail}.")
    return indices


def _parse_body(
    text: str, separator: str, header_line: int, header: list[str], first_column: int
) -> tuple[list[int], list[str]]:
    """Return the line number of each data row, and all cells in row-major order.

    One flat list is much faster than a list per row. Repeats of the header are skipped.
    """
    lines: list[int] = []
    cells: list[str] = []
    column_count = len(header)
    longest_word = max(re.split("[_ ]", " ".join(header)), key=len)
    unnamed = [index for index, name in enumerate(header) if not name and index > first_column]
    for line, row in _iter_rows(text, separator):
        if line <= header_line or (
            longest_word in "".join(row).lower() and _normalise_header(row, separator) == header
        ):
            continue
        if len(row) != column_count or unnamed:
            row += [""] * (column_count - len(row))
            if "".join([*row[column_count:], *(row[index] for index in unnamed)]).strip():
                raise InputError(f"Line {line} has a value under no column name.")
            del row[column_count:]
        lines.append(line)
        cells += row
    return lines, cells


def _has_totals_row(table: Table) -> bool:
    """Return whether the last row is labelled as a total, and is the sum of some column.

    The label alone is not enough, because a task may be called "sum".
    """
    if len(table) <= 2:
        return False
    if any(_TOTAL_LABEL.fullmatch(cells[-1]) for cells in table.columns.values()):
        for name in table.columns:
            with suppress(InputError):
                *terms, total = table.parse_numbers(name)[:, 0]
                if total and math.isclose(total, sum(terms), rel_tol=1e-3):
                    return True
    return False


def _iter_rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the cells of each non-empty row."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    return ((reader.line_num, row) for row in reader if any(map(str.strip, row)))


def _parse_float_or_nan(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def normalise_label(text: str) -> str:
    """Return `text` in the form in which labels are compared."""
    if _INTEGER_AS_FLOAT.fullmatch(text) and (number := Decimal(text)) == int(number):
        return str(int(number))
    folded = unicodedata.normalize("NFD", " ".join(text.split())).casefold()
    return unicodedata.normalize("NFC", folded)


def _normalise_header(cells: list[str], separator: str) -> list[str]:
    """Return a header's names in snake case, without the "# " that NumPy puts before them."""
    names = [cells[0].strip().lstrip("# "), *map(str.strip, cells[1:])]
    if separator == " " and not names[0]:
        del names[0]
    return [re.sub(r"[\s-]+", "_", name.lower()) for name in names]


def _find_header(
    text: str, required: Sequence[str], identify_column: Callable[[str], str]
) -> tuple[str, int, list[str]]:
    """Return the separator, line and names of the leading row with the most `required` columns."""
    best_header = None
    max_match_count = 0
    for separator in SEPARATORS:
        for line, cells in islice(_iter_rows(text, separator), MAX_TITLE_ROWS + 1):
            names = _normalise_header(cells, separator)
            match_count = len({*map(identify_column, names)} & {*required})
            if match_count > max_match_count:
                best_header = (separator, line, names)
                max_match_count = match_count
        if max_match_count == len(required):
            break
    if best_header is None:
        raise InputError(f"No header row with the columns {', '.join(required)}.")
    return best_header
