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
    from popengine.errors import InputError
    from popengine.matching.twins import match
    from popengine.models.file import load_model
    from popengine.models.model import Model
    from popengine.pipeline.running import run
    from popengine.population import populate
    from popengine.report.evaluation import save_evaluation
    from popengine.selection import PAPER_CUT
    from popengine.statistics.abundance import mass_function
    from popengine.statistics.clustering import wp
    from popengine.statistics.matches import matched_fraction
    from popengine.synthetic.box import synthetic_box
    from popengine.synthetic.pair import synthetic_pair
    from popengine.synthetic.training import synthetic_training_table
    from popengine.training.fitting import train
    from popengine.transfer.ingestion import ingest

_HOMES = {
    "Catalogue": "catalogue.reading",
    "InputError": "errors",
    "Model": "models.model",
    "PAPER_CUT": "selection",
    "contamination": "environment.boundary",
    "densities": "environment.density",
    "ingest": "transfer.ingestion",
    "load_model": "models.file",
    "mass_function": "statistics.abundance",
    "match": "matching.twins",
    "matched_fraction": "statistics.matches",
    "open_catalogue": "catalogue.reading",
    "populate": "population",
    "run": "pipeline.running",
    "save_evaluation": "report.evaluation",
    "synthetic_box": "synthetic.box",
    "synthetic_pair": "synthetic.pair",
    "synthetic_training_table": "synthetic.training",
    "train": "training.fitting",
    "wp": "statistics.clustering",
}

__all__ = [
    "PAPER_CUT",
    "Catalogue",
    "InputError",
    "Model",
    "contamination",
    "densities",
    "ingest",
    "load_model",
    "mass_function",
    "match",
    "matched_fraction",
    "open_catalogue",
    "populate",
    "run",
    "save_evaluation",
    "synthetic_box",
    "synthetic_pair",
    "synthetic_training_table",
    "train",
    "wp",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'popengine' has no attribute {name!r}")
    return getattr(importlib.import_module(f"popengine.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
