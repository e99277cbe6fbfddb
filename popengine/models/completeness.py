"""The stellar mass above which a floor in halo mass loses few galaxies (Lovell et al. 2022, appendix A)."""

import numpy as np

LOG_FLOORS = np.linspace(6, 16, 201)
COMPLETE = 0.95
LEAST_PARTICLES = 50  # in a halo that is worth populating

ROUNDED_DOWN = 1 - 1e-6  # as the mass of exactly so many may have been
_LEAST_WINDOW = 100  # galaxies of similar stellar mass, among which the share is counted
_DEPTH = 0.3  # dex that a table must reach below a floor, to show what the floor loses


def find_completeness(mass: np.ndarray, stellar_mass: np.ndarray) -> list[float]:
    """log10 of that stellar mass for each of `LOG_FLOORS`. The haloes include those below the model's cut."""
    usable = (mass > 0) & (stellar_mass > 0)
    if not usable.any():
        return []
    order = np.argsort(stellar_mass[usable], kind="stable")
    log_mass, log_stars = (np.log10(values[usable][order].astype(np.float64)) for values in (mass, stellar_mass))
    window, lightest = min(max(_LEAST_WINDOW, len(order) // 1000), len(order)), np.sort(log_mass)
    limits = []
    for floor in LOG_FLOORS:
        kept = np.append(0, np.cumsum(log_mass >= floor))
        short = np.flatnonzero(kept[window:] - kept[:-window] < COMPLETE * window)
        limit = (
            log_stars[0]
            if not len(short)
            else log_stars[-1 if short[-1] == len(order) - window else short[-1] + window // 2]
        )
        if floor < lightest[0] + _DEPTH:
            # What the table lacks is no heavier than its lightest haloes, so their galaxies bound the loss.
            limit = max(limit, np.quantile(log_stars[log_mass <= max(lightest[window - 1], floor)], COMPLETE))
        limits.append(float(limit))
    return limits


def complete_above(limits: list[float], floor: float) -> float | None:
    """In Msun; None for a model that knows nothing of it."""
    if len(limits) != len(LOG_FLOORS) or not floor > 0:
        return None
    return float(10 ** np.interp(np.log10(floor), LOG_FLOORS, limits))
