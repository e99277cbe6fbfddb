"""A config's models: each checked against the haloes, and then loaded or trained."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from popengine.catalogue.reading import Catalogue
from popengine.columns import PAPER_FEATURES, STANDARD, Column, density_name, density_radius
from popengine.config.run import SHARED, ModelSection, Train
from popengine.errors import InputError, require_columns
from popengine.files import refuse_foreign
from popengine.fingerprints import fingerprint
from popengine.models.compatibility import Allowances, check_meanings
from popengine.models.file import is_model_file, load_model
from popengine.models.model import Model, check_features
from popengine.pipeline.layout import Layout
from popengine.pipeline.ledger import Ledger
from popengine.pipeline.tables import PlannedTable
from popengine.readers.opening import open_source
from popengine.report.evaluation import checked_figure_paths, save_evaluation
from popengine.report.figures import matched_figure
from popengine.report.style import check_figure, figure_files, save_figure
from popengine.report.tables import is_our_table, write_table
from popengine.selection import as_ranges
from popengine.simulation import Simulation
from popengine.statistics.matches import matched_fraction
from popengine.training import fitting
from popengine.training.sample import Table
from popengine.training.search import candidates_of


class PlannedModel:
    def __init__(
        self, name: str, settings: ModelSection, layout: Layout, halos: Mapping[str, Column], simulation: Simulation
    ) -> None:
        """`halos` are the columns that the run's catalogue will have."""
        self.name, self.settings, self._layout = name, settings, layout
        self.tables: list[PlannedTable | None] = []  # None is the run's own haloes
        self.figures: list[Path] = []  # of its evaluation, once it is obtained
        self._loaded = load_model(settings.load) if settings.load else None
        if self._loaded:
            self.features, selection = self._loaded.features, list(self._loaded.where)
            self.columns = self._loaded.target_columns
        else:
            assert settings.train
            self._plan_training(settings.train, halos, simulation)
            selection = list(settings.train.where)
        checked_figure_paths(layout.evaluation(name))
        self.columns["extrapolated"] = STANDARD["extrapolated"]
        if lacking := [radius for name in self.features if name not in halos and (radius := density_radius(name))]:
            raise InputError(f"The model needs {density_name(lacking[0])}. Add {lacking[0]:g} Mpc to densities.radii.")
        check_features(self.features, halos, holder="halos")
        require_columns(selection, halos, needed_by="The model's selection", holder="halos")
        self.allowances = Allowances.checked(settings.rescale, settings.accept, self.features)
        if self._loaded:
            self._loaded.checked_mode(settings.mode)
            self._loaded.check_columns(halos, holder="halos")
            self._loaded.suited_to(simulation)
            check_meanings(self._loaded.simulations.values(), self.features, simulation, self.allowances.accept)
        else:
            trained = [table.simulation if table else simulation for table in self.tables]
            check_meanings(trained, [], simulation, self.allowances.accept)

    def _plan_training(self, train: Train, halos: Mapping[str, Column], simulation: Simulation) -> None:
        is_shared = train.features == [SHARED]
        self.features = [name for name in PAPER_FEATURES if name in halos] if is_shared else train.features
        self.tables = [
            PlannedTable(data, self.features, train.targets, list(train.where)) if data else None
            for data in train.tables
        ]
        every = [table.columns if table else halos for table in self.tables]
        if is_shared:
            self.features = [name for name in self.features if all(name in columns for columns in every)]
        fitting.checked_names(self.features, train.targets, train.kind)
        candidates_of(train.kind, train.params, train.grid)
        for table, columns in zip(self.tables, every, strict=True):
            holder = table.input.source.reader.label if table else "halos"
            check_features(self.features, columns, holder=holder)
            require_columns([*train.targets, *train.where], columns, needed_by="Training", holder=holder)
            as_ranges(train.where, columns, table.simulation if table else simulation)
        self.columns = {name: every[0][name] for name in train.targets}
        refuse_foreign(self._layout.model(self.name), is_model_file)
        check_figure(self._layout.matched_figure(self.name))
        for number in range(len(self.tables)):
            refuse_foreign(self._layout.matched_table(self.name, number), is_our_table)

    @property
    def bytes(self) -> int:
        """Of a loaded model. That of one to be trained is not known."""
        return sum(array.nbytes for array in self._loaded.arrays.values()) if self._loaded else 0

    def obtain(self, halos: Catalogue, ledger: Ledger) -> Model:
        with ledger.working(self._layout.model(self.name)):
            model = self._loaded or self._trained(halos)
        if model.evaluation:
            folder, recipe = self._layout.evaluation(self.name), [model.fingerprint, model.description.plain()]
            drawn = ledger.once(
                folder, recipe, lambda: [f for png in save_evaluation(model, folder) for f in figure_files(png)]
            )
            self.figures += drawn[::2]
        return model

    def _trained(self, halos: Catalogue) -> Model:
        assert self.settings.train
        tables, path = self._built_tables(halos), self._layout.model(self.name)
        options = self.settings.train.model_dump(exclude={"tables"})
        options["features"] = self.features
        return trained_once(fitting.train, fitting.ALGORITHM, tables, options, path)

    def _built_tables(self, halos: Catalogue) -> list[Table]:
        tables, fractions = [], {}
        for number, planned in enumerate(self.tables):
            if planned is None:
                tables.append(Table(open_source(halos), {}, "halos"))
                continue
            table, catalogue = planned.build(partial(self._layout.training, self.name, number))
            tables.append(table)
            if planned.is_pair and catalogue and "mass" in catalogue.columns:
                fractions[f"{number}: {table.name}"] = fraction = matched_fraction(catalogue)
                write_table(fraction, self._layout.matched_table(self.name, number))
        if fractions:
            save_figure(matched_figure(fractions), self._layout.matched_figure(self.name))
            self.figures.append(self._layout.matched_figure(self.name))
        return tables


def trained_once(
    train: Callable[..., Model], algorithm: Any, tables: list[Table], options: dict[str, Any], path: Path
) -> Model:
    """The model at `path` if it was trained in this very way, and otherwise a new one, which is saved there."""
    inputs = [(t.source.identity(), t.source.fields, t.source.simulation.plain(), t.cut, t.name) for t in tables]
    recipe = fingerprint([algorithm, options, inputs])
    with suppress(InputError):  # there is none yet, or it is damaged
        if (earlier := load_model(path)).description.training.recipe == recipe:
            return earlier
    model = train(tables, **options)
    model = model.extended(training=model.description.training.replace(recipe=recipe))
    model.save(path)
    return model
