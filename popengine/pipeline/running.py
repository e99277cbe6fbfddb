"""A whole run: haloes, densities, models, galaxies, statistics, figures."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from astropy.table import QTable

from popengine.catalogue.reading import Catalogue
from popengine.config import TRUTH, Config, Statistics, load_config, validated
from popengine.environment.density import densities
from popengine.files import PathLike
from popengine.models.compatibility import compare
from popengine.models.model import Model
from popengine.pipeline.planning import Plan, under
from popengine.population import populate
from popengine.report.figures import mass_function_figure, wp_figure
from popengine.report.style import save_figure
from popengine.report.summary import counts_in_words
from popengine.report.tables import offsets_table, stack_samples, write_table
from popengine.statistics.abundance import mass_function
from popengine.statistics.clustering import wp

logger = logging.getLogger(__name__)

_FIGURES = {"mass_function": mass_function_figure, "wp": wp_figure}


@dataclass
class Results:
    """What a run made. All of it is in its folder too."""

    output: Path
    halos: Catalogue = field(init=False)
    models: dict[str, Model] = field(default_factory=dict)
    galaxies: dict[str, Catalogue] = field(default_factory=dict)
    tables: dict[str, dict[str, QTable]] = field(default_factory=dict)  # by statistic, then by model
    seconds: dict[str, float] = field(default_factory=dict)

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[stage] = time.perf_counter() - start
        logger.info("%s: %.1f s", stage, self.seconds[stage])


def run(config: PathLike | Mapping[str, Any]) -> Results:
    """Do all that a config describes, on the active Dask scheduler.

    Catalogues and models that an earlier run made in the same way are reused, and stale ones are replaced.

    Parameters
    ----------
    config
        A YAML file, or its contents as a mapping, whose paths are then relative to the working directory.
    """
    return execute(Plan(validated(Config, dict(config)) if isinstance(config, Mapping) else load_config(config)))


def execute(plan: Plan) -> Results:
    layout, results = plan.layout, Results(plan.layout.root)
    with results.timing("halos"):
        results.halos = plan.halos.as_catalogue(layout.halos)
    # A model that will refuse the haloes should do so before their densities are spent.
    _obtain_models(plan, results, [name for name, planned in plan.models.items() if all(planned.tables)])
    if settings := plan.config.densities:
        with results.timing("densities"):
            tracers = plan.tracers.as_catalogue(layout.tracers) if plan.tracers else None
            results.halos = densities(
                results.halos, layout.densities, radii=settings.radii, tracers=tracers, overwrite=True
            )
    _obtain_models(plan, results, [name for name in plan.models if name not in results.models])
    for name, planned in plan.models.items():
        with results.timing(f"populate {name}"), under(f"models.{name}"):
            options = planned.settings.model_dump(exclude={"load", "train"})
            galaxies = populate(results.halos, results.models[name], layout.galaxies(name), overwrite=True, **options)
        results.galaxies[name] = galaxies
        write_table(offsets_table(galaxies), layout.table(name, "offsets"))
        logger.info("%s: %s", name, counts_in_words(galaxies))

    measured = results.galaxies | ({TRUTH: results.halos} if plan.measures_truth else {})
    for statistic in plan.statistics:
        tables = results.tables[statistic] = {}
        with results.timing(statistic):
            for name, galaxies in measured.items():
                tables[name] = _measure(statistic, plan.config.statistics, galaxies)
                tables[name].meta |= {"model": name, "trained_on_this_box": plan.trains_on_halos(name)}
                write_table(tables[name], layout.table(name, statistic))
        save_figure(_FIGURES[statistic](tables), layout.figure(statistic))
    return results


def _obtain_models(plan: Plan, results: Results, names: list[str]) -> None:
    for name in names:
        with results.timing(f"model {name}"), under(f"models.{name}"):
            results.models[name] = plan.models[name].obtain(results.halos)
            compare(results.models[name], results.halos, plan.models[name].allowances)


def _measure(statistic: str, settings: Statistics, galaxies: Catalogue) -> QTable:
    if statistic == "mass_function":
        return mass_function(galaxies, **dict(settings.mass_function))
    options = settings.wp.model_dump(exclude={"samples", "where"})
    return stack_samples({name: wp(galaxies, where=where, **options) for name, where in settings.wp.selections.items()})
