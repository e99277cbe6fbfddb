"""A config checked against its data's metadata, so that a fault is named before any work starts."""

from popengine.catalogue.staging import is_store_or_empty
from popengine.columns import DENSITY, Column, density_name
from popengine.config.run import Config, ModelSection
from popengine.config.sections import TRUTH
from popengine.environment.density import checked_radii
from popengine.environment.tracers import check_tracers
from popengine.errors import InputError, under
from popengine.files import absolute, refuse_foreign
from popengine.pipeline.inputs import Input
from popengine.pipeline.layout import Layout
from popengine.pipeline.measurements import Subject, add_observation, plan_measurements
from popengine.pipeline.models import PlannedModel
from popengine.pipeline.series_planning import SeriesPlan
from popengine.report.page import is_our_page
from popengine.report.style import check_figure
from popengine.report.tables import is_our_table


class Plan:
    def __init__(self, config: Config) -> None:
        self.config, self.layout = config, Layout(absolute(config.output))
        self.series = SeriesPlan(config.reionization, self.layout) if config.reionization else None
        with under("halos"):
            self.halos = self.series.snapshots[-1].input if self.series else Input.opened(config.halos)
        self.simulation, self.columns = self.halos.source.simulation, self.halos.columns
        self.tracers: Input | None = None
        self.density_columns: dict[str, Column] = {}
        if config.densities:
            with under("densities"):
                self._plan_densities()
        self.models = {}
        for name, settings in config.models.items():
            with under(f"models.{name}"):
                self.models[name] = self._plan_model(name, settings)
        subjects = {name: Subject(self.simulation, self.columns, model.columns) for name, model in self.models.items()}
        with under("statistics.truth_from"):
            self.truth = Input.opened(config.statistics.truth_from) if config.statistics.truth_from else None
        if self.truth:
            subjects[TRUTH] = Subject(self.truth.source.simulation, self.truth.columns, None)
        elif config.statistics.truth or not config.models:
            subjects[TRUTH] = Subject(self.simulation, self.columns, None)
        self.measurements = plan_measurements(config.statistics, subjects)
        for number, observed in enumerate(config.observations):
            with under(f"observations.{number}"):
                add_observation(observed, self.measurements, self.simulation)
        if not self.series:
            self._check_outputs()
        refuse_foreign(self.layout.report, is_our_page)

    @property
    def inputs(self) -> list[Input]:
        """Those that workers read."""
        if self.series:
            return [snapshot.input for snapshot in self.series.snapshots]
        tables = [table for model in self.models.values() for table in model.tables if table]
        own = [self.halos, self.tracers, self.truth]
        return [*filter(None, own), *(given for table in tables for given in table.catalogues.values())]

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
        self.density_columns = dict.fromkeys(map(density_name, checked_radii(settings.radii, self.simulation)), DENSITY)
        self.columns |= self.density_columns

    def _plan_model(self, name: str, settings: ModelSection) -> PlannedModel:
        model = PlannedModel(name, settings, self.layout, self.columns, self.simulation)
        unlike = any(table and table.has_own_tracers is (not self.tracers) for table in model.tables)
        if unlike and "density_tracers" not in model.allowances.accept:
            raise InputError(
                "The box and a training table would get their densities from different things: one from its haloes, "
                "and one from its `tracers`. Give tracers for both or for neither."
            )
        return model

    def _check_outputs(self) -> None:
        layout = self.layout
        stores = [layout.halos] * (not self.halos.is_catalogue) + [layout.densities] * bool(self.config.densities)
        for store in [*stores, *map(layout.galaxies, self.models)]:
            refuse_foreign(store, is_store_or_empty)
        for name in self.models:
            refuse_foreign(layout.table(name, "offsets"), is_our_table)
        for statistic, measurement in self.measurements.items():
            check_figure(layout.figure(statistic))
            for name in measurement.subjects:
                refuse_foreign(layout.table(name, statistic), is_our_table)
        check_figure(layout.figure("slice"))
