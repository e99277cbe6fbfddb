"""What every kind of model shares: its description, and the path from columns to predictions."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import Field

from popengine.columns import Column, standard
from popengine.errors import InputError, checked_seed, one_of
from popengine.files import PathLike
from popengine.fingerprints import fingerprint, random_key
from popengine.kernels.decision import MAX_FEATURES
from popengine.kernels.hashing import hashed
from popengine.models.variables import Variable, standardised
from popengine.readers.opening import open_source
from popengine.simulation import Ranges, Record, Simulation
from popengine.units import factor

MAX_TARGETS = 256
MODES = ("draw", "mean")


class Training(Record):
    """How a model came to be. None of it affects a prediction."""

    params: dict[str, Any] = {}
    seed: int = 0
    rows: dict[str, int] = {}
    scores: dict[str, dict[str, float | None]] = {}  # of the mean, on the held-out rows
    simulations: list[Simulation] = []
    recipe: str | None = None


class Description(Record):
    features: list[Variable] = Field(min_length=1, max_length=MAX_FEATURES)
    targets: list[Variable] = Field(min_length=1, max_length=MAX_TARGETS)
    where: Ranges = {}
    activations: list[str] = []  # of a network's layers
    training: Training = Training()


class Model(ABC):
    """A trained mapping from haloes to galaxies. `train` and `load_model` return one."""

    kind: ClassVar[str]
    modes: ClassVar[tuple[str, ...]]  # the default first
    block_rows: ClassVar[int]

    def __init__(self, description: Description, arrays: Mapping[str, np.ndarray]) -> None:
        self.description, self.arrays = description, dict(arrays)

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
    def scores(self) -> dict[str, dict[str, float | None]]:
        """For each target: Pearson's r, R^2 and the rms error of the mean, on the held-out rows."""
        return self.description.training.scores

    @property
    def synthetic(self) -> bool:
        """Whether it learned from synthetic data."""
        return any(simulation.provenance.synthetic for simulation in self.description.training.simulations)

    @cached_property
    def fingerprint(self) -> str:
        """Of all that decides its predictions."""
        return fingerprint([self.kind, self.description.replace(training=Training()).plain(), self.arrays])

    def __repr__(self) -> str:
        origin = " trained on synthetic data" * self.synthetic
        return f"<{self.kind} Model{origin}: {', '.join(self.features)} -> {', '.join(self.targets)}>"

    def with_training(self, training: Training) -> Self:
        return type(self)(self.description.replace(training=training), self.arrays)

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
            An (N,) array for each target, NaN where a feature is missing.
        """
        mode, seed = self.checked_mode(mode), checked_seed(seed)
        source = open_source(columns, only=[*self.features, *["id"] * (mode == "draw")])
        source.require(self.features, needed_by="The model")
        self.check_units(source.columns)
        table = source.read_all()
        features = [table[name] for name in self.features]
        return self.apply(features, table["id"] if "id" in table else np.arange(len(features[0])), mode, seed)

    @classmethod
    def checked_mode(cls, mode: str | None) -> str:
        if mode is not None and one_of(mode, MODES, name="mode") not in cls.modes:
            raise InputError(f"A model of kind {cls.kind} has no mode {mode}. Use {' or '.join(cls.modes)}.")
        return mode or cls.modes[0]

    def check_units(self, columns: Mapping[str, Column]) -> None:
        """Standard columns have one unit everywhere, but the user's own may differ from those trained on."""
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

    def apply(
        self, features: list[np.ndarray], ids: np.ndarray, mode: str, seed: int, wanted: np.ndarray | None = None
    ) -> dict[str, np.ndarray]:
        """As `predict`, on columns that are known to be right. Rows not `wanted` get NaN."""
        targets = self.description.targets
        results = {target.name: np.empty(len(ids), target.dtype) for target in targets}
        key = random_key(self.fingerprint, seed) if mode == "draw" else 0
        for start in range(0, len(ids), self.block_rows):
            block = slice(start, start + self.block_rows)
            inputs = standardised(self.description.features, [values[block] for values in features])
            usable = np.isfinite(inputs).all(axis=0)
            if wanted is not None:
                usable &= wanted[block]
            rows: Any = slice(None)
            if not usable.all():
                rows = np.flatnonzero(usable)
                for result in results.values():
                    result[block] = np.nan
                if not len(rows):
                    continue
            if mode == "draw":
                values = list(self._draw(inputs[:, rows], hashed(ids[block][rows], key)))
            else:
                values = [t.restore(mean) for t, mean in zip(targets, self._mean(inputs[:, rows]), strict=True)]
            for result, found in zip(results.values(), values, strict=True):
                result[block][rows] = found
        return results

    @abstractmethod
    def check(self) -> None:
        """Raise ValueError unless the arrays are safe for the kernels, which check nothing."""

    @abstractmethod
    def _mean(self, inputs: np.ndarray) -> np.ndarray:
        """Standardised (features, N) to standardised (targets, N)."""

    def _draw(self, inputs: np.ndarray, bits: np.ndarray) -> np.ndarray:
        """Standardised (features, N), and 64 random bits for each row, to (targets, N) in stored units."""
        raise NotImplementedError

    def _checked_array(self, name: str, dtypes: tuple[Any, ...], shape: tuple[int | None, ...]) -> np.ndarray:
        """The array of that name, if it has one of these types and this shape, where None is any length."""
        array = self.arrays.get(name)
        if array is None or array.dtype not in dtypes or array.ndim != len(shape) or not array.flags.c_contiguous:
            raise ValueError(f"its array {name} is missing or of the wrong type")
        if not array.size or any(want not in (None, has) for want, has in zip(shape, array.shape, strict=True)):
            raise ValueError(f"its array {name} has the wrong shape")
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            raise ValueError(f"its array {name} is not finite")
        return array
