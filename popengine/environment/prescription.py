"""An approximate state of a halo's gas, from its virial temperature and whether its surroundings are reionized."""

from itertools import product

import numpy as np
from pydantic import Field

from popengine.simulation import Record

APPROXIMATE = "the state of the gas comes from a simple prescription"

# The curves follow medians of the 4,821 haloes that Sullivan et al. publish with their network, against T / T_vir.
_EXPOSURE = (1.5, 4.7, 10.0), (0.0, 0.26, 1.0)  # the share of the shielded gas that is ionised after all
_VIRIAL_RATIO = (2.5, 5.0, 18.0), (0.91, 0.86, 0.68)
_ATOMIC_COOLING = 1e4  # K: a halo above this forms stars, which ionise some of its gas from within
_RESIDUAL = 1e-3  # the ionised fraction of gas that no source has reached

# What each parameter is varied over: the last two span the 16th to 84th percentile of those haloes.
_TEMPERATURE_FACTORS, _SHIELDED_FACTORS, _VIRIAL_FACTORS = (2 / 3, 4 / 3), (0.65, 1.6), (0.87, 1.15)


class Prescription(Record):
    temperature: float = Field(default=1.5e4, ge=1e3, le=1e5)  # of photoheated gas, in K
    shielded_fraction: float = Field(default=0.35, gt=0, le=1)  # the ionised fraction of a massive halo
    virial_factor: float | None = Field(default=None, gt=0)  # on the typical T/|U|; None where haloes have their own

    def state(self, virial_temperature: np.ndarray, reionized: np.ndarray) -> dict[str, np.ndarray]:
        """Shocks keep the gas at the virial temperature at least, and the deeper the well, the more is shielded."""
        ratio = np.maximum(reionized * self.temperature / virial_temperature.astype(np.float64), 1)
        log_ratio = np.log(ratio)
        exposed = np.interp(log_ratio, np.log(_EXPOSURE[0]), _EXPOSURE[1])
        ionised = self.shielded_fraction + (1 - self.shielded_fraction) * exposed
        ionised[~reionized & (virial_temperature < _ATOMIC_COOLING)] = _RESIDUAL
        state = {"ionised_fraction": ionised, "temperature_ratio": ratio}
        if self.virial_factor:
            typical = np.interp(log_ratio, np.log(_VIRIAL_RATIO[0]), _VIRIAL_RATIO[1])
            state["virial_ratio"] = self.virial_factor * typical
        return state

    def variants(self) -> list["Prescription"]:
        """Every combination of a low and a high value of each parameter."""
        virial = [self.virial_factor * factor for factor in _VIRIAL_FACTORS] if self.virial_factor else [None]
        return [
            self.replace(
                temperature=self.temperature * hotter,
                shielded_fraction=min(self.shielded_fraction * barer, 1),
                virial_factor=factor,
            )
            for hotter, barer, factor in product(_TEMPERATURE_FACTORS, _SHIELDED_FACTORS, virial)
        ]
