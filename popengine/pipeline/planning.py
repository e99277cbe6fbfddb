"""A config checked against its data's metadata, so that a fault is named before any work starts."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from popengine.catalogue.staging import is_store_or_empty
from popengine.columns import DENSITY, Column, density_name
from popengine.config import TRUTH, Config, ModelSection
from popengine.environment.density import checked_radii
from popengine.environment.tracers import check_tracers
from popengine.errors import InputError
from popengine.files import absolute, refuse_foreign
from popengine.pipeline.inputs import Input
from popengine.pipeline.layout import Layout
from popengine.pipeline.models import PlannedModel
from popengine.report.style import is_our_figure
from popengine.report.tables import is_our_table
from popengine.selection import as_ranges
from popengine.statistics.abundance import check_column
from popengine.statistics.bins import checked_log_edges, checked_rp_edges
from popengine.statistics.clustering import checked_pi_max
from popengine.statistics.counters import counter_named

STATISTICS = ("mass_function", "wp")


class Plan:
    def __init__(self, config: Config) -> None:
        self.config, self.layout = config, Layout(absolute(config.output))
        with under("halos"):
            self.halos = Input.opened(config.halos)
        self.simulation, self.columns = self.halos.source.simulation, self.halos.columns
        self.tracers: Input | None = None
        if config.densities:
            with under("densities"):
                self._plan_densities()
        self.models = {}
        for name, settings in config.models.items():
            with under(f"models.{name}"):
                self.models[name] = self._plan_model(name, settings)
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
        origins = [table.settings if table else own for table in tables]
        return any((data.source, data.synthetic) == (own.source, own.synthetic) for data in origins)

    def _plan_densities(self) -> None:
        settings = self.config.densities
        self.tracers = Input.opened(settings.tracers) if settings.tracers else None
        tracers = (self.tracers or self.halos).source
        check_tracers(self.simulation, tracers.simulation)
        tracers.require(["mass"], needed_by="A density")
        self.columns |= {density_name(radius): DENSITY for radius in checked_radii(settings.radii, self.simulation)}

    def _plan_model(self, name: str, settings: ModelSection) -> PlannedModel:
        model = PlannedModel(name, settings, self.layout, self.columns, self.simulation)
        unlike = any(table and table.has_own_tracers is (not self.tracers) for table in model.tables)
        if unlike and "density_tracers" not in model.allowances.accept:
            raise InputError(
                "The box and a training table would get their densities from different things: one from its haloes, "
                "and one from its `tracers`. Give tracers for both or for neither."
            )
        return model

    def _check_statistics(self, name: str, columns: Mapping[str, Column]) -> None:
        if mass_function := self.config.statistics.mass_function:
            with under(f"statistics.mass_function, for {name}"):
                self.simulation.check_periodic(needed_by="a mass function")
                checked_log_edges(mass_function.log_edges)
                check_column(mass_function.column, columns)
                as_ranges(mass_function.where, columns, self.simulation)
        if wp := self.config.statistics.wp:
            with under("statistics.wp"):
                self.simulation.check_periodic(needed_by="wp")
                checked_rp_edges(wp.rp_edges, self.simulation)
                checked_pi_max(wp.pi_max, self.simulation)
                counter_named(wp.counter)
            for sample, where in wp.selections.items():
                with under(f"statistics.wp, sample {sample} of {name}"):
                    as_ranges(where, columns, self.simulation)

    def _check_outputs(self, measured: list[str]) -> None:
        layout = self.layout
        stores = [layout.halos] * (not self.halos.is_catalogue) + [layout.densities] * bool(self.config.densities)
        for store in [*stores, *map(layout.galaxies, self.models)]:
            refuse_foreign(store, is_store_or_empty)
        for name in self.models:
            refuse_foreign(layout.table(name, "offsets"), is_our_table)
        for statistic in self.statistics:
            refuse_foreign(layout.figure(statistic), is_our_figure)
            for name in measured:
                refuse_foreign(layout.table(name, statistic), is_our_table)


@contextmanager
def under(key: str) -> Iterator[None]:
    """Say which part of the config a fault is in."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{key}: {error}") from None
