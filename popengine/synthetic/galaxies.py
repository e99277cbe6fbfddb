"""Made-up galaxies for made-up haloes: scaling relations like EAGLE's, with scatter and true zeros."""

import numpy as np
from scipy.special import expit

from popengine.columns import PAPER_TARGETS
from popengine.synthetic.subhalos import Subhalos


def draw_galaxies(rng: np.random.Generator, subhalos: Subhalos) -> dict[str, np.ndarray]:
    halo, peak = subhalos.columns, np.log10(subhalos.peak_mass)

    def scatter(dex: float | np.ndarray) -> np.ndarray:
        return dex * rng.normal(size=len(peak))

    def chance(logit: np.ndarray) -> np.ndarray:
        return rng.random(len(peak)) < expit(logit)

    median = np.interp(peak, [10, 11, 11.6, 12, 12.5, 13, 14, 16], [7.0, 8.65, 9.75, 10.28, 10.7, 11.0, 11.5, 12.5])
    width = np.interp(peak, [10, 12], [0.25, 0.11])
    stars = median + 0.8 * width * subhalos.earliness + scatter(width)
    has_stars = chance(8 * (peak - 9.7))
    dwarfed = np.log10(halo["host_m200c"]) - peak
    has_gas = chance(np.where(halo["is_satellite"], 2.5 - 1.3 * dwarfed, 5 * (peak - 9.9)))
    forms_stars = has_stars & has_gas & chance(np.minimum(3 * (stars - 7.3), 3 * (10.9 - stars)))
    has_black_hole = chance(10 * (peak - 10.2))
    gas = np.interp(peak, [10, 11.5, 12.5, 16], [7.3, 9.5, 9.9, 10.6])
    richness = scatter(0.3)
    values = (
        has_stars * 10**stars,
        has_gas * 10 ** (gas + richness),
        has_black_hole * (1.5e5 + 10 ** (np.interp(stars, [7, 9.8, 10.6, 12.5], [3, 5.7, 7.6, 10]) + scatter(0.25))),
        has_stars * 0.55 * halo["vmax"] * 10 ** scatter(0.05),
        forms_stars * 10 ** (0.9 * (stars - 10) - 0.1 + 0.7 * richness + scatter(0.15)),
        has_stars * 10 ** (np.interp(stars, [6, 9, 10.5, 12.5], [-3.1, -2.1, -1.7, -1.6]) + scatter(0.07)),
    )
    return dict(zip(PAPER_TARGETS, values, strict=True))
