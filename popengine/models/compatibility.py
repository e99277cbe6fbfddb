"""Whether a model was trained for a catalogue's haloes, judged from its metadata and a sample of its rows."""

import logging
import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from popengine.catalogue.reading import Catalogue
from popengine.errors import InputError, choices, listed
from popengine.models.coverage import CONTEXT
from popengine.models.model import Model
from popengine.models.relations import Offset, find_offset
from popengine.selection import selected
from popengine.simulation import DensityTracers, Simulation, least_of
from popengine.units import as_sequence, split_quantity

logger = logging.getLogger(__name__)

MEANINGS = ("finder", "mass_definition", "physics", "redshift", "density_tracers")

_REDSHIFT = 0.2  # in ln(1 + z)
_TRACER_CUT, _LIGHTEST_TRACER = 0.05, 0.5  # dex
_NOTICEABLE = 0.04  # dex: 10%, which in Vmax moves stellar mass by about a quarter of a dex
_HEAVIEST_HALO = 3e16  # Msun
_STRETCH, _MOST_STRETCHES, _MOST_COMPARED = 2**18, 8, 2**13  # rows


class Allowances(NamedTuple):
    """What the user has said of the differences."""

    rescale: dict[str, float]
    accept: frozenset[str]

    @classmethod
    def checked(cls, rescale: Any, accept: Any, features: Collection[str]) -> "Allowances":
        scalable = [name for name in dict.fromkeys([*features, "mass"]) if name != "is_satellite"]
        if not isinstance(rescale, Mapping | None):
            raise InputError(f'rescale is {rescale!r}, but must be like {{"potential_energy": 1000}}.')
        accepted = list(accept) if isinstance(accept, set | frozenset) else as_sequence(accept or ())
        for option, names, known in [
            ("rescale", rescale or (), scalable),
            ("accept", accepted, [*scalable, *MEANINGS]),
        ]:
            if stray := [name for name in names if name not in known]:
                raise InputError(f"{option} cannot name {stray[0]!r}. {choices(stray[0], known)}")
        factors = {}
        for name, given in (rescale or {}).items():
            factors[name], unit = split_quantity(given, name=f"rescale.{name}")
            if unit is not None or not 0 < abs(factors[name]) < math.inf:
                raise InputError(f"rescale.{name} is {given!r}, but must be a plain number other than zero.")
        return cls(factors, frozenset(accepted))

    def read(self, halos: Catalogue, chunk: int, name: str) -> np.ndarray:
        values = halos.read(name, chunk)
        return values * self.rescale[name] if name in self.rescale else values


class Comparison(NamedTuple):
    offsets: dict[str, Offset]
    least_mass: float  # in the sample; 0 if unknown


def check_meanings(
    simulations: Iterable[Simulation], features: list[str], given: Simulation, accept: Collection[str]
) -> None:
    """Refuse what is known to differ from every one of the simulations that a model was trained on."""
    trained = [dict(_differences(known, given, features)) for known in simulations]
    shared = [name for name in MEANINGS if name not in accept and trained and all(name in one for one in trained)]
    if shared:
        raise InputError(
            f"The model was not trained for these haloes: {'; '.join(trained[0][name] for name in shared)}. Train on "
            f"haloes like these, or pass accept=[{listed(map(repr, shared))}] to populate them anyway."
        )


def _differences(trained: Simulation, given: Simulation, features: list[str]) -> Iterator[tuple[str, str]]:
    for name in ("finder", "mass_definition", "physics"):
        known, found = getattr(trained.provenance, name), getattr(given.provenance, name)
        if known and found and known.lower() != found.lower():
            yield name, f"its {name} is {known}, and theirs is {found}"
    then, now = trained.redshift, given.redshift
    if then is not None and now is not None and abs(math.log((1 + now) / (1 + then))) > _REDSHIFT:
        yield "redshift", f"its redshift is {then:g}, and theirs is {now:g}"
    for name in features:
        known, found = (simulation.provenance.density_tracers.get(name) for simulation in (trained, given))
        if known and found and _tracers_differ(known, found):
            yield "density_tracers", f"the tracers of its {name} are {known}, and of theirs {found}"


