"""A synthetic table to train on."""

from typing import Any

from astropy.table import Table

from popengine.readers.opening import open_source
from popengine.synthetic.box import SyntheticReader


def synthetic_training_table(*, box_size: Any = 50, clusters: int = 30, seed: int = 1) -> Table:
    """Synthetic haloes with synthetic galaxies, like the paper's small box and zooms of clusters.

    It has the paper's eight features and six targets, in their stored units. A model trained on it is marked
    as synthetic, and so is all that the model makes.
    """
    source = open_source(SyntheticReader(box_size, seed=seed, galaxies=True, clusters=clusters))
    return Table(source.read_all(), meta={"simulation": source.simulation.plain()}, copy=False)
