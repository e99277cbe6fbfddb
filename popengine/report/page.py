"""A run's report: one HTML file that needs nothing else."""

import base64
import math
import platform
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import yaml

from popengine.catalogue.reading import Catalogue
from popengine.environment.prescription import APPROXIMATE
from popengine.files import replacing
from popengine.models.model import Model
from popengine.report.summary import catalogue_summary, model_facts
from popengine.version import __version__

_MARK = b'<meta name="generator" content="popengine">'
_LIBRARIES = ("numpy", "numba", "dask", "zarr", "scikit-learn", "scipy", "astropy")


class ModelSection(NamedTuple):
    model: Model
    galaxies: Catalogue
    figures: Sequence[Path]
    trained_on_this_box: bool


def write_page(
    path: Path,
    *,
    halos: Catalogue,
    figures: Mapping[str, Path],
    models: Mapping[str, ModelSection],
    notes: Sequence[str],
    settings: dict[str, Any],
    seconds: Mapping[str, float],
) -> None:
    render(
        path,
        "page.html",
        [halos, *(own.galaxies for own in models.values())],
        settings,
        halos=catalogue_summary(halos),
        figures=figures,
        models=models,
        facts={name: model_facts(own.model) for name, own in models.items()},
        notes=notes,
        seconds=seconds,
    )


def render(path: Path, template: str, catalogues: Sequence[Catalogue], settings: dict[str, Any], **values: Any) -> None:
    """Write a page that extends frame.html, which needs `notes` and `seconds` among the values."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("popengine.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["embedded"] = lambda png: "data:image/png;base64," + base64.b64encode(png.read_bytes()).decode()
    environment.filters["score"] = lambda value: "-" if value is None or math.isnan(value) else f"{value:.3f}"
    text = environment.get_template(template).render(
        title=path.parent.name,
        synthetic=any(made.provenance.synthetic for made in catalogues),
        approximate=APPROXIMATE * any(made.provenance.reionization for made in catalogues),
        settings=yaml.safe_dump(settings, sort_keys=False, default_flow_style=None, allow_unicode=True, width=110),
        versions={"popengine": __version__, "Python": platform.python_version()}
        | {name: version(name) for name in _LIBRARIES},
        **values,
    )
    with replacing(path, is_our_page) as temporary:
        temporary.write_text(text, "utf-8")


def is_our_page(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _MARK in file.read(1024)
