"""A network that gives a halo's baryon fraction from its tides and the state of its gas (Sullivan et al. 2018)."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from popengine.columns import Column
from popengine.errors import InputError, listed
from popengine.models.arrays import Arrays, checked_array
from popengine.models.description import Description
from popengine.models.network import Network
from popengine.models.variables import Variable
from popengine.simulation import Simulation

INPUTS = ("tidal_force", "ionised_fraction", "temperature_ratio", "virial_ratio")
TARGET = "baryon_fraction"
MAX_UNITS = 1024  # in a layer

PAPER_INPUTS = [Variable(name=name, floor=1) for name in INPUTS]  # plain logarithms; nothing reaches the floor
PAPER_TARGET = Variable(name=TARGET, mean=0.375, scale=0.375)  # the range of tanh is then 0 to 0.75

_MAKERS = {"tidal_force": "`tidal_forces`"} | dict.fromkeys(INPUTS[1:], "`reionize`")


class BaryonNetwork(Network):
    """Its array `cosmic_mean` is the Omega_b / Omega_m that its predictions are for."""

    kind = "baryons"
    needs_resolved_halos = False

    @classmethod
    def of(cls, description: Description, layers: list[np.ndarray], mean: float) -> Self:
        arrays = {f"layer_{number}": np.ascontiguousarray(layer, np.float32) for number, layer in enumerate(layers)}
        return cls(description, arrays | {"cosmic_mean": np.array([mean], np.float64)})

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> Self:
        description = Description.checked(plain.get("description"), name="The catalogue's network")
        try:
            network = cls.of(description, plain["layers"], plain["cosmic_mean"])
            network.check()
        except (ValueError, TypeError, KeyError) as error:
            raise InputError(f"The catalogue's network is damaged: {error}. Populate the haloes again.") from None
        return network

    def plain(self) -> dict[str, Any]:
        """All that decides its predictions, as JSON data."""
        return {
            "description": self.description.model_dump(mode="json", include={"features", "targets", "activations"}),
            "layers": [layer.tolist() for layer in self.layers],
            "cosmic_mean": self.cosmic_mean,
        }

    @property
    def cosmic_mean(self) -> float:
        return float(self.arrays["cosmic_mean"][0])

    def suited_to(self, simulation: Simulation, *, required: bool = True) -> Self:
        if not required and not (simulation.cosmology.omega_b and simulation.cosmology.omega_m):
            return self
        mean, (target,) = cosmic_mean(simulation), self.description.targets
        ratio = mean / self.cosmic_mean
        scaled = target.replace(mean=target.mean * ratio, scale=target.scale * ratio)
        return self.extended({"cosmic_mean": np.array([mean])}, targets=[scaled])

    def check_columns(self, columns: Mapping[str, Column], *, holder: Any) -> None:
        if lacking := [name for name in INPUTS if name not in columns]:
            makers = " and ".join(dict.fromkeys(_MAKERS[name] for name in lacking))
            raise InputError(
                f"The network needs {listed(lacking)}, which {holder} lacks. Name the source's own in `columns`, or "
                f"add them with {makers}."
            )
        super().check_columns(columns, holder=holder)

    def apply(self, table: Arrays, mode: str, seed: int, wanted: np.ndarray | None = None) -> dict[str, np.ndarray]:
        # Finders write zero for what they could not measure.
        known = np.logical_and.reduce([table[name] > 0 for name in INPUTS])
        results = super().apply(table, mode, seed, known if wanted is None else known & wanted)
        results[TARGET].clip(0, 1, out=results[TARGET])
        return results

    def _check_own_arrays(self) -> None:
        super()._check_own_arrays()
        if (tuple(self.features), self.targets) != (INPUTS, [TARGET]):
            raise ValueError("its inputs and output are not those of a network of baryon fractions")
        if not 0 < checked_array(self.arrays, "cosmic_mean", (np.float64,), (1,))[0] <= 1:
            raise ValueError("its cosmic mean is not a fraction")


def cosmic_mean(simulation: Simulation) -> float:
    """Omega_b / Omega_m."""
    omega_b, omega_m = simulation.cosmology.omega_b, simulation.cosmology.omega_m
    if not omega_b or not omega_m:
        lacking = [name for name, value in [("omega_b", omega_b), ("omega_m", omega_m)] if not value]
        raise InputError(
            f"Baryon fractions are relative to omega_b / omega_m, but the haloes' cosmology lacks {listed(lacking)}. "
            'Ingest them with, for example, cosmology={"omega_b": 0.048, "omega_m": 0.307}. For a dark-matter-only '
            "run, omega_b is that of its initial power spectrum."
        )
    if omega_b >= omega_m:
        raise InputError(f"omega_b is {omega_b:g}, but must be below omega_m, {omega_m:g}, which includes it.")
    return omega_b / omega_m
