"""Choosing each variable's transform, from the training rows alone."""

import numpy as np

from popengine.columns import Column, standard
from popengine.errors import InputError
from popengine.models.variables import Variable

PAPER_FLOORS = {
    "stellar_mass": 1e5,
    "gas_mass": 5e5,
    "black_hole_mass": 2e4,
    "sfr": 1e-4,
    "metallicity": 5e-7,
    "stellar_velocity_dispersion": 3.0,
}
"""What stands in for zero under a logarithm (Lovell et al. 2022, section 3.2)."""

_HEAVY_TAIL = 10  # the greatest value over the median


def fit_variable(name: str, column: Column, values: np.ndarray) -> Variable:
    """A logarithm for physical quantities, and for the user's own if they have a heavy tail; else none."""
    values = values.astype(np.float64)
    if name in PAPER_FLOORS and values.min() < 0:
        raise InputError(
            f"{name} has negative values, down to {values.min():g}. Give linear values, not logarithms, and NaN "
            "where one is unknown."
        )
    magnitudes = np.abs(values[values != 0])
    one_sign = len(magnitudes) > 0 and (values.min() >= 0 or values.max() <= 0)
    floor = PAPER_FLOORS.get(name)
    if floor is None and one_sign and column.dtype != "bool":
        is_wide = standard(name) is not None or magnitudes.max() > _HEAVY_TAIL * np.median(magnitudes)
        floor = magnitudes.min() / 2 if is_wide else None
    fits_float32 = not len(magnitudes) or 1e-30 < magnitudes.min() <= magnitudes.max() < 1e30
    variable = Variable(
        name=name,
        unit=column.unit,
        floor=floor,
        sign=-1 if floor and values.min() < 0 else 1,
        dtype="float32" if fits_float32 else "float64",
        least=0 if values.min() >= 0 else None,
        most=0 if values.max() <= 0 else 1 if 0 <= values.min() <= values.max() <= 1 else None,  # as of a fraction
    )
    transformed = variable.transformed(values)
    spread = float(transformed.std()) if np.ptp(transformed) else 1.0
    return variable.replace(mean=float(transformed.mean()), scale=spread)
