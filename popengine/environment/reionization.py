"""The prescription for the state of the gas, applied to each halo of a catalogue."""

import logging
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from popengine.catalogue.header import StoredColumn
from popengine.catalogue.reading import Catalogue, CatalogueLike, as_catalogue
from popengine.catalogue.staging import Output
from popengine.columns import Column
from popengine.environment.prescription import APPROXIMATE, Prescription
from popengine.environment.redshift_grid import RedshiftGrid, is_reionized
from popengine.environment.virial import DERIVED_RADIUS, VirialRadii, known_redshift, virial_temperature
from popengine.errors import require_columns
from popengine.execution.chunks import Made, derive
from popengine.files import PathLike, absolute
from popengine.simulation import Simulation
from popengine.units import to_stored

logger = logging.getLogger(__name__)

_ALGORITHM = 1
_DEFAULT = Prescription()
_ASSUMED = "assumed: the median of Sullivan et al.'s haloes at the same T / T_vir"


def reionize(
    halos: CatalogueLike,
    path: PathLike,
    *,
    redshift: Any,
    dataset: str | None = None,
    temperature: Any = _DEFAULT.temperature,
    shielded_fraction: float = _DEFAULT.shielded_fraction,
    overwrite: bool = False,
) -> Catalogue:
    """Add an APPROXIMATE `ionised_fraction` and `temperature_ratio`, from when each halo's surroundings are reionized.

    Parameters
    ----------
    halos
        A catalogue with `mass` and a redshift, or its path. Without `virial_radius` it needs h and omega_m. Without
        `virial_ratio` it is given a typical one, and `provenance.reionization` says so.
    path
        Where to store the new columns, which include `virial_temperature` and `reionization_redshift`.
    redshift
        That of reionization: a number, or a cubic grid that spans the box, indexed [x, y, z], as an array or as a
        .npy or HDF5 file. A cell that is never reionized holds -1.
    dataset
        The grid's name in an HDF5 file. By default 21cmFAST's, or the only one of three dimensions.
    temperature
        Of photoheated gas. A bare number is in K.
    shielded_fraction
        The ionised fraction of a halo that is massive enough to shield itself.
    overwrite
        Whether to replace a catalogue at `path` that was made another way.
    """
    halos, grid = as_catalogue(halos), RedshiftGrid.checked(redshift, dataset)
    # An earlier prescription's virial ratios are no more the haloes' own than its other columns are.
    was_assumed = "virial_ratio" in (halos.provenance.reionization or {})
    own = [name for name in halos.columns if not (was_assumed and name == "virial_ratio")]
    gas = GasState.checked(halos.header, own, temperature, shielded_fraction, holder=halos.path)
    settings = {"grid": grid.identity, "parameters": gas.prescription.plain()}
    recipe = {"stage": "reionize", "algorithm": _ALGORITHM, "halos": halos.fingerprint, **settings}
    output = Output(absolute(path), recipe, overwrite)
    share = cache(lambda: grid.share_reionized(gas.redshift))

    def prepare() -> _Heater:
        share()
        logger.info("Results will be approximate: %s.", APPROXIMATE)
        if gas.prescription.virial_factor:
            logger.warning("The haloes have no virial_ratio, so it is %s.", _ASSUMED)
        return _Heater(halos, gas, grid.kept_in(output.scratch / "grid.npy"))

    def describe(_: Any) -> dict[str, Any]:
        record = {"redshift": str(grid), "reionized_volume": share(), "parameters": settings["parameters"]}
        record |= {"virial_radius": DERIVED_RADIUS} if gas.radii.density else {}
        record |= {"virial_ratio": _ASSUMED} if gas.prescription.virial_factor else {}
        return {"provenance": halos.provenance.replace(reionization=record)}

    return derive(halos, output, gas.columns, prepare, describe=describe)


@dataclass(frozen=True)
class GasState:
    """The prescription, as it applies to one snapshot."""

    prescription: Prescription
    radii: VirialRadii
    redshift: float

    @classmethod
    def checked(
        cls, simulation: Simulation, columns: Collection[str], temperature: Any, shielded_fraction: Any, *, holder: Any
    ) -> "GasState":
        require_columns(["mass"], columns, needed_by="The prescription", holder=holder)
        parameters = {
            "temperature": to_stored(temperature, Column("K"), simulation, name="temperature"),
            "shielded_fraction": shielded_fraction,
            "virial_factor": None if "virial_ratio" in columns else 1,
        }
        redshift = known_redshift(simulation, needed_by="The prescription")
        return cls(Prescription.checked(parameters, name="prescription"), VirialRadii.of(simulation, columns), redshift)

    @property
    def columns(self) -> dict[str, StoredColumn]:
        names = ["ionised_fraction", "temperature_ratio", *["virial_ratio"] * bool(self.prescription.virial_factor)]
        plain = dict.fromkeys([*names, "reionization_redshift"], StoredColumn(dtype="float32"))
        return plain | {"virial_temperature": StoredColumn(dtype="float32", unit="K")}


@dataclass(frozen=True)
class _Heater:
    halos: Catalogue
    gas: GasState
    grid: RedshiftGrid

    def __call__(self, chunks: range) -> Iterator[Made]:
        for chunk in chunks:
            read, when = self.halos.reader(chunk), self.grid.at(self.halos.read_points(chunk))
            virial = virial_temperature(read("mass"), self.gas.radii(read)).astype(np.float32)
            state = self.gas.prescription.state(virial, is_reionized(when, self.gas.redshift))
            yield Made(state | {"virial_temperature": virial, "reionization_redshift": when})
