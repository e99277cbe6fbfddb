"""A config's statistics: each checked against what it will measure, with its figure and its observations."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from astropy.table import QTable
from matplotlib.figure import Figure

from popengine.catalogue.reading import Catalogue
from popengine.columns import DERIVED, LENGTH, PAPER_TARGETS, STANDARD, Column, derivable
from popengine.config.statistics import BALDRY, Observed, Statistics
from popengine.errors import InputError, choices, listed, require_columns, under
from popengine.report import figures
from popengine.report.observations import Axis, Observation, baldry2012, read_observation
from popengine.selection import Where, as_ranges
from popengine.simulation import Simulation
from popengine.statistics import clustering
from popengine.statistics.abundance import mass_function
from popengine.statistics.binning import check_scalar
from popengine.statistics.bins import checked_log_edges, checked_separations
from popengine.statistics.regions import regions_across
from popengine.statistics.scaling import READY_MADE, check_relation, measure_relation, ready_made
from popengine.statistics.sightline import Sightline

_PER_DEX = Column("1 / Mpc3", comoving=True)


class Subject(NamedTuple):
    """A catalogue that the run will measure."""

    simulation: Simulation
    inherited: Mapping[str, Column]
    predicted: Mapping[str, Column] | None  # None for the truth

    @property
    def columns(self) -> dict[str, Column]:
        stored = {**self.inherited, **(self.predicted or {})}
        return stored | {name: STANDARD[name] for name in derivable(stored)}

    def check_measured(self, where: Where) -> None:
        self.simulation.check_centrals_asked(as_ranges(where, self.columns, self.simulation))

    def can_give(self, names: list[str]) -> bool:
        """A hydro run's true galaxies show through a model's, but are not that model's."""
        sources = [source for name in names for source in (DERIVED[name].sources if name in DERIVED else [name])]
        unpredicted = self.predicted is not None and any(
            name in PAPER_TARGETS and name not in self.predicted for name in sources
        )
        return set(names) <= self.columns.keys() and not unpredicted


@dataclass
class Measurement:
    function: Callable[..., QTable]
    options: dict[str, Any]
    draw: Callable[..., Figure]
    axes: tuple[Column, Column] | None  # of an observation
    subjects: list[str]
    observations: list[Observation] = field(default_factory=list)

    @property
    def recipe(self) -> list[Any]:
        """The order of the samples counts, as a mapping's does not."""
        return [self.function.__name__, self.options, list(self.options.get("samples", ()))]

    def of(self, catalogue: Catalogue, about: dict[str, Any]) -> QTable:
        table = self.function(catalogue, **self.options)
        table.meta |= about
        return table


def plan_measurements(settings: Statistics, subjects: Mapping[str, Subject]) -> dict[str, Measurement]:
    planned: dict[str, Measurement] = {}
    for name, key, planner, section in _sections(settings):
        with under(f"statistics.{key}"):
            if name.lower() in {"offsets", "slice", *map(str.lower, planned)} or name.startswith("matched_fraction"):
                raise InputError(f"The name {name} is taken. Choose another.")
            planned[name] = planner(name, section, subjects)
    return planned


def _sections(settings: Statistics) -> Iterator[tuple[str, str, Any, Any]]:
    """Each statistic's name, its key in the config, its planner and its settings."""
    if settings.mass_function:
        yield "mass_function", "mass_function", _mass_function, settings.mass_function
    for name, section in settings.mass_functions.items():
        yield name, f"mass_functions.{name}", _mass_function, section
    for name in ("wp", "xi", "multipoles"):
        if getattr(settings, name):
            yield name, name, _correlation, getattr(settings, name)
    for name, relation in settings.relations.items():
        yield name, f"relations.{name}", _relation, relation


def _mass_function(name: str, section: Any, subjects: Mapping[str, Subject]) -> Measurement:
    regions_across(section.jackknife, bins=len(checked_log_edges(section.log_edges)) - 1)
    able = _able(subjects, [section.column, *section.where])
    for subject in able.values():
        subject.simulation.check_periodic(needed_by="a mass function")
        check_scalar(section.column, subject.columns)
        subject.check_measured(section.where)
    axes = next(iter(able.values())).columns[section.column], _PER_DEX
    return Measurement(mass_function, dict(section), figures.mass_function_figure, axes, list(able))


