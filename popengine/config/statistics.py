"""What a run measures, and the observations that are drawn over it."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    model_validator,
)

from popengine.config.data import DataOrPath
from popengine.config.sections import (
    SEVERAL,
    FileName,
    Label,
    Length,
    Location,
    Section,
    Selection,
    edges_with_units,
)
from popengine.errors import InputError
from popengine.units import as_sequence

BALDRY = "baldry2012"  # as an observation: the built-in fit

Edges = Annotated[Any, AfterValidator(edges_with_units)]
AxisName = Literal["x", "y", "z"]
CounterName = Literal["popengine", "corrfunc"]
Jackknife = int | str


class MassFunction(Section):
    log_edges: Any
    column: str = "stellar_mass"
    where: Selection = {}
    jackknife: Jackknife = "auto"


class Correlation(Section):
    edges_key: ClassVar[str]

    samples: Annotated[dict[Label, Selection], Field(min_length=1, max_length=64)] = {}
    where: Selection = {}
    cross: Selection | None = None

    @model_validator(mode="after")
    def _one_selection(self) -> Self:
        if self.samples and self.where:
            raise InputError("give `where` for one sample or `samples` for several, but not both")
        return self

    @property
    def selections(self) -> dict[str, dict[str, Any]]:
        return self.samples or {"selected" if self.where else "all": self.where}


class Wp(Correlation):
    edges_key = "rp_edges"

    rp_edges: Edges
    pi_max: Length
    axis: AxisName = "z"
    redshift_space: bool = False
    jackknife: Jackknife = "auto"
    counter: CounterName = "popengine"


class Xi(Correlation):
    edges_key = "r_edges"

    r_edges: Edges
    jackknife: Jackknife = "auto"
    counter: CounterName = "popengine"


class Multipoles(Correlation):
    edges_key = "s_edges"

    s_edges: Edges
    mu_bins: int = 100
    axis: AxisName = "z"
    redshift_space: bool = True


class Relation(Section):
    """Under a ready-made relation's name, all is optional."""

    x: str | None = None
    y: str | None = None
    of: Selection | None = None
    log_edges: Any = None
    where: Selection | None = None


def _named(given: Any) -> Any:
    """A list of ready-made names stands for a mapping."""
    return given if isinstance(given, dict) else {str(name): {} for name in as_sequence(given)}


class Statistics(Section):
    mass_function: MassFunction = Field(default=None)  # type: ignore[assignment]
    mass_functions: dict[FileName, MassFunction] = Field(default={}, max_length=64)
    wp: Wp = Field(default=None)  # type: ignore[assignment]
    xi: Xi = Field(default=None)  # type: ignore[assignment]
    multipoles: Multipoles = Field(default=None)  # type: ignore[assignment]
    relations: Annotated[dict[FileName, Relation], BeforeValidator(_named), Field(max_length=64)] = {}
    truth: bool = False
    truth_from: DataOrPath | None = None


class ObservedAxis(Section):
    column: int | str
    unit: str
    log: bool = False
    h_power: float = 0
    error: int | str | None = None
    low: int | str | None = None
    high: int | str | None = None


class Observed(Section):
    statistic: str
    source: Location
    x: ObservedAxis
    y: ObservedAxis
    label: Label | None = None
    sample: Label | None = None
    h: float | None = Field(default=None, gt=0.1, lt=2)


_ObservedOrFit = Annotated[Observed | None, BeforeValidator(lambda given: None if given == BALDRY else given or {})]
Observations = Annotated[list[_ObservedOrFit], SEVERAL, Field(max_length=256)]
