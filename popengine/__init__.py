"""Fill dark-matter-only simulations with galaxies, and measure them, at any size.

The names in `__all__` are the public ones. Each loads on first use, since the stack takes seconds to import.
"""

import importlib
from typing import TYPE_CHECKING, Any

from popengine.version import __version__ as __version__

if TYPE_CHECKING:
    from popengine.catalogue.reading import Catalogue, open_catalogue
    from popengine.environment.boundary import contamination
    from popengine.environment.density import densities
    from popengine.environment.low_tides import redraw_tides
    from popengine.environment.reionization import reionize
    from popengine.environment.tides import tidal_forces
    from popengine.errors import InputError
    from popengine.execution.verification import verify
    from popengine.matching.twins import match
    from popengine.models.file import load_model
    from popengine.models.model import Model
    from popengine.pipeline.running import run
    from popengine.population import populate
    from popengine.report.evaluation import save_evaluation
    from popengine.selection import PAPER_CUT
    from popengine.statistics.abundance import fraction, mass_function
    from popengine.statistics.characteristic import characteristic_mass
    from popengine.statistics.clustering import multipoles, wp, xi
    from popengine.statistics.mass_history import characteristic_masses
    from popengine.statistics.matches import matched_fraction
    from popengine.statistics.percentiles import relation
    from popengine.statistics.scaling import scaling_relation
    from popengine.statistics.tides import tidal_distribution
    from popengine.synthetic.box import synthetic_box
    from popengine.synthetic.early import synthetic_early_box
    from popengine.synthetic.pair import synthetic_pair
    from popengine.synthetic.training import synthetic_training_table
    from popengine.training.baryons import train_baryons
    from popengine.training.fitting import train
    from popengine.transfer.exporting import export
    from popengine.transfer.ingestion import ingest

_HOMES = {
    "Catalogue": "catalogue.reading",
    "InputError": "errors",
    "Model": "models.model",
    "PAPER_CUT": "selection",
    "characteristic_mass": "statistics.characteristic",
    "characteristic_masses": "statistics.mass_history",
    "contamination": "environment.boundary",
    "densities": "environment.density",
    "export": "transfer.exporting",
    "fraction": "statistics.abundance",
    "ingest": "transfer.ingestion",
    "load_model": "models.file",
    "mass_function": "statistics.abundance",
    "match": "matching.twins",
    "matched_fraction": "statistics.matches",
    "multipoles": "statistics.clustering",
    "open_catalogue": "catalogue.reading",
    "populate": "population",
    "redraw_tides": "environment.low_tides",
    "reionize": "environment.reionization",
    "relation": "statistics.percentiles",
    "run": "pipeline.running",
    "save_evaluation": "report.evaluation",
    "scaling_relation": "statistics.scaling",
    "synthetic_box": "synthetic.box",
    "synthetic_early_box": "synthetic.early",
    "synthetic_pair": "synthetic.pair",
    "synthetic_training_table": "synthetic.training",
    "tidal_distribution": "statistics.tides",
    "tidal_forces": "environment.tides",
    "train": "training.fitting",
    "train_baryons": "training.baryons",
    "verify": "execution.verification",
    "wp": "statistics.clustering",
    "xi": "statistics.clustering",
}

__all__ = [
    "PAPER_CUT",
    "Catalogue",
    "InputError",
    "Model",
    "characteristic_mass",
    "characteristic_masses",
    "contamination",
    "densities",
    "export",
    "fraction",
    "ingest",
    "load_model",
    "mass_function",
    "match",
    "matched_fraction",
    "multipoles",
    "open_catalogue",
    "populate",
    "redraw_tides",
    "reionize",
    "relation",
    "run",
    "save_evaluation",
    "scaling_relation",
    "synthetic_box",
    "synthetic_early_box",
    "synthetic_pair",
    "synthetic_training_table",
    "tidal_distribution",
    "tidal_forces",
    "train",
    "train_baryons",
    "verify",
    "wp",
    "xi",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'popengine' has no attribute {name!r}")
    return getattr(importlib.import_module(f"popengine.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