def _relation(name: str, section: Any, subjects: Mapping[str, Subject]) -> Measurement:
    options = section.model_dump(exclude_none=True)
    if name in READY_MADE or not options:
        options = ready_made(name, options)
    options.setdefault("x", "stellar_mass")
    check_relation(options)
    checked_log_edges(options["log_edges"])
    plotted, selections = (
        [options[axis] for axis in "xy" if axis in options],
        [options.get(key, {}) for key in ("where", "of")],
    )
    able = _able(subjects, [*plotted, *(column for where in selections for column in where)])
    for subject in able.values():
        for column in plotted:
            check_scalar(column, subject.columns)
        subject.check_measured(selections[0])
        as_ranges(selections[1], subject.columns, subject.simulation)
    columns = next(iter(able.values())).columns
    axes = columns[options["x"]], columns[options["y"]] if "y" in options else Column()
    return Measurement(measure_relation, options, figures.relation_figure, axes, list(able))


def _correlation(name: str, section: Any, subjects: Mapping[str, Subject]) -> Measurement:
    options = section.model_dump(exclude={"where"}) | {"samples": section.selections}
    selections = [*section.selections.values(), *[section.cross] * (section.cross is not None)]
    able, edges = _able(subjects, [column for where in selections for column in where]), section.edges_key
    for subject in able.values():
        simulation, columns = subject.simulation, subject.columns
        simulation.check_periodic(needed_by=name)
        bins = checked_separations(options[edges], simulation, name=edges)
        if name == "multipoles":
            clustering.checked_angle_counter(bins, section.mu_bins, simulation)
        else:
            depth = clustering.checked_pi_max(section.pi_max, simulation) if name == "wp" else None
            clustering.checked_counter(section.counter, bins, depth, section.jackknife, simulation)
        if options.get("redshift_space"):
            Sightline.along(section.axis, simulation, redshift_space=True)
            require_columns(["velocity"], columns, needed_by="Redshift space", holder="the catalogue")
        for where in selections:
            subject.check_measured(where)
    axes = {"wp": (LENGTH, LENGTH), "xi": (LENGTH, Column()), "multipoles": None}[name]
    draw = figures.correlation_figure if axes else figures.multipoles_figure
    return Measurement(getattr(clustering, name), options, draw, axes, list(able))


def _able(subjects: Mapping[str, Subject], names: list[str]) -> dict[str, Subject]:
    """A model that does not predict a column is left out of a statistic. The truth, which was asked for, is not."""
    able = {name: subject for name, subject in subjects.items() if subject.can_give(names)}
    for name, subject in subjects.items():
        if name not in able and (subject.predicted is None or not able):
            require_columns(names, subject.columns, needed_by="It", holder=name)
            raise InputError(f"It needs {listed(dict.fromkeys(names))}, and no model predicts all of those.")
    return able


def add_observation(observed: Observed | None, planned: Mapping[str, Measurement], simulation: Simulation) -> None:
    """None is the built-in fit."""
    statistic = observed.statistic if observed else "mass_function"
    measurement = planned.get(statistic)
    if measurement is None or measurement.axes is None:
        overlaid = [name for name, other in planned.items() if other.axes]
        raise InputError(f"There is no statistic {statistic} to draw it over. {choices(statistic, overlaid)}")
    if observed is None:
        if measurement.options["column"] != "stellar_mass":
            raise InputError(f"{BALDRY} is a stellar mass function, and mass_function is of another column.")
        measurement.observations.append(baldry2012(simulation))
        return
    samples = measurement.options.get("samples", {})
    if observed.sample is not None and observed.sample not in samples:
        raise InputError(f"{statistic} has no sample {observed.sample}. {choices(observed.sample, samples)}")
    x, y = (Axis(**dict(axis)) for axis in (observed.x, observed.y))
    found = read_observation(
        observed.label or observed.source.stem, observed.source, x, y, observed.h, measurement.axes, simulation
    )
    measurement.observations.append(found._replace(sample=observed.sample))
