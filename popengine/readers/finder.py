"""What the readers of finders' formats share: standard columns, each made from some of the format's own."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from popengine.readers.reader import DROPPED, RawColumn, Reader
from popengine.simulation import Cosmology

ROW = "row"
"""As a native column: the row's number in the table of all files joined."""


class Request(NamedTuple):
    """What the user said that a reader may need."""

    expected: Collection[str] = ()  # names that a table's header may hold
    partial: bool = False
    zoom: bool = False
    cosmology: Cosmology = Cosmology()
    particle_mass: Any = None
    subsample: float = 1.0
    seed: int = 0


def same(values: np.ndarray) -> np.ndarray:
    return values


def measured(values: np.ndarray) -> np.ndarray:
    """For a quantity that cannot be 0, which is how finders say that they could not measure it."""
    return np.where(values == 0, np.nan, values)


def is_nonzero(values: np.ndarray) -> np.ndarray:
    return values != 0


def counted(particles: np.ndarray) -> np.ndarray:
    """A mass, in the unit of one particle."""
    return particles.astype(np.float32)


def entry(index: int, values: np.ndarray) -> np.ndarray:
    return values[:, index]


class Offer(NamedTuple):
    """How to make a column."""

    natives: tuple[str, ...]
    unit: str | None = ""  # None where the files do not say
    make: Callable[..., np.ndarray] = same


class FinderReader(Reader):
    """Offers standard columns under our names, and the format's own, on request, under theirs."""

    is_one_table = False
    has_code_units = True

    meanings: Mapping[str, str] = MappingProxyType({})
    """For the provenance: the definitions of native columns that the user may map in place of ours, in lower case."""

    @abstractmethod
    def read_native(self, block: Any, names: Collection[str]) -> Iterator[dict[str, np.ndarray]]:
        """As `stream`, for the format's own columns."""

    def offer(self, native: Mapping[str, RawColumn], offers: Mapping[str, Offer]) -> None:
        """Set the columns. An offer whose natives the files lack is absent."""
        self._offers, made = {}, {}
        for name, offer in offers.items():
            try:
                empty = offer.make(*(np.empty((0, *native[own].row_shape), native[own].dtype) for own in offer.natives))
            except LookupError:  # the column, or that entry of its rows
                continue
            self._offers[name] = offer
            made[name] = RawColumn(empty.dtype, empty.shape[1:], None if name in self.unsettled else offer.unit)
        self.offered = {name: ", ".join(offer.natives) for name, offer in self._offers.items()}
        self.unsettled = {name: why for name, why in self.unsettled.items() if name in made}
        self.columns = made | {name: column for name, column in native.items() if name not in made}

    def stream(self, block: Any, names: Collection[str]) -> Iterator[dict[str, np.ndarray]]:
        offers = {name: self._offers.get(name, Offer((name,))) for name in names}
        natives = list(dict.fromkeys(own for offer in offers.values() for own in offer.natives))
        for native in self.read_native(block, natives):
            made = {name: offer.make(*map(native.__getitem__, offer.natives)) for name, offer in offers.items()}
            yield made | ({DROPPED: native[DROPPED]} if DROPPED in native else {})
