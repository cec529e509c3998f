"""Typed, self-validating parameters: the base of scenarios, solver options and training."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, Self, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError

from problems.errors import InputError, make_unknown_name_error


class ReplacedBy:
    """Marks a field that cannot be set together with one that replaces it, such as a table.

    Each argument names a replacing field, or a tuple of fields that replace it jointly.
    """

    def __init__(self, *replacements: str | tuple[str, ...]) -> None:
        self.replacements = [
            (names,) if isinstance(names, str) else names for names in replacements
        ]


class ForDrawing(ReplacedBy):
    """Marks a field that only the generator uses, and that cannot be set on an instance file:
    `rate: Annotated[float, ForDrawing()] = 1`."""


class AddedLater:
    """Marks a field that was added after a release: `wind: Annotated[float, AddedLater()] = 0`.

    At its default it is omitted from files and hashes, which therefore do not change. That default
    must give the earlier behaviour, and can never change.
    """


class Settings(BaseModel):
    """Declare fields with a default and a docstring; `python -m bench list` shows both."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        validate_default=True,
        defer_build=True,
    )

    @classmethod
    def parse(cls, values: Mapping[str, Any], kind: str = "parameter") -> Self:
        """Validate user-supplied `values`, ignoring the letter case of names and choices.

        The first invalid value raises InputError, whose message calls a field `kind`.
        """
        if not isinstance(values, Mapping):
            raise InputError(f"Expected {kind} names with values, not {values!r:.60}.")
        normalised: dict[str, Any] = {}
        for key, value in values.items():
            name = str(key).strip().lower()
            if name not in cls.model_fields:
                raise make_unknown_name_error(kind, str(key), cls.model_fields)
            if name in normalised:
                raise InputError(f"The {kind} {name!r} is given twice.")
            annotation = cls.model_fields[name].annotation
            if isinstance(value, bool) and annotation in (int, float):
                raise InputError(f"Bad {kind} {name} = {value}: it should be a number.")
            is_choice = get_origin(annotation) is Literal and isinstance(value, str)
            normalised[name] = value.lower() if is_choice else value
        try:
            return cls(**normalised)
        except ValidationError as error:
            raise InputError(_format_validation_error(error, kind)) from None

    @classmethod
    def from_options(cls, **values: Any) -> Self:
        """Validate a command's options, in which None selects the default."""
        supplied = {name: value for name, value in values.items() if value is not None}
        return cls.parse(supplied, "option")

    @classmethod
    def list_file_fields(cls) -> list[str]:
        """Return the names of the fields that hold the path of a file or directory."""
        return [
            name
            for name, field in cls.model_fields.items()
            if Path in (field.annotation, *get_args(field.annotation))
        ]

    @classmethod
    def get_marked_fields[Marker](cls, marker_type: type[Marker]) -> dict[str, Marker]:
        """Return the marker of each field that is annotated with an instance of `marker_type`."""
        return {
            name: marker
            for name, field in cls.model_fields.items()
            for marker in field.metadata
            if isinstance(marker, marker_type)
        }

    def reject_unused(self, names: Iterable[str], **substitutes: str) -> None:
        """Raise InputError if a field in `names` is replaced by another field that is set.

        `substitutes` describe inputs that act as an unset field: task_table="a workflow".
        """
        labels = {name: name for name, value in self if value is not None} | substitutes
        markers = self.get_marked_fields(ReplacedBy)
        for name in sorted(markers.keys() & labels.keys() & set(names)):
            for replacing_fields in markers[name].replacements:
                if labels.keys() >= set(replacing_fields):
                    cause = " and ".join(labels[field] for field in replacing_fields)
                    raise InputError(f"With {cause}, {name} has no effect, so it cannot be set.")

    def replace(self, **changes: Any) -> Self:
        """Return a validated copy with `changes` applied."""
        return self.parse({name: getattr(self, name) for name in self.model_fields_set} | changes)

    def to_portable_dict(self) -> dict[str, Any]:
        """Return the values as JSON types, without paths, which are specific to one machine.

        `AddedLater` fields at their defaults are omitted too.
        """
        fields = type(self).model_fields
        unchanged = [
            name
            for name in self.get_marked_fields(AddedLater)
            if getattr(self, name) == fields[name].default
        ]
        return self.model_dump(mode="json", exclude={*self.list_file_fields(), *unchanged})


def _format_validation_error(error: ValidationError, kind: str) -> str:
    """Return one sentence on the first failure in `error`, which calls a field `kind`."""
    failure = error.errors()[0]
    location = failure["loc"]
    if failure["type"] in ("missing", "too_short"):
        is_absent = failure["type"] == "missing" and not location[1:]
        return f"The {kind} {location[0]!r} {'is missing' if is_absent else 'needs more values'}."
    cause = failure["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    subject = f"{kind} {location[0]} = {failure['input']!r:.60}" if location else f"{kind}s"
    return f"Bad {subject}: {cause.rstrip('.')}."
