"""The figures and the page of a series of snapshots."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from astropy.table import QTable

from popengine.catalogue.reading import Catalogue
from popengine.config.run import Config
from popengine.pipeline.ledger import Ledger
from popengine.pipeline.results import Results
from popengine.pipeline.series_planning import CUT, FIGURES, MODEL, PREDICTED, REDRAWN, TRUE, TRUE_CUT, SeriesPlan
from popengine.report import reionization as drawing
from popengine.report.page import render
from popengine.report.style import remove_figure, save_figure
from popengine.report.summary import catalogue_summary, model_facts

_LABELS = {
    TRUE: "the catalogue's own",
    PREDICTED: "network",
    TRUE_CUT: "the catalogue's own, cut at the tidal peak",
    CUT: "network, cut at the tidal peak",
    REDRAWN: "network, tides redrawn below the peak",
}
_MOST_COLUMNS, _MOST_PANELS = 3, 9


def report_series(
    plan: SeriesPlan, config: Config, results: Results, latest: Mapping[str, Catalogue], ledger: Ledger
) -> None:
    """`latest` has the last snapshot's catalogue for each case that has one of its own."""
    model, settings = results.models[MODEL], config.model_dump(mode="json", exclude_unset=True, fallback=str)
    histories = {_LABELS[case]: table for case, table in results.tables["characteristic_masses"].items()}
    with results.timing("figures"):
        made = [catalogue.fingerprint for catalogue in [*results.galaxies.values(), *latest.values()]]
        recipe = [made, settings, plan.references, model.description.plain()]
        drawn = ledger.once(plan.layout.figure("series"), recipe, lambda: _draw(plan, results, histories, latest))
    train = plan.settings.model.train
    render(
        plan.layout.report,
        "series.html",
        list(results.galaxies.values()),
        settings,
        figures={png.stem: png for png in drawn[::2]},
        histories=histories,
        snapshots={name: _summary(made) for name, made in results.galaxies.items()},
        facts={label: text for label, text in model_facts(model).items() if text},
        rms=model.description.training.rms,
        notes=["The network was trained on these same snapshots, so agreement with them is no test of it."]
        * bool(train and not train.tables),
        seconds=results.seconds,
    )


def _draw(
    plan: SeriesPlan, results: Results, histories: Mapping[str, QTable], latest: Mapping[str, Catalogue]
) -> list[Path]:
    tables, model, last = results.tables, results.models[MODEL], plan.snapshots[-1].name
    rows = [[_LABELS[case] for case in cases] for cases in ((TRUE, PREDICTED), (TRUE_CUT, CUT, REDRAWN))]
    columns = {
        f"z = {name[1:]}": (results.galaxies[name], tables[PREDICTED][name]) for name in _some(plan, _MOST_COLUMNS)
    }
    distributions = [tables["tidal_distribution"][name] for name in _some(plan, _MOST_PANELS)]
    figures = {
        "characteristic_mass": drawing.history_figure(histories, rows, plan.references),
        "baryon_fractions": drawing.baryon_figure("Predicted baryon fractions of distinct haloes", columns),
        "tidal_distribution": drawing.tidal_figure(distributions),
    }
    if len(latest) > 1:
        columns = {_LABELS[case]: (catalogue, tables[case][last]) for case, catalogue in latest.items()}
        figures["comparison"] = drawing.baryon_figure(f"Baryon fractions at z = {last[1:]}", columns)
    if model.description.training.histories:
        figures["training"] = drawing.training_figure(model)
    for name in set(FIGURES) - figures.keys():
        remove_figure(plan.layout.figure(name))
    return [
        file for name in FIGURES if name in figures for file in save_figure(figures[name], plan.layout.figure(name))
    ]


def _summary(baryons: Catalogue) -> dict[str, str]:
    prescription = {
        f"prescription, {key}": str(value) for key, value in (baryons.provenance.reionization or {}).items()
    }
    return catalogue_summary(baryons) | prescription


def _some(plan: SeriesPlan, most: int) -> list[str]:
    """Snapshots from the first to the last, evenly."""
    chosen = np.unique(np.linspace(0, len(plan.snapshots) - 1, most).round().astype(int))
    return [plan.snapshots[number].name for number in chosen]
