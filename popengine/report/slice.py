"""A picture of a slice through the box."""

import numpy as np
from matplotlib.figure import Figure

from popengine.catalogue.neighbourhood import nearby
from popengine.catalogue.reading import Catalogue
from popengine.kernels.tree import BOX
from popengine.report.style import as_text, panels

_WIDEST, _THICKEST, _PIXELS = 400.0, 15.0, 400  # Mpc, Mpc; a larger box shows one corner
_PROBES = 33  # along each side, to find the rows near the slice


def slice_figure(catalogue: Catalogue, name: str) -> Figure:
    """Of stellar mass, or else of the number of rows."""
    box_size = catalogue.box_size
    width, thickness = min(box_size, _WIDEST), min(box_size / 4, _THICKEST)
    pixels = int(np.clip(2 * (len(catalogue) * width**2 * thickness / box_size**3) ** 0.5, 60, _PIXELS))
    steps = np.linspace(0, width, _PROBES)
    probes = np.stack(np.meshgrid(steps, steps, [thickness / 2]), axis=-1).reshape(-1, 3) / box_size * (BOX - 1)
    has_stars, image = "stellar_mass" in catalogue.columns, np.zeros((pixels, pixels))
    reach = max(thickness, steps[1]) / 2 / box_size
    for points, values in nearby(catalogue, probes.astype(np.uint32), reach, "stellar_mass" if has_stars else "id"):
        x, y, z = points.T * (box_size / BOX)
        weights = (z < thickness) * (np.nan_to_num(values) if has_stars else 1)
        image += np.histogram2d(y, x, pixels, [(0, width)] * 2, weights=weights)[0]
    title = f"A slice {thickness:.3g} Mpc thick: {as_text(name)}"
    figure, (axes,) = panels(1, title + ", partial" * catalogue.partial, synthetic=catalogue.provenance.synthetic)
    figure.set_size_inches(7.4, 6.2)
    axes.set(xlabel="x [comoving Mpc]", ylabel="y [comoving Mpc]", facecolor="black")
    if image.any():
        surface = np.ma.masked_less_equal(image, 0) / (width / pixels) ** 2
        least, most = np.quantile(surface.compressed(), [0.05, 0.999])
        shown = axes.imshow(
            surface, origin="lower", extent=(0, width, 0, width), norm="log", cmap="magma", vmin=least, vmax=2 * most
        )
        figure.colorbar(shown, label=r"stellar mass [M$_\odot$ Mpc$^{-2}$]" if has_stars else r"haloes [Mpc$^{-2}$]")
    return figure