def _tracers_differ(one: DensityTracers, other: DensityTracers) -> bool:
    def apart(first: float | None, second: float | None, dex: float) -> bool:
        return bool(first and second and first > 0 < second and abs(math.log10(first / second)) > dex)

    cuts = [least_of(tracers.cut, "mass") for tracers in (one, other)]
    lightest_differ = one.kind == "self" and apart(one.least_mass, other.least_mass, _LIGHTEST_TRACER)
    return one.kind != other.kind or apart(cuts[0], cuts[1], _TRACER_CUT) or lightest_differ


def compare(model: Model, halos: Catalogue, allowances: Allowances) -> Comparison:
    """Measure the offset of each feature that the catalogue has, and refuse any that is far and not accepted."""
    check_meanings(model.simulations.values(), model.features, halos.header, allowances.accept)
    names = [name for name in dict.fromkeys([*model.features, *CONTEXT[:2], *model.where]) if name in halos.columns]
    if not len(halos) or not names:
        return Comparison({}, 0)
    sample = _sample(halos, names, allowances)
    mass = sample["mass"][np.isfinite(sample["mass"])] if "mass" in sample else np.empty(0)
    if len(mass) and "mass" not in allowances.accept:
        _check_mass(model, float(mass.max()))
    cut = {name: bounds for name, bounds in model.where.items() if name in sample}
    chosen = selected(cut, sample.__getitem__, len(sample[names[0]]))
    rows = np.flatnonzero(chosen if chosen.any() else ~chosen)
    compared = {name: values[rows[:: 1 + len(rows) // _MOST_COMPARED]] for name, values in sample.items()}
    if "mass" not in model.description.domain.ranges:
        compared.pop("mass", None)
    relations = model.description.domain.relations if "mass" in compared or not model.knows_mass else {}
    found = {name: find_offset(name, relation, compared) for name, relation in relations.items() if name in compared}
    offsets = {name: offset for name, offset in found.items() if offset}
    if far := [name for name, offset in offsets.items() if offset.is_far and name not in allowances.accept]:
        raise _refusal(far, offsets)
    return Comparison(offsets, float(mass.min()) if len(mass) else 0)


def warn_of_offsets(offsets: Mapping[str, Offset]) -> None:
    """Of those that are small enough to pass, and large enough to matter."""
    notable = [
        f"{name} {o.dex:+.2f} dex" for name, o in offsets.items() if abs(o.dex) > max(_NOTICEABLE, o.tolerance / 5)
    ]
    if notable:
        logger.warning("At fixed mass these haloes differ from those trained on: %s.", ", ".join(notable))


def _sample(halos: Catalogue, names: list[str], allowances: Allowances) -> dict[str, np.ndarray]:
    """Stretches of rows from across the box, the same for any chunking."""
    count, size = min(max(len(halos) // (16 * _STRETCH), 1), _MOST_STRETCHES), halos.header.chunk_rows
    starts = [max((2 * k + 1) * len(halos) // (2 * count) - _STRETCH // 2, 0) for k in range(count)]
    parts = [
        (chunk, slice(max(start - chunk * size, 0), start + _STRETCH - chunk * size))
        for start in starts
        for chunk in range(start // size, (min(start + _STRETCH, len(halos)) - 1) // size + 1)
    ]
    return {name: np.concatenate([allowances.read(halos, c, name)[rows] for c, rows in parts]) for name in names}


def _check_mass(model: Model, heaviest: float) -> None:
    least, most = model.description.domain.ranges.get("mass", (None, None))
    if least and most and not least / 1000 < heaviest < max(_HEAVIEST_HALO, 10 * most):
        raise InputError(
            f"The haloes' mass reaches {heaviest:.3g} Msun, but the model was trained on {least:.3g} to {most:.3g}. "
            "Check the unit of mass, and ingest again or pass rescale; or pass accept=['mass']."
        )


def _refusal(far: list[str], offsets: Mapping[str, Offset]) -> InputError:
    faults = [f"{name} {offsets[name]}" for name in far]
    first = offsets[far[0]]
    cure = 10**-first.dex * (-1 if first.sign_flipped else 1)
    return InputError(
        f"The model was not trained for these haloes. At fixed mass, {'; '.join(faults)}. Check the units of "
        f"{listed(far)} and mass, then pass rescale={{'{far[0]}': {cure:.3g}}} or whatever is right, or "
        f"accept=[{listed(map(repr, far))}]."
    )
