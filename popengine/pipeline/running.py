"""A whole run: haloes, densities, models, galaxies, statistics, figures."""

import logging
from collections.abc import Mapping
from functools import partial
from typing import Any

from popengine.config.run import Config, load_config
from popengine.config.sections import TRUTH, validated
from popengine.environment.density import densities
from popengine.errors import listed, under
from popengine.files import PathLike
from popengine.models.compatibility import compare
from popengine.pipeline.ledger import Ledger
from popengine.pipeline.planning import Plan
from popengine.pipeline.results import Results
from popengine.pipeline.series_running import execute_series
from popengine.pipeline.sizing import Sizing, active_workers
from popengine.population import populate
from popengine.report.page import ModelSection, write_page
from popengine.report.slice import slice_figure
from popengine.report.summary import counts_in_words
from popengine.report.tables import offsets_table, write_table

logger = logging.getLogger(__name__)


def run(config: PathLike | Mapping[str, Any]) -> Results:
    """Do all that a config describes, on the active Dask scheduler.

    What an earlier run made in the same way is reused, what it left unfinished is finished, and what is stale is
    replaced. A run that cannot fit its disk or its workers is refused.

    Parameters
    ----------
    config
        A YAML file, or its contents as a mapping, whose paths are then relative to the working directory.
    """
    return execute(Plan(validated(Config, dict(config)) if isinstance(config, Mapping) else load_config(config)))


def execute(plan: Plan) -> Results:
    sizing = Sizing.of(plan, active_workers())
    sizing.check()
    sizing.warn_if_tight()
    # The first file of each stands for its fellows: thousands of workers must not each ask after thousands of files.
    sources = [file for given in plan.inputs for file in given.source.reader.files[:1]]
    with Ledger.claiming(plan.layout.root, sources) as ledger:
        return execute_series(plan.series, plan.config, ledger) if plan.series else _execute(plan, ledger)


def _execute(plan: Plan, ledger: Ledger) -> Results:
    layout, results = plan.layout, Results(plan.layout.root)
    with results.timing("halos"):
        results.halos = plan.halos.as_catalogue(layout.halos)
    # A model that will refuse the haloes should do so before their densities are spent.
    _obtain_models(plan, results, ledger, [name for name, planned in plan.models.items() if all(planned.tables)])
    if settings := plan.config.densities:
        with results.timing("densities"):
            tracers = plan.tracers.as_catalogue(layout.tracers) if plan.tracers else None
            results.halos = densities(
                results.halos, layout.densities, radii=settings.radii, tracers=tracers, overwrite=True
            )
    _obtain_models(plan, results, ledger, [name for name in plan.models if name not in results.models])
    for name, planned in plan.models.items():
        with results.timing(f"populate {name}"), under(f"models.{name}"):
            options = planned.settings.model_dump(exclude={"load", "train"})
            galaxies = populate(results.halos, results.models[name], layout.galaxies(name), overwrite=True, **options)
        results.galaxies[name] = galaxies
        write_table(offsets_table(galaxies), layout.table(name, "offsets"))
        logger.info("%s: %s", name, counts_in_words(galaxies))

    _measure(plan, results, ledger)
    _report(plan, results, ledger)
    return results


def _obtain_models(plan: Plan, results: Results, ledger: Ledger, names: list[str]) -> None:
    for name in names:
        with results.timing(f"model {name}"), under(f"models.{name}"):
            results.models[name] = plan.models[name].obtain(results.halos, ledger)
            compare(results.models[name], results.halos, plan.models[name].allowances)


def _measure(plan: Plan, results: Results, ledger: Ledger) -> None:
    catalogues = results.galaxies | {TRUTH: plan.truth.as_catalogue(plan.layout.truth) if plan.truth else results.halos}
    numbers = {name: number for number, name in enumerate(plan.models)}
    for statistic, measurement in plan.measurements.items():
        tables, recipes = results.tables.setdefault(statistic, {}), []
        with results.timing(statistic):
            for name in measurement.subjects:
                about = {
                    "model": name,
                    "model_number": numbers.get(name),
                    "trained_on_this_box": plan.trains_on_halos(name),
                }
                recipes.append([catalogues[name].fingerprint, measurement.recipe, about])
                measure = partial(measurement.of, catalogues[name], about)
                tables[name] = ledger.table(plan.layout.table(name, statistic), recipes[-1], measure)
        with results.timing("figures", quietly=True):
            draw = partial(measurement.draw, tables, measurement.observations)
            ledger.figure(plan.layout.figure(statistic), [recipes, measurement.observations], draw)


def _report(plan: Plan, results: Results, ledger: Ledger) -> None:
    layout, (name, pictured) = plan.layout, next(iter(results.galaxies.items()), ("the haloes", results.halos))
    with results.timing("figures"):
        ledger.figure(layout.figure("slice"), [pictured.fingerprint, name], partial(slice_figure, pictured, name))
    write_page(
        layout.report,
        halos=results.halos,
        figures={name: layout.figure(name) for name in ["slice", *plan.measurements]},
        models={
            name: ModelSection(
                results.models[name], results.galaxies[name], planned.figures, plan.trains_on_halos(name)
            )
            for name, planned in plan.models.items()
        },
        notes=[
            f"Model {name} is left out of {listed(missing)}, since it does not predict all that is needed."
            for name in plan.models
            if (missing := [statistic for statistic, own in plan.measurements.items() if name not in own.subjects])
        ],
        settings=plan.config.model_dump(mode="json", exclude_unset=True, fallback=str),
        seconds=results.seconds,
    )
