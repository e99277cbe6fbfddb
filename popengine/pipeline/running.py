"""A whole run: haloes, densities, models, galaxies, statistics, figures."""

import logging
from collections.abc import Mapping
from typing import Any

from popengine.config.run import Config, load_config
from popengine.config.sections import TRUTH, validated
from popengine.environment.density import densities
from popengine.errors import listed, under
from popengine.files import PathLike
from popengine.models.compatibility import compare
from popengine.pipeline.planning import Plan
from popengine.pipeline.results import Results
from popengine.pipeline.series_running import execute_series
from popengine.population import populate
from popengine.report.page import ModelSection, write_page
from popengine.report.slice import slice_figure
from popengine.report.style import save_figure
from popengine.report.summary import counts_in_words
from popengine.report.tables import offsets_table, write_table

logger = logging.getLogger(__name__)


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
    if plan.series:
        return execute_series(plan.series, plan.config)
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

    _measure(plan, results)
    _report(plan, results)
    return results


def _obtain_models(plan: Plan, results: Results, names: list[str]) -> None:
    for name in names:
        with results.timing(f"model {name}"), under(f"models.{name}"):
            results.models[name] = plan.models[name].obtain(results.halos)
            compare(results.models[name], results.halos, plan.models[name].allowances)


def _measure(plan: Plan, results: Results) -> None:
    layout, numbers = plan.layout, {name: number for number, name in enumerate(plan.models)}
    catalogues = results.galaxies | {TRUTH: plan.truth.as_catalogue(layout.truth) if plan.truth else results.halos}
    for statistic, measurement in plan.measurements.items():
        tables = results.tables[statistic] = {}
        with results.timing(statistic):
            for name in measurement.subjects:
                tables[name] = measurement.function(catalogues[name], **measurement.options)
                about = {
                    "model": name,
                    "model_number": numbers.get(name),
                    "trained_on_this_box": plan.trains_on_halos(name),
                }
                tables[name].meta |= about
                write_table(tables[name], layout.table(name, statistic))


def _report(plan: Plan, results: Results) -> None:
    layout = plan.layout
    with results.timing("figures"):
        name, pictured = next(iter(results.galaxies.items()), ("the haloes", results.halos))
        save_figure(slice_figure(pictured, name), layout.figure("slice"))
        for statistic, measurement in plan.measurements.items():
            save_figure(measurement.draw(results.tables[statistic], measurement.observations), layout.figure(statistic))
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
