"""Rendering a report's parts as LaTeX: plain tables, or floats for a two-column IEEE paper."""

import re
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence

from bench.reports.document import (
    BOLD_CELL_COUNT,
    IEEE_COLUMN_WIDTH_IN,
    IEEE_FONT_SIZE_PT,
    IEEE_PAGE_WIDTH_IN,
    Note,
    Part,
    ReportFigure,
    ReportTable,
    TableRow,
    format_cells,
    normalise_whitespace,
)

_GREEK_COMMANDS = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon varphi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
)
_MATH_SYMBOLS = dict(zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ", _GREEK_COMMANDS.split(), strict=True))
_MATH_SYMBOLS |= {"ϵ": "epsilon", "ϕ": "phi", "≤": "le", "≥": "ge", "≈": "approx", "∞": "infty"}
# pdflatex has the symbols above only in math mode.
_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*!?`'"}  # options of \\, or ligatures
    | {character: f"$\\{name}$" for character, name in _MATH_SYMBOLS.items()}
    | {
        "\N{MINUS SIGN}": "$-$",
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)
ARTICLE_DOCUMENT = r"""\documentclass{article}
\usepackage[a3paper, landscape, margin=15mm]{geometry}
\usepackage{booktabs}
\ifdefined\directlua\else\usepackage{times}\fi % Computer Modern's symbols may be bitmaps
\begin{document}
\makeatletter\renewenvironment{table}{\par\bigskip\noindent\minipage{\linewidth}\def\@captype{table}}{\endminipage}\makeatother
\input{tables}
\end{document}
"""
IEEE_DOCUMENT = r"""\documentclass[conference]{IEEEtran}
\usepackage{booktabs, graphicx}
\extrafloats{200}
\begin{document}
%s
\end{document}
"""

COLUMN_WIDTH_PT = 72 * IEEE_COLUMN_WIDTH_IN
PAGE_WIDTH_PT = 72 * IEEE_PAGE_WIDTH_IN
CELL_PADDING_PT = 3
MAX_CELL_WIDTH_PT = 150
_CHARACTER_WIDTHS_EM = (
    dict.fromkeys(" .,:/()[]-'ijltfr", 0.3)
    | dict.fromkeys("0123456789abcdeghknopqsuvxyz_", 0.5)
    | dict.fromkeys("mMW%@", 0.95)
)
"""The widths of the narrow, ordinary and wide characters of Times."""
MAX_BODY_LINES = 52
"""The lines of a table's body that leave space on a page for its caption and notes."""
MAX_PENDING_FLOATS = 40
"""LaTeX can defer only a limited number of floats, so they are flushed at this interval."""


def _escape_text(text: str) -> str:
    """Escape `text` for LaTeX. A negative number gets a minus sign, and -- makes no dash."""
    escaped = normalise_whitespace(text).translate(_ESCAPES)
    return re.sub(r"(?<![\w=])-(?=\d)", "$-$", re.sub(r"-(?=-)", "-{}", escaped))


def _escape_breakable_text(text: str) -> str:
    """Escape `text`, and allow line breaks within option lists and paths, which have no spaces."""
    return re.sub(r"(?<=[,:/])(?=[a-z])", r"\\allowbreak{}", _escape_text(text))


def _iter_tabular_lines(
    table: ReportTable, column_spec: str, header: Iterable[str], escape: Callable[[str], str]
) -> Iterator[str]:
    """Yield a booktabs `tabular` environment. `header` is already escaped."""
    yield rf"\begin{{tabular}}{{{column_spec}}}"
    yield r"\toprule"
    yield " & ".join(header) + r" \\"
    group_spec = "@{}l" if column_spec.startswith("@{}") else "l"
    for index, row in enumerate(table.rows):
        if row.group_heading or index == 0:
            yield r"\midrule"
        if row.group_heading:
            heading = rf"\emph{{{row.group_heading}}}"
            yield rf"\multicolumn{{{len(table.header)}}}{{{group_spec}}}{{{heading}}} \\"
        yield " & ".join(format_cells(row, escape, r"\textbf{%s}")) + r" \\"
    yield r"\bottomrule"
    yield r"\end{tabular}"


def render_article_tables(parts: Iterable[Part]) -> str:
    """Return the tables and notes among `parts` as LaTeX for \\input. It needs only booktabs."""
    lines = []
    for part in parts:
        notes = [part.text] if isinstance(part, Note) else []
        if isinstance(part, ReportTable):
            header = map(_escape_text, part.header)
            lines += [r"\begin{table}", r"\centering\footnotesize"]
            lines.append(rf"\caption{{{_escape_text(part.caption)}.}}\label{{tab:{part.name}}}")
            lines += _iter_tabular_lines(part, part.alignment, header, _escape_text)
            lines.append("\\end{table}\n")
            notes += part.notes
        for note in notes:
            lines.append(f"\\par\\noindent{{\\footnotesize {_escape_text(note)}\\par}}\n")
    return "\n".join(lines)


def render_ieee_files(parts: Sequence[Part]) -> dict[str, str]:
    """Return LaTeX sources by relative path: one per float, tables.tex and report.tex."""
    tables = {
        f"tables/{part.name}.tex": _render_ieee_table(part)
        for part in parts
        if isinstance(part, ReportTable)
    }
    figures = {
        part.path.with_suffix(".tex").as_posix(): _render_ieee_figure(part)
        for part in parts
        if isinstance(part, ReportFigure)
    }
    body = [_escape_breakable_text(part.text) + "\n" for part in parts if isinstance(part, Note)]
    for float_count, path in enumerate(tables | figures, 1):
        flush = r"\clearpage" if float_count % MAX_PENDING_FLOATS == 0 else ""
        body.append(rf"\input{{{path}}}{flush}")
    combined_files = {
        "tables.tex": "\n".join(tables.values()),
        "report.tex": IEEE_DOCUMENT % "\n".join(body),
    }
    return tables | figures | combined_files


def _wrap_in_float(environment: str, is_wide: bool, lines: Iterable[str]) -> str:
    name = f"{environment}*" if is_wide else environment
    return "\n".join([rf"\begin{{{name}}}[!tp]", r"\centering", *lines, f"\\end{{{name}}}\n"])


def _render_ieee_figure(figure: ReportFigure) -> str:
    lines = [
        rf"\includegraphics[width=\linewidth]{{{figure.path.with_suffix('.pdf').as_posix()}}}",
        rf"\caption{{{_escape_breakable_text(figure.caption)}}}\label{{fig:{figure.path.stem}}}",
    ]
    return _wrap_in_float("figure", figure.is_wide, lines)


def _render_ieee_table(table: ReportTable) -> str:
    """Return `table` as one float, or as several if it exceeds a page."""
    floats = []
    for index, section in enumerate(_split_table(table)):
        column_widths = _estimate_column_widths_pt(section)
        table_width = _compute_table_width_pt(column_widths)
        is_wide = table_width > COLUMN_WIDTH_PT
        column_spec = "".join(
            f"p{{{MAX_CELL_WIDTH_PT}pt}}" if width == MAX_CELL_WIDTH_PT else alignment
            for alignment, width in zip(section.alignment, column_widths, strict=True)
        )
        header = [
            _render_multiline_cell(_wrap_heading(section, column), alignment)
            for column, alignment in enumerate(section.alignment)
        ]
        caption = _escape_breakable_text(table.caption)
        label = f"tab:{table.name}"
        if index > 0:
            caption += " (continued)"
            label += f"-{index + 1}"
        lines = [
            rf"\caption{{{caption}}}\label{{{label}}}",
            rf"\footnotesize\setlength{{\tabcolsep}}{{{CELL_PADDING_PT}pt}}",
            *_iter_tabular_lines(
                section, f"@{{}}{column_spec}@{{}}", header, _escape_breakable_text
            ),
        ]
        if table.notes:
            notes = _escape_breakable_text(" ".join(table.notes))
            notes_width = f"{table_width:.0f}pt" if is_wide else r"\linewidth"
            lines.append(rf"\par\smallskip\parbox{{{notes_width}}}{{\raggedright {notes}}}")
        floats.append(_wrap_in_float("table", is_wide, lines))
    return "\n".join(floats)


def _render_multiline_cell(lines: list[str], alignment: str) -> str:
    text = r"\\".join(map(_escape_text, lines))
    if len(lines) < 2:
        return text
    return rf"\begin{{tabular}}[b]{{@{{}}{alignment}@{{}}}}{text}\end{{tabular}}"


def _wrap_heading(table: ReportTable, column: int) -> list[str]:
    """Return the heading of `column` as lines of about the width of its cells."""
    heading = table.header[column]
    if re.fullmatch(r"\w+(/\w+)+", heading):
        return re.split(r"(?<=/)", heading)
    line_length = max(9, *(len(row.cells[column]) for row in table.rows))
    return textwrap.wrap(heading, min(line_length, 30), break_long_words=False)


def _estimate_text_width_pt(text: str, is_bold: bool = False) -> float:
    """Return a slight overestimate of the width of `text` in Times."""
    width_em = sum(_CHARACTER_WIDTHS_EM.get(character, 0.75) for character in text)
    return IEEE_FONT_SIZE_PT * width_em * (1.1 if is_bold else 1.03)


def _estimate_column_widths_pt(table: ReportTable) -> list[float]:
    column_widths = []
    for column in range(len(table.header)):
        cell_widths = [
            _estimate_text_width_pt(row.cells[column], row.is_bold and column < BOLD_CELL_COUNT)
            for row in table.rows
        ]
        cell_widths += map(_estimate_text_width_pt, _wrap_heading(table, column))
        column_widths.append(min(max(cell_widths), MAX_CELL_WIDTH_PT))
    return column_widths


def _compute_table_width_pt(column_widths: Sequence[float]) -> float:
    return sum(column_widths) + 2 * CELL_PADDING_PT * (len(column_widths) - 1)


def _split_table(table: ReportTable) -> Iterator[ReportTable]:
    """Yield sections of `table` that each fit a page."""
    pages = _partition_rows(table.rows)
    for columns in _partition_columns(table):
        for rows in pages:
            yield table._replace(
                header=[table.header[column] for column in columns],
                alignment="".join(table.alignment[column] for column in columns),
                rows=[
                    row._replace(cells=[row.cells[column] for column in columns]) for row in rows
                ],
            )


def _partition_columns(table: ReportTable) -> list[list[int]]:
    """Return lists of column indices that each fit a page's width and start with column 0."""
    widths = _estimate_column_widths_pt(table)
    partitions = [[0]]
    for column in range(1, len(widths)):
        candidate_widths = [widths[index] for index in (*partitions[-1], column)]
        if _compute_table_width_pt(candidate_widths) > PAGE_WIDTH_PT:
            partitions.append([0])
        partitions[-1].append(column)
    return partitions


def _partition_rows(rows: Sequence[TableRow]) -> list[list[TableRow]]:
    """Split `rows` into pages of at most MAX_BODY_LINES. Each page repeats its group's heading."""
    pages: list[list[TableRow]] = [[]]
    used_lines = 0
    group_heading = ""
    for row in rows:
        group_heading = row.group_heading or group_heading
        line_count = 1 + int(max(map(_estimate_text_width_pt, row.cells)) / MAX_CELL_WIDTH_PT)
        line_count += 2 if row.group_heading else 0
        used_lines += line_count
        if used_lines > MAX_BODY_LINES:
            pages.append([])
            used_lines = line_count
        pages[-1].append(row if pages[-1] else row._replace(group_heading=group_heading))
    return pages
