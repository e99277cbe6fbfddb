"""A synthetic DMO run and its hydrodynamic twin, whose links are known."""

from typing import Any, NamedTuple

import numpy as np
from astropy.table import Table

from popengine.columns import PAPER_TARGETS
from popengine.kernels.hashing import hashed
from popengine.synthetic.training import synthetic_training_table

_INTACT, _DISRUPTED, _SHEDS_A_CLUMP, _SHATTERED = range(4)
_CHANCES = (0.94, 0.02, 0.02, 0.02)
_PARTICLE_MASS, _PARTICLES = 1.5e8, (60, 300)  # Msun; and a cap, since only the most bound matter


class Pair(NamedTuple):
    dmo: Table
    hydro: Table
    dmo_particles: dict[str, np.ndarray]
    hydro_particles: dict[str, np.ndarray]
    links: dict[str, np.ndarray]  # the true ones


def synthetic_pair(*, box_size: Any = 50, clusters: int = 0, seed: int = 1) -> Pair:
    """The tables `dmo` and `hydro`, the `dmo_particles` and `hydro_particles` for `match`, and the true `links`.

    In the hydro run, 2% of the subhaloes are disrupted into another, 2% split in three, and 2% shed a clump. Only
    the last keep their link. The options are those of `synthetic_training_table`.
    """
    table, rng = (
        synthetic_training_table(box_size=box_size, clusters=clusters, seed=seed),
        np.random.default_rng([seed, 2**32]),
    )
    count = len(table)
    fate = rng.choice(len(_CHANCES), count, p=_CHANCES)
    sizes = np.clip(np.asarray(table["mass"]) / _PARTICLE_MASS, *_PARTICLES).astype(int)
    owner = np.repeat(np.arange(count), sizes)
    rank = np.arange(len(owner)) - np.repeat(sizes.cumsum() - sizes, sizes)
    particle = hashed(np.arange(len(owner)), seed).view(np.int64)  # distinct, since the hash is one to one

    # Each DMO subhalo has three slots in the hydro run, and most fill only the first.
    slot = 3 * owner + np.select(
        [fate[owner] == _SHEDS_A_CLUMP, fate[owner] == _SHATTERED], [rank % 10 >= 7, rank % 3], 0
    )
    disrupted = fate[owner] == _DISRUPTED
    slot[disrupted] = 3 * rng.choice(np.flatnonzero(fate == _INTACT), count)[owner[disrupted]]
    binding = rank + rng.normal(0, 5, len(rank)) + 2 * _PARTICLES[1] * disrupted
    bound = np.flatnonzero((fate[owner] != _INTACT) | (rank % 10 != 9))
    slots, filled = np.unique(slot[bound], return_inverse=True)
    hydro_ids = rng.permutation(len(slots))
    order = np.argsort(hydro_ids[filled] * 4.0 * _PARTICLES[1] + binding[bound])

    hydro = table[slots // 3]
    hydro["id"] = hydro_ids
    for name in ("mass", "stellar_mass", "gas_mass", "black_hole_mass", "sfr"):
        hydro[name][slots % 3 > 0] *= 0.1
    dmo = table[[name for name in table.colnames if name not in PAPER_TARGETS]]
    linked = np.flatnonzero((fate == _INTACT) | (fate == _SHEDS_A_CLUMP))
    return Pair(
        dmo,
        hydro,
        {"subhalo_id": owner, "particle_id": particle},
        {"subhalo_id": hydro_ids[filled][order], "particle_id": particle[bound][order]},
        {"dmo_id": linked, "hydro_id": hydro_ids[np.searchsorted(slots, 3 * linked)]},
    )
