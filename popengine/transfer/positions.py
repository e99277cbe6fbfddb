"""Positions on their way into a store: checked against the box, and turned into fractions of it."""

import logging

import numpy as np

from popengine.errors import InputError
from popengine.kernels.tree import BOX
from popengine.kernels.vectors import points_and_extent
from popengine.readers.source import Piece, Source
from popengine.simulation import Simulation

logger = logging.getLogger(__name__)

OVERHANG = 0.05  # the share of the box by which a position may lie outside it, and be wrapped
_ROWS_TO_JUDGE = 500


def checked_points(position: np.ndarray, source: Source, piece: Piece) -> tuple[np.ndarray, np.ndarray]:
    """As `points_and_extent`, refusing a position far outside the box."""
    box_size = source.simulation.box_size or 0
    points, extent = points_and_extent(position, box_size)
    low, high = box_size * np.array((0, 1 - 1 / BOX) if source.simulation.zoom else (-OVERHANG, 1 + OVERHANG))
    if not (low <= extent[0].min() and extent[1].max() <= high):
        source.refuse(~np.isfinite(position), piece, "position", position, "but must be finite, and not NaN.")
        reason = f"in Mpc, far outside the box of {box_size:g} Mpc. Check the units of position and box_size."
        source.refuse((position < low) | (position > high), piece, "position", position, reason)
    return points, extent


def check_fills_box(extents: list[np.ndarray], rows: int, simulation: Simulation) -> None:
    """Positions in too small a unit lie inside the box, but fill only a corner of it."""
    if rows < _ROWS_TO_JUDGE or simulation.partial or simulation.zoom:
        return
    low, high = np.min(extents, axis=0)[0], np.max(extents, axis=0)[1]
    box_size, h = simulation.box_size or 0, simulation.cosmology.h
    if (high > 0.9 * box_size).any() or (np.abs(low) > 0.02 * high).any():
        return
    message = f"Positions reach only {high.max():g} Mpc, in a box of {box_size:g} Mpc."
    if h is not None and np.allclose(high, h * box_size, rtol=0.02):
        raise InputError(f"{message} That is a factor of h: state the unit of position in `units`, as Mpc/h.")
    logger.warning("%s Check the units of position and box_size.", message)
