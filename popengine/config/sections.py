"""What the sections of a config are made of, and how their faults are worded."""

import re
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from popengine.columns import carries_h, standard
from popengine.errors import InputError, choices
from popengine.units import as_sequence, parse_unit, split_quantity

TRUTH = "truth"  # what results call the haloes' own values, so no model may be called it


def with_unit(value: Any, example: str = "Mpc") -> Any:
    number, unit = split_quantity(value, name="it")
    if unit is None and number != 0:
        raise InputError(f'{value} has no unit. Write "{value} {example}" or "{value} {example}/h", whichever it is.')
    if unit is not None:
        parse_unit(unit, name="it")
    return value


def _bounds_with_units(where: dict[str, Any]) -> dict[str, Any]:
    for name, bounds in where.items():
        if (column := standard(name)) and carries_h(name):
            for bound in as_sequence(bounds):
                if bound is not None:
                    try:
                        with_unit(bound, column.unit)
                    except InputError as error:
                        raise InputError(f"{name}: {error}") from None
    return where


def edges_with_units(edges: Any) -> Any:
    for key, edge in edges.items() if isinstance(edges, dict) else enumerate(as_sequence(edges)):
        if key in ("low", "high") or isinstance(key, int):
            with_unit(edge)
    return edges


def beside_config(path: Path | str, info: ValidationInfo) -> Path:
    return (info.context or {}).get("folder", Path.cwd()) / Path(path).expanduser()


def _file_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][\w+.-]{0,63}", name) or name.lower() == TRUTH or name.lower().endswith(".png"):
        raise InputError(f"a name must be up to 64 letters, digits, dots, dashes and underscores, and not {TRUTH}")
    return name


SEVERAL = BeforeValidator(lambda values: list(as_sequence(values)))
Length = Annotated[Any, AfterValidator(with_unit)]
Selection = Annotated[dict[str, Any], AfterValidator(_bounds_with_units)]
Location = Annotated[Path, AfterValidator(beside_config)]
Locations = Annotated[list[Location], SEVERAL]
Names = Annotated[list[str], SEVERAL]
Label = Annotated[str, Field(pattern=r"^\S([^\r\n]{0,62}\S)?$")]
FileName = Annotated[str, AfterValidator(_file_name)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        given = {} if given is None else given  # a heading with nothing under it
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise InputError(f"there is no key {key!r}. {choices(key, cls.model_fields)}")
        return given

    def _check_one_of(self, *keys: str) -> None:
        if sum(getattr(self, key) is not None for key in keys) != 1:
            raise InputError(f"give exactly one of {' and '.join(keys)}")


Validated = TypeVar("Validated", bound=Section)


def validated(section: type[Validated], settings: Any, *, folder: Path | None = None, origin: str = "") -> Validated:
    """The settings as that section, or an `InputError` that names the keys at fault."""
    try:
        return section.model_validate(settings, context={"folder": folder or Path.cwd()})
    except ValidationError as error:
        raise InputError(origin + " ".join(map(_explained, error.errors()[:3]))) from None


def _explained(fault: Any) -> str:
    key = ".".join(str(part) for part in fault["loc"] if part != "[key]")
    if fault["type"] == "missing":
        return f"{key} is missing."
    message = {
        "value_error": fault["msg"].removeprefix("Value error, "),
        "model_type": f"must hold keys and their values, but is {str(fault['input'])[:60]}",
    }.get(fault["type"], f"{fault['msg']}, but is {str(fault['input'])[:60]}")
    return f"{key}: " * bool(key) + message + "." * (not message.endswith((".", "?")))
