"""The options of a report, as given on the command line or in an experiment file."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from problems.settings import Settings

StyleName = Literal["plain", "ieee"]
OneOrMore = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])


def _wrap_string_in_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


class DisplayOptions(Settings):
    """The options that tables and figures share."""

    style: StyleName = "plain"
    solvers: Annotated[list[str], OneOrMore] = Field(default=[])
    """The solvers to show; all of them if empty."""
    labels: Annotated[dict[str, str] | list[str], BeforeValidator(_wrap_string_in_list)] = Field(
        default={}
    )
    """Display names, by solver or as SOLVER=TEXT strings."""


class ReportOptions(DisplayOptions):
    """The options of the `report` command, and of an experiment file's [report] table."""

    columns: Annotated[list[str], OneOrMore] = Field(default=[])
    """The table's columns after the objective. An entry may be a comma-separated list."""

    @property
    def column_names(self) -> list[str]:
        """The distinct names in `columns`, in lower case."""
        names = (name.strip().lower() for entry in self.columns for name in entry.split(","))
        return list(dict.fromkeys(filter(None, names)))
