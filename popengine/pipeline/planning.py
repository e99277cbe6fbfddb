"""A config checked against its data's metadata, so that a fault is named before any work starts."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from popengine.catalogue.staging import is_store_or_empty
from popengine.columns import DENSITY, Column, density_name, density_radius
from popengine.config import TRUTH, Config, Data, ModelSection, Train
from popengine.environment.density import check_tracers, checked_radii
from popengine.errors import InputError, require_columns
from popengine.files import absolute, refuse_foreign
from popengine.models.file import KINDS, is_model_file, load_model
from popengine.models.model import Model
from popengine.pipeline.inputs import Input
from popengine.pipeline.layout import Layout
from popengine.report.figures import is_our_figure
from popengine.report.tables import is_our_table
from popengine.selection import as_ranges
from popengine.statistics.abundance import check_column
from popengine.statistics.bins import checked_log_edges, checked_rp_edges
from popengine.statistics.clustering import checked_pi_max
from popengine.statistics.counters import counter_named
from popengine.training.estimators import checked_params
from popengine.training.fitting import checked_names

STATISTICS = ("mass_function", "wp")


@dataclass(frozen=True)
class PlannedTable:
    input: Input | None  # None is the run's own haloes
    radii: list[float]  # of the densities that it lacks


@dataclass(frozen=True)
class PlannedModel:
    settings: ModelSection
    loaded: Model | None
    tables: list[PlannedTable]
    columns: dict[str, Column]  # that it adds


class Plan:
    def __init__(self, config: Config) -> None:
        self.config, self.layout = config, Layout(absolute(config.output))
        with _under("halos"):
            self.halos = Input.opened(config.halos)
        self.simulation, self.columns = self.halos.source.simulation, self.halos.columns
        self.tracers: Input | None = None
        if config.densities:
            with _under("densities"):
                self._plan_densities()
        self.models = {}
        for name, settings in config.models.items():
            with _under(f"models.{name}"):
                self.models[name] = self._plan_model(settings)
        self.statistics = [name for name in STATISTICS if getattr(config.statistics, name)]
        self.measures_truth = config.statistics.truth or not config.models
        added = {name: model.columns for name, model in self.models.items()}
        if self.measures_truth:
            added[TRUTH] = {}
        for name, columns in added.items():
            self._check_statistics(name, self.columns | columns)
        self._check_outputs(list(added))

    def trains_on_halos(self, model: str) -> bool:
        """Whether that model learns from the very box that it populates, which flatters it."""
        own = self.config.halos
        tables = self.models[model].tables if model in self.models else []
        origins = [table.input.settings if table.input else own for table in tables]
        return any((data.source, data.synthetic) == (own.source, own.synthetic) for data in origins)

    def _plan_densities(self) -> None:
        settings = self.config.densities
        self.tracers = Input.opened(settings.tracers) if settings.tracers else None
        tracers = (self.tracers or self.halos).source
        check_tracers(self.simulation, tracers.simulation)
        tracers.require(["mass"], needed_by="A density")
        self.columns |= {density_name(radius): DENSITY for radius in checked_radii(settings.radii, self.simulation)}

    def _plan_model(self, settings: ModelSection) -> PlannedModel:
        if train := settings.train:
            loaded, kind = None, KINDS[train.kind]
            features, targets = checked_names(train.features, train.targets)
            checked_params(train.kind, train.params)
            tables = [self._plan_table(table, train) for table in train.tables]
            needed, first = [*features, *train.where], tables[0].input
            columns = {name: (first.columns if first else self.columns)[name] for name in targets}
        else:
            assert settings.load
            loaded, tables = load_model(settings.load), []
            needed, kind, columns = [*loaded.features, *loaded.where], type(loaded), loaded.target_columns
        kind.checked_mode(settings.mode)
        if lacking := [name for name in needed if density_radius(name) and name not in self.columns]:
            raise InputError(
                f"The model needs {lacking[0]}. Add {density_radius(lacking[0]):g} Mpc to densities.radii."
            )
        require_columns(needed, self.columns, needed_by="The model", holder="halos")
        if loaded:
            loaded.check_units(self.columns)
        return PlannedModel(settings, loaded, tables, columns)

    def _plan_table(self, data: Data | None, train: Train) -> PlannedTable:
        names = train.columns
        table = Input.opened(data, only=names) if data else None
        columns = table.columns if table else self.columns
        radii = [radius for name in names if name not in columns and (radius := density_radius(name))]
        if data and radii:
            if self.tracers:
                raise InputError(
                    f"A training table lacks {density_name(radii[0])}, and densities of its haloes would not mean "
                    "what those of densities.tracers do. Give a catalogue with densities of its own particles."
                )
            table = Input.opened(data)
            check_tracers(table.source.simulation, table.source.simulation)
            table.source.require(["mass"], needed_by="A density")
            radii = checked_radii(sorted(set(radii)), table.source.simulation)
            columns = table.columns | dict.fromkeys(map(density_name, radii), DENSITY)
        require_columns(names, columns, needed_by="Training", holder=table.source.reader.label if table else "halos")
        as_ranges(train.where, columns, table.source.simulation if table else self.simulation)
        return PlannedTable(table, radii)

    def _check_statistics(self, name: str, columns: Mapping[str, Column]) -> None:
        if mass_function := self.config.statistics.mass_function:
            with _under(f"statistics.mass_function, for {name}"):
                self.simulation.check_whole(needed_by="a mass function")
                checked_log_edges(mass_function.log_edges)
                check_column(mass_function.column, columns)
                as_ranges(mass_function.where, columns, self.simulation)
        if wp := self.config.statistics.wp:
            with _under("statistics.wp"):
                self.simulation.check_whole(needed_by="wp")
                checked_rp_edges(wp.rp_edges, self.simulation)
                checked_pi_max(wp.pi_max, self.simulation)
                counter_named(wp.counter)
            for sample, where in wp.selections.items():
                with _under(f"statistics.wp, sample {sample} of {name}"):
                    as_ranges(where, columns, self.simulation)

    def _check_outputs(self, measured: list[str]) -> None:
        layout = self.layout
        stores = [layout.halos] * (not self.halos.is_catalogue) + [layout.densities] * bool(self.config.densities)
        for store in [*stores, *map(layout.galaxies, self.models)]:
            refuse_foreign(store, is_store_or_empty)
        for name, model in self.models.items():
            if model.loaded is None:
                refuse_foreign(layout.model(name), is_model_file)
        for statistic in self.statistics:
            refuse_foreign(layout.figure(statistic), is_our_figure)
            for name in measured:
                refuse_foreign(layout.table(name, statistic), is_our_table)


@contextmanager
def _under(key: str) -> Iterator[None]:
    """Say which part of the config a fault is in."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{key}: {error}") from None
