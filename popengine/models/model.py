"""What every kind of model shares: its description, and the path from columns to predictions."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from popengine.columns import Column, standard
from popengine.errors import InputError, checked_seed, listed, one_of
from popengine.files import PathLike
from popengine.fingerprints import fingerprint, random_key
from popengine.kernels.decision import MAX_FEATURES
from popengine.kernels.features import keep_finite
from popengine.kernels.hashing import hashed
from popengine.models import coverage
from popengine.models.arrays import Arrays, checked_array
from popengine.models.description import Description, Evaluation, Scores
from popengine.models.draws import Draws, check_draws
from popengine.models.trees import walkable_trees
from popengine.models.variables import standardised
from popengine.readers.opening import open_source
from popengine.simulation import Ranges, Simulation
from popengine.units import factor

MODES = ("draw", "mean")
HELD_OUT = "held_out"  # the array (3, targets, rows) of true, mean and drawn values, kept for figures


class Model(ABC):
    """A trained mapping from haloes to galaxies. `train` and `load_model` return one."""

    kind: ClassVar[str]
    block_rows: ClassVar[int] = 2**15  # the transforms' arrays then stay in cache
    needs_resolved_halos: ClassVar[bool] = True  # `populate` then passes over those of few particles

    def __init__(self, description: Description, arrays: Arrays) -> None:
        self.description, self.arrays = description, dict(arrays)

    @property
    def modes(self) -> tuple[str, ...]:
        """The default first."""
        return MODES if self.description.trend else MODES[1:]

    @property
    def features(self) -> list[str]:
        return [variable.name for variable in self.description.features]

    @property
    def targets(self) -> list[str]:
        return [variable.name for variable in self.description.targets]

    @property
    def target_columns(self) -> dict[str, Column]:
        return {
            target.name: (standard(target.name) or Column(target.unit))._replace(dtype=target.dtype)
            for target in self.description.targets
        }

    @property
    def where(self) -> Ranges:
        """The selection that it was trained on, which `populate` applies."""
        return dict(self.description.where)

    @property
    def scores(self) -> Scores:
        """For each target: `pearson`, `r2`, `mse` and the share `within_0p2` dex, of the mean on held-out rows."""
        return self.description.training.scores

    @property
    def evaluation(self) -> Evaluation | None:
        """Baselines, scores for each simulation, feature importance and more; see `train`."""
        return self.description.training.evaluation

    @property
    def simulations(self) -> dict[str, Simulation]:
        """Those that it learned from, by name."""
        return self.description.domain.simulations

    @property
    def synthetic(self) -> bool:
        """Whether it learned from synthetic data."""
        return any(simulation.provenance.synthetic for simulation in self.simulations.values())

    @property
    def knows_mass(self) -> bool:
        return "coverage" in self.arrays

    @cached_property
    def fingerprint(self) -> str:
        """Of all that decides its predictions."""
        description = self.description.model_dump(mode="json", exclude={"training": True, "domain": {"simulations"}})
        return fingerprint([self.kind, description, {k: v for k, v in self.arrays.items() if k != HELD_OUT}])

    def __repr__(self) -> str:
        origin = " trained on synthetic data" * self.synthetic
        return f"<{self.kind} Model{origin}: {', '.join(self.features)} -> {', '.join(self.targets)}>"

    def extended(self, arrays: Arrays | None = None, **changes: Any) -> Self:
        """A copy with more arrays, and with changes to its description."""
        return type(self)(self.description.replace(**changes), {**self.arrays, **(arrays or {})})

    def save(self, path: PathLike) -> None:
        """Write one file of plain arrays. It replaces a popengine model at `path`, and nothing else."""
        from popengine.models.file import save_model

        save_model(self, path)

    def predict(self, columns: Any, *, mode: str | None = None, seed: int = 0) -> dict[str, np.ndarray]:
        """The targets for every row of a table, whatever the model's selection.

        Parameters
        ----------
        columns
            A table that holds the features, in their stored units unless they carry their own.
        mode
            "draw" gives realistic scatter and true zeros, and "mean" the expected logarithm. By default the
            model draws if it can.
        seed
            A draw depends on this, the model and the row's `id`, or else its number.

        Returns
        -------
        dict
            An (N,) array for each target, NaN where a feature is missing; and `extrapolated`, which marks the
            haloes that are unlike any trained on.
        """
        mode, seed = self.checked_mode(mode), checked_seed(seed)
        source = open_source(columns, only=[*self.features, *coverage.CONTEXT, *["id"] * (mode == "draw")])
        self.check_columns(source.columns, holder=source.reader.label)
        return self.suited_to(source.simulation, required=False).apply(source.read_all(), mode, seed)

    def suited_to(self, simulation: Simulation, *, required: bool = True) -> Self:
        """The model as it applies to that simulation. Unless `required`, what is unknown of it is no fault."""
        return self

    def checked_mode(self, mode: str | None) -> str:
        if mode is not None and one_of(mode, MODES, name="mode") not in self.modes:
            raise InputError(f"This model has no mode {mode}. Use {' or '.join(self.modes)}.")
        return mode or self.modes[0]

    def check_columns(self, columns: Mapping[str, Column], *, holder: Any) -> None:
        check_features(self.features, columns, holder=holder)
        # Standard columns have one unit everywhere, but the user's own may differ from those trained on.
        for variable in self.description.features:
            column = columns[variable.name]
            if column.width:
                raise InputError(f"The model takes {variable.name} as one number for each row, not three.")
            if standard(variable.name) or not (column.unit and variable.unit):
                continue
            if factor(column.unit, Column(variable.unit), Simulation(), name=variable.name) != 1:
                raise InputError(
                    f"{variable.name} is in {column.unit}, but the model was trained on {variable.unit}. Convert it."
                )

    def apply(self, table: Arrays, mode: str, seed: int, wanted: np.ndarray | None = None) -> dict[str, np.ndarray]:
        """As `predict`, on columns that are known to be right. Rows not `wanted` get NaN."""
        targets, count = self.description.targets, len(table[self.features[0]])
        results = {target.name: np.empty(count, target.dtype) for target in targets}
        extrapolated = np.empty(count, bool)
        key = random_key(self.fingerprint, seed) if mode == "draw" else 0
        for start in range(0, count, self.block_rows):
            block = slice(start, start + self.block_rows)
            columns = {name: values[block] for name, values in table.items()}
            inputs = standardised(self.description.features, [columns[name] for name in self.features])
            usable = np.ones(inputs.shape[1], bool) if wanted is None else wanted[block].copy()
            keep_finite(inputs, usable)
            extrapolated[block] = usable & self._is_unfamiliar(columns)
            rows: Any = slice(None)
            if not usable.all():
                rows = np.flatnonzero(usable)
                for result in results.values():
                    result[block] = np.nan
                if not len(rows):
                    continue
            if mode == "draw":
                ids = columns["id"] if "id" in columns else np.arange(start, start + len(usable))
                values = self._draw(inputs[:, rows], hashed(ids[rows], key))
            else:
                means = self.standardised_mean(inputs[:, rows])
                values = [target.restore(mean) for target, mean in zip(targets, means, strict=True)]
            for result, found in zip(results.values(), values, strict=True):
                result[block][rows] = found
        return results | {"extrapolated": extrapolated}

    @abstractmethod
    def standardised_mean(self, inputs: np.ndarray) -> np.ndarray:
        """Standardised (features, N) to standardised (targets, N)."""

    def donor_features(self, inputs: np.ndarray, anchor: int) -> np.ndarray:
        """What the trees of the draws split on. A donor is a galaxy of like mass, of which the model expects alike."""
        return np.vstack([inputs[anchor], self.standardised_mean(inputs)[: MAX_FEATURES - 1]])

    def check(self) -> None:
        """Raise ValueError unless the arrays are safe for the kernels."""
        self._check_own_arrays()
        if self.description.trend:
            width = len(self.donor_features(np.zeros((len(self.features), 1), np.float32), 0))
            check_draws(self.description, self.arrays, tree_features=width)
        if self.knows_mass:
            checked_array(self.arrays, "coverage", (bool,), coverage.SHAPE)
        if HELD_OUT in self.arrays and self.arrays[HELD_OUT].shape[:-1] != (3, len(self.targets)):
            raise ValueError(f"its array {HELD_OUT} has the wrong shape")

    @abstractmethod
    def _check_own_arrays(self) -> None: ...

    @cached_property
    def _trees(self) -> list[np.ndarray]:
        return walkable_trees(self.arrays)

    @cached_property
    def _draws(self) -> Draws:
        return Draws(self.description, self.arrays, self._trees)

    def _draw(self, inputs: np.ndarray, bits: np.ndarray) -> list[np.ndarray]:
        assert self.description.trend
        anchor = self.description.trend.feature
        return self._draws(self.donor_features(inputs, anchor), inputs[anchor], bits)

    def _is_unfamiliar(self, columns: Arrays) -> np.ndarray:
        if self.knows_mass and "mass" in columns:
            return coverage.is_uncovered(self.arrays["coverage"], columns)
        outside = np.zeros(len(columns[self.features[0]]), bool)
        for name, (least, most) in self.description.domain.ranges.items():
            if name in self.features and least is not None and most is not None:
                outside |= (columns[name] < least) | (columns[name] > most)
        return outside


def check_features(features: list[str], columns: Collection[str], *, holder: Any) -> None:
    if lacking := [name for name in features if name not in columns]:
        shared = [name for name in features if name in columns]
        advice = (
            f"Train on the ones that it has: features: [{', '.join(shared)}]" if shared else f"It has {listed(columns)}"
        )
        raise InputError(f"The model needs {listed(lacking)}, which {holder} lacks. {advice}.")
