"""A series of snapshots during reionization, checked against their metadata before any work starts."""

from popengine.catalogue.header import StoredColumn
from popengine.catalogue.staging import is_store_or_empty
from popengine.columns import STANDARD
from popengine.config.data import Data
from popengine.config.reionization import Reference, Reionization, TrainBaryons
from popengine.environment import tides
from popengine.errors import InputError, listed, require_columns, under
from popengine.files import refuse_foreign
from popengine.models.baryons import INPUTS, TARGET, BaryonNetwork, cosmic_mean
from popengine.models.compatibility import Allowances
from popengine.models.file import is_model_file, load_model
from popengine.pipeline.inputs import Input
from popengine.pipeline.layout import Layout
from popengine.pipeline.snapshots import PlannedSnapshot, opened_snapshot
from popengine.report.observations import Axis, Observation, read_observation
from popengine.report.style import check_figure
from popengine.report.tables import is_our_table
from popengine.selection import as_ranges
from popengine.statistics.characteristic import checked_alpha
from popengine.statistics.distinct import check_distinct
from popengine.training import baryons as training
from popengine.training.sample import OPTIONAL

MODEL = "baryons"
PREDICTED, TRUE, CUT, REDRAWN, TRUE_CUT = CASES = ("predicted", "true", "tidal_cut", "redrawn_tides", "true_tidal_cut")
FIGURES = ("characteristic_mass", "baryon_fractions", "comparison", "tidal_distribution", "training")

_PREDICTIONS = {TARGET: StoredColumn(dtype="float32"), "extrapolated": StoredColumn(dtype="bool")}


class SeriesPlan:
    """`snapshots` are in order of time. Each has its `name`, its `input`, and the `stores` that will be added."""

    def __init__(self, settings: Reionization, layout: Layout) -> None:
        self.settings, self.layout = settings, layout
        self.snapshots: list[PlannedSnapshot] = []
        for number, data in enumerate(settings.snapshots):
            with under(f"reionization.snapshots.{number}"):
                self.snapshots.append(self._plan_snapshot(data))
        self.ionised_fractions = dict(
            zip((own.name for own in self.snapshots), settings.ionised_fractions or (), strict=False)
        )
        self.snapshots.sort(key=lambda snapshot: -snapshot.redshift)
        with under("reionization.characteristic_mass"):
            checked_alpha(settings.characteristic_mass.alpha)
        with under("reionization.model"):
            self.loaded = load_model(settings.model.load) if settings.model.load else None
            if self.loaded and not isinstance(self.loaded, BaryonNetwork):
                raise InputError(f"{settings.model.load} is not a .weights file, nor a model from `train_baryons`.")
            Allowances.checked(settings.model.rescale, (), INPUTS)
            self.tables = self._plan_training(settings.model.train) if settings.model.train else []
        self.references: list[Observation] = []
        for number, reference in enumerate(settings.references):
            with under(f"reionization.references.{number}"):
                self.references.append(self._read(reference))
        self._check_outputs()

    def _plan_snapshot(self, data: Data) -> PlannedSnapshot:
        snapshot, measuring = PlannedSnapshot(data, self.settings.prescription), self.settings.characteristic_mass
        if any(snapshot.name == other.name for other in self.snapshots):
            raise InputError(f"Two snapshots are at redshift {snapshot.redshift:.3f}. Give each once.")
        if lacking := [name for name in INPUTS if name not in snapshot.columns]:
            raise InputError(
                f"The network needs {listed(lacking)}, which {snapshot.label} lacks. Name its own in `columns`, or "
                "add an approximate prescription, as in `prescription: {redshift: 8}`."
            )
        require_columns(["mass"], snapshot.columns, needed_by="The characteristic mass", holder=snapshot.label)
        cosmic_mean(snapshot.simulation)
        check_distinct(snapshot.columns, measuring.all_distinct, holder=snapshot.label)
        as_ranges(measuring.where, snapshot.columns, snapshot.simulation)
        snapshot.stores["baryons"] = _PREDICTIONS
        if self.settings.low_tides:
            snapshot.stores |= {"redrawn_tides": tides.COLUMNS, "redrawn_baryons": _PREDICTIONS}
        return snapshot

    def _plan_training(self, train: TrainBaryons) -> list[PlannedSnapshot | Input]:
        """A table becomes a catalogue only if its tides must be computed."""
        training.checked_settings(train.optimiser, train.hidden, train.steps)
        refuse_foreign(self.layout.model(MODEL), is_model_file)
        planned: list[PlannedSnapshot | Input] = [] if train.tables else [*self.snapshots]
        for data in train.tables or ():
            table = opened_snapshot(data, only=[*training.COLUMNS, *train.where, *OPTIONAL, "position"])
            needs_tides = "tidal_force" not in table.columns and "position" in table.columns
            planned.append(PlannedSnapshot(data, None) if needs_tides else table)
        for own in planned:
            source = own.input.source if isinstance(own, PlannedSnapshot) else own.source
            needed = [name for name in training.COLUMNS if name != "tidal_force" or isinstance(own, Input)]
            source.require(needed, needed_by="Training")
            as_ranges(train.where, own.columns, source.simulation)
            training.checked_mean(source.reader.label, source.simulation, train.cosmic_mean)
        return planned

    def _read(self, reference: Reference) -> Observation:
        axes = Axis(reference.redshift, ""), Axis(reference.mass, reference.unit, reference.log)
        stored, label = (STANDARD[TARGET], STANDARD["mass"]), reference.label or reference.source.stem
        return read_observation(label, reference.source, *axes, None, stored, self.snapshots[-1].simulation)

    def _check_outputs(self) -> None:
        layout = self.layout
        for snapshot in self.snapshots:
            for stage in ["halos"] * (not snapshot.input.is_catalogue) + [*snapshot.stores]:
                refuse_foreign(layout.snapshot(snapshot.name, stage), is_store_or_empty)
            for statistic in ("tidal_distribution", *CASES):
                refuse_foreign(layout.table(snapshot.name, statistic), is_our_table)
        for case in CASES:
            refuse_foreign(layout.table(case, "characteristic_masses"), is_our_table)
        for name in FIGURES:
            check_figure(layout.figure(name))
