"""The slab files of one AbacusSummit output, and its subsamples of particles."""

from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from popengine.errors import InputError
from popengine.kernels.hashing import hashed
from popengine.readers.asdf import Array, read_asdf
from popengine.readers.finder import Offer, Request
from popengine.readers.gadget import required
from popengine.readers.numbered import WAY_OUT, check_alike, numbered
from popengine.readers.particles import ParticleReader
from popengine.readers.reader import DROPPED, RawColumn, row_slices
from popengine.simulation import Provenance, Simulation

_SHARED = ("SimName", "Redshift", "BoxSize", "H0", "Omega_M", "ParticleMassHMsun", "VelZSpace_to_kms")
_POSITION_STEPS, _VELOCITY_BITS = 10**6, 12  # of a packed particle


class Slabs(NamedTuple):
    header: dict[str, Any]
    arrays: list[dict[str, Array]]  # of each file
    partial: bool

    def simulation(self, provenance: Provenance) -> Simulation:
        header, h = self.header, self.header["H0"] / 100
        fields = {
            "box_size": header["BoxSize"] / h,
            "redshift": header["Redshift"],
            "cosmology": {"h": h, "omega_m": header["Omega_M"], "omega_lambda": header.get("Omega_DE")},
            "partial": self.partial,
            "provenance": provenance.replace(physics="dmo", particle_mass=header["ParticleMassHMsun"] / h),
        }
        return Simulation.checked(fields, name="the header")


def series_of(path: Path) -> str:
    """As halo_info, of halo_info_003.asdf."""
    return path.name.rpartition("_")[0]


def open_slabs(files: Sequence[Path], *, partial: bool) -> Slabs:
    """Files of one or more series. No header counts them, but the checksums that come with them do."""
    contents = {path: read_asdf(path) for path in files}
    check_alike({path: required(header, _SHARED, path) for path, (header, _) in contents.items()})
    ordered: list[Path] = []
    is_partial = False
    for series, members in groupby(sorted(files, key=series_of), key=series_of):
        paths = list(members)
        names = {path.name for path in paths[0].parent.glob(f"{series}_*.asdf")}
        if (checksums := paths[0].with_name("checksums.crc32")).is_file():
            names |= {word for word in checksums.read_text(errors="replace").split() if word.startswith(f"{series}_")}
        count = max(numbered([*map(Path, names | {path.name for path in paths})], None, partial=True)) + 1
        ordered += numbered(paths, count, partial=partial).values()
        is_partial |= len(paths) < count
    return Slabs(contents[files[0]][0], [contents[path][1] for path in ordered], is_partial)


def wrapped(fractions: np.ndarray) -> np.ndarray:
    """From [-1/2, 1/2) of the box. Adding a half would move the origin."""
    return fractions.astype(np.float64) % 1


class AbacusParticleReader(ParticleReader):
    """A fair sample takes the particles in haloes and those in the field, of subsample A, B or both."""

    format = "AbacusSummit particles"

    def __init__(self, files: Sequence[Path], request: Request) -> None:
        super().__init__(request)
        self.files, self.label = files, files[0].name
        slabs, given = open_slabs(files, partial=request.partial), set(map(series_of, files))
        letters = {series[-1:] for series in given}
        needed = {f"{place}_rv_{letter}" for place in ("halo", "field") for letter in letters & {"A", "B"}}
        if given - needed or not all("rvint" in arrays for arrays in slabs.arrays):
            raise InputError(f"{self.label} and its fellows must be all halo_info files, or halo_rv and field_rv ones.")
        if needed - given and not request.partial:
            raise InputError(f"A fair sample needs the {min(needed - given)} files beside {self.label}. {WAY_OUT}")
        self._arrays = [arrays["rvint"] for arrays in slabs.arrays]
        stored_share = sum(required(slabs.header, tuple(f"ParticleSubsample{x}" for x in letters), files[0]).values())
        offers = {
            "position": Offer(("rvint",), f"{slabs.header['BoxSize']!r} cMpc/h", _unpacked),
            "mass": Offer(
                ("particles",), f"{slabs.header['ParticleMassHMsun'] / stored_share!r} Msun/h", self.weighted
            ),
        }
        self.offer({"rvint": RawColumn(np.dtype(np.int32), (3,)), "particles": RawColumn(np.dtype(np.float32))}, offers)
        self.notes = [f"Each mass stands for {1 / stored_share / self.share:g} particles."]
        self.simulation = slabs._replace(partial=slabs.partial or needed != given).simulation(Provenance())

    def blocks(self, names: Collection[str]) -> list[tuple[Array, slice]]:
        return [(array, rows) for array in self._arrays for rows in row_slices(array.rows)]

    def read_native(self, block: tuple[Array, slice], names: Collection[str]) -> Iterator[dict[str, np.ndarray]]:
        packed = block[0].read(block[1])
        # These files hold no ids, so a particle goes by its place in phase space.
        labels = np.bitwise_xor.reduce([hashed(packed[:, axis], axis << 60) for axis in range(3)])
        yield {"rvint": packed, "particles": np.ones(len(packed), np.float32), DROPPED: self.left_out(labels)}

    def locate(self, block: tuple[Array, slice], row: int) -> str:
        return f"row {block[1].start + row} of {block[0].path.name}"


def _unpacked(packed: np.ndarray) -> np.ndarray:
    return wrapped((packed >> _VELOCITY_BITS) / _POSITION_STEPS)
