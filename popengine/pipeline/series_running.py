"""A series of snapshots, from haloes to baryon fractions, characteristic masses and the report."""

import logging
from functools import partial
from typing import Any

from astropy.table import QTable

from popengine.catalogue.reading import Catalogue
from popengine.config.run import Config
from popengine.environment.low_tides import redraw_tides
from popengine.errors import under
from popengine.models.baryons import TARGET
from popengine.models.model import Model
from popengine.pipeline.inputs import Input
from popengine.pipeline.ledger import Ledger
from popengine.pipeline.models import trained_once
from popengine.pipeline.results import Results
from popengine.pipeline.series_planning import CUT, MODEL, PREDICTED, REDRAWN, TRUE, TRUE_CUT, SeriesPlan
from popengine.pipeline.series_report import report_series
from popengine.pipeline.snapshots import PlannedSnapshot
from popengine.population import populate
from popengine.readers.opening import open_source
from popengine.report.tables import write_table
from popengine.selection import as_ranges, intersection
from popengine.statistics.characteristic import characteristic_mass
from popengine.statistics.mass_history import history
from popengine.statistics.tides import tidal_distribution
from popengine.training import baryons as training
from popengine.training.sample import Table

logger = logging.getLogger(__name__)


def execute_series(plan: SeriesPlan, config: Config, ledger: Ledger) -> Results:
    layout, results = plan.layout, Results(plan.layout.root)
    halos: dict[str, Catalogue] = {}
    for snapshot in plan.snapshots:
        with results.timing(f"halos {snapshot.name}"), under(snapshot.name):
            results.halos = halos[snapshot.name] = snapshot.with_tides(partial(layout.snapshot, snapshot.name))
    with results.timing("model"), under("reionization.model"):
        results.models[MODEL] = plan.loaded or _trained(plan, halos)

    for snapshot in plan.snapshots:
        with under(snapshot.name):
            cases = _do_snapshot(plan, snapshot, halos[snapshot.name], results, ledger)
    fits = {case: tables for case, tables in results.tables.items() if case != "tidal_distribution"}
    results.tables["characteristic_masses"] = {case: history(list(tables.values())) for case, tables in fits.items()}
    for case, table in results.tables["characteristic_masses"].items():
        write_table(table, layout.table(case, "characteristic_masses"))
    for row in results.tables["characteristic_masses"][PREDICTED]:
        mass = f"10^{row['log_mc']:.3f} Msun" if row["note"] == "ok" else row["note"]
        remarks = " (approximate)" * bool(row["approximate"]) + f": {row['reason']}" * bool(row["reason"])
        logger.info("z = %.3f: Mc is %s%s", row["redshift"], mass, remarks)
    report_series(plan, config, results, cases, ledger)
    return results


def _trained(plan: SeriesPlan, halos: dict[str, Catalogue]) -> Model:
    tables, settings = [], plan.settings.model.train
    assert settings
    for number, own in enumerate(plan.tables):
        if isinstance(own, Input):
            tables.append(Table(own.source, own.cut))
        else:
            path_of = partial(plan.layout.training, MODEL, number)
            tables.append(
                Table(open_source(own.with_tides(path_of) if settings.tables else halos[own.name]), {}, own.name)
            )
    options = settings.model_dump(exclude={"tables"})
    return trained_once(training.train_baryons, [MODEL, training.ALGORITHM], tables, options, plan.layout.model(MODEL))


def _do_snapshot(
    plan: SeriesPlan, snapshot: PlannedSnapshot, halos: Catalogue, results: Results, ledger: Ledger
) -> dict[str, Catalogue]:
    """Returns the catalogue of each case."""
    name, model, measuring = snapshot.name, results.models[MODEL], plan.settings.characteristic_mass
    path_of = partial(plan.layout.snapshot, name)
    predict = partial(populate, rescale=plan.settings.model.rescale, overwrite=True)
    with results.timing(f"baryons {name}"):
        heated = snapshot.with_gas(halos, path_of("gas"))
        baryons = results.galaxies[name] = predict(heated, model, path_of("baryons"))
        counts = (f"{baryons.counts[key]:,}" for key in ("galaxies", "extrapolated", "feature_missing"))
        logger.info("%s: %s baryon fractions, %s of them extrapolated; an input is missing for %s", name, *counts)
    cases = {TRUE: halos} if TARGET in halos.columns else {}
    cases[PREDICTED], where = baryons, as_ranges(measuring.where, heated.columns, heated.header)

    with results.timing(f"statistics {name}"):
        distribution = partial(tidal_distribution, halos, all_distinct=measuring.all_distinct)
        tides = ledger.table(plan.layout.table(name, "tidal_distribution"), halos.fingerprint, distribution)
        tables: dict[str, QTable] = {"tidal_distribution": tides}
        cuts = {}
        if plan.settings.low_tides and tides.meta["peak"]:
            redrawn = redraw_tides(
                heated, path_of("redrawn_tides"), distribution=tides, seed=plan.settings.seed, overwrite=True
            )
            cases[REDRAWN] = predict(redrawn, model, path_of("redrawn_baryons"))
            cuts = {cut: cases[case] for case, cut in [(TRUE, TRUE_CUT), (PREDICTED, CUT)] if case in cases}
        # All cases of a snapshot stand at one stage of reionization: the given one, or else the prediction's.
        stage: dict[str, Any] = {}
        if name in plan.ionised_fractions:
            stage = {"ionised_fraction": plan.ionised_fractions[name], "ionised_fraction_of": "the box"}
        for case, catalogue in ({PREDICTED: baryons} | cases | cuts).items():
            chosen = intersection(where, {"tidal_force": (None, tides.meta["peak"])}) if case in cuts else where
            options = measuring.model_dump() | {"where": chosen}
            fit = partial(_fitted, catalogue, options, stage)
            tables[case] = ledger.table(plan.layout.table(name, case), [catalogue.fingerprint, options, stage], fit)
            stage = {key: tables[case].meta[key] for key in ("ionised_fraction", "ionised_fraction_of")}
    for statistic in ["tidal_distribution", *cases, *cuts]:
        results.tables.setdefault(statistic, {})[name] = tables[statistic]
    return cases


def _fitted(baryons: Catalogue, options: dict[str, Any], stage: dict[str, Any]) -> QTable:
    table = characteristic_mass(baryons, **options)
    table.meta |= stage
    return table
