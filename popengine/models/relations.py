"""Each feature at fixed mass: in the training set, and how far from that other haloes lie."""

from collections.abc import Mapping

import numpy as np

from popengine.models.coverage import mass_cells
from popengine.models.description import Relation
from popengine.simulation import Record

_LEAST_IN_BIN = 10
_LEAST_TOLERANCE, _SCATTERS = 0.2, 2.5  # dex, and multiples of the scatter at fixed mass
_BEYOND_TRAINING = 0.6  # dex, for haloes that can be compared only with the line
_SIGMA_PER_MAD = 1.4826

Columns = Mapping[str, np.ndarray]


class Offset(Record):
    dex: float
    tolerance: float
    sign_flipped: bool = False

    @property
    def is_far(self) -> bool:
        return self.sign_flipped or abs(self.dex) > self.tolerance

    def __str__(self) -> str:
        if self.sign_flipped:
            return "has the opposite sign"
        return f"is {self.dex:+.2f} dex (x{10**self.dex:.3g}) off, where {self.tolerance:.2f} is allowed"


def _points(name: str, columns: Columns) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """For the rows that have both: log10 |feature|, log10 mass, the bin of mass, and central (0), satellite (1) or
    unknown (2)."""
    values = columns[name].astype(np.float64)
    mass, kind = columns.get("mass", np.ones(len(values))), columns.get("is_satellite", np.full(len(values), 2))
    usable = np.isfinite(values) & (values != 0) & np.isfinite(mass) & (mass > 0)
    if name == "host_m200c":
        usable &= kind == 0  # which hosts a simulation's satellites have is a matter of its volume
    mass = mass[usable]
    return np.log10(np.abs(values[usable])), np.log10(mass.astype(np.float64)), mass_cells(mass) // 4, kind[usable]


def find_relation(name: str, columns: Columns) -> Relation | None:
    logs, log_mass, bins, kind = _points(name, columns)
    if len(logs) < _LEAST_IN_BIN:
        return None
    slope = float(np.cov(log_mass, logs)[0, 1] / log_mass.var(ddof=1)) if np.ptp(log_mass) else 0.0
    level = float(np.median(logs - slope * log_mass))
    residuals = logs - slope * log_mass - level
    medians: dict[int, float] = {}
    for keys in (_key(2, bins), _key(kind, bins)):
        distinct, counts = np.unique(keys, return_counts=True)
        medians |= {int(key): float(np.median(residuals[keys == key])) for key in distinct[counts >= _LEAST_IN_BIN]}
    about_medians = residuals - np.nan_to_num(_looked_up(medians, _key(kind, bins)))
    values = columns[name]
    return Relation(
        slope=slope,
        level=level,
        scatter=_SIGMA_PER_MAD * float(np.median(np.abs(about_medians))),
        sign=int(np.nanmin(values) >= 0) - int(np.nanmax(values) <= 0),
        medians=medians,
    )


def find_offset(name: str, relation: Relation, columns: Columns) -> Offset | None:
    """The median distance of these haloes from training haloes of their mass and kind."""
    logs, log_mass, bins, kind = _points(name, columns)
    if not len(logs):
        return None
    if all(key >= _key(2, 0) for key in relation.medians):
        kind = np.full(len(kind), 2)
    from_line = logs - relation.slope * log_mass - relation.level
    residuals = from_line - _looked_up(relation.medians, _key(kind, bins))
    residuals = residuals[~np.isnan(residuals)]
    tolerance = max(_LEAST_TOLERANCE, _SCATTERS * relation.scatter)
    if not len(residuals):
        residuals, tolerance = from_line, tolerance + _BEYOND_TRAINING - _LEAST_TOLERANCE
    return Offset(
        dex=float(np.median(residuals)),
        tolerance=tolerance + 3 * relation.scatter / len(residuals) ** 0.5,
        sign_flipped=bool(np.mean(columns[name] * relation.sign < 0) > 0.5),
    )


def _key(kind: np.ndarray | int, bins: np.ndarray | int) -> np.ndarray:
    return 100 * np.asarray(kind, np.int64) + bins


def _looked_up(medians: Mapping[int, float], keys: np.ndarray) -> np.ndarray:
    return np.array([medians.get(key, np.nan) for key in range(300)])[keys]
