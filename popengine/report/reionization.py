"""Figures of baryon fractions, tides and the characteristic mass, after those of Sullivan et al. (2018)."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from astropy.table import QTable
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from popengine.catalogue.reading import Catalogue
from popengine.kernels.hashing import hashed
from popengine.models.baryons import INPUTS, TARGET
from popengine.models.model import Model
from popengine.report.observations import Observation
from popengine.report.style import MOSTLY, add_legend, as_text, caveats, colour, panels
from popengine.statistics.gnedin import LEAST_HALOES
from popengine.statistics.mass_history import log_hoeft_mass
from popengine.statistics.thinning import thinned

_SYMBOLS = dict(
    zip(INPUTS, [r"$F_\mathrm{tidal}$", r"$x_\mathrm{HII}$", r"$T / T_\mathrm{vir}$", "$T / |U|$"], strict=True)
)


def baryon_figure(title: str, columns: Mapping[str, tuple[Catalogue, QTable]]) -> Figure:
    """As figures 8, 12 and 16: a row for each input, and a column for each catalogue and its `characteristic_mass`."""
    notes = caveats([table.meta for _, table in columns.values()])
    figure, grid = panels(len(INPUTS) * len(columns), title, across=len(columns), sharex=True, sharey=True, **notes)
    shown = [
        thinned(catalogue, table, ["id", "mass", TARGET, *(name for name in INPUTS if name in catalogue.columns)])
        if len(table)
        else {}
        for catalogue, table in columns.values()
    ]
    for number, name in enumerate(INPUTS):
        row = grid[number * len(columns) : (number + 1) * len(columns)]
        values = np.concatenate([halos.get(name, []) for halos in shown])
        least, most = np.log10(np.quantile(values[values > 0], [0.005, 0.995])) if (values > 0).any() else (0, 0)
        norm = Normalize(least - 0.01, most + 0.01)
        for axes, halos, (_, table) in zip(row, shown, columns.values(), strict=True):
            _scatter(axes, halos, name, norm, table)
        row[0].set_ylabel(r"$f_\mathrm{b} / \langle f_\mathrm{b} \rangle$")
        figure.colorbar(ScalarMappable(norm), ax=row, label=rf"$\log_{{10}}$ {_SYMBOLS[name]}", pad=0.01)
    for top, bottom, label in zip(grid, grid[-len(columns) :], columns, strict=False):
        top.set_title(as_text(label), fontsize=9)
        bottom.set(xlabel=r"$\log_{10} M$ [$M_\odot$]", ylim=(0, 1.8))
    return add_legend(figure)


def _scatter(axes: Axes, halos: Mapping[str, np.ndarray], name: str, norm: Normalize, table: QTable) -> None:
    if halos:
        order = np.argsort(hashed(halos["id"], 0))  # so that no region of the box is drawn on top
        x, y = np.log10(halos["mass"][order]), halos[TARGET][order] / table.meta["cosmic_mean"]
        shade: dict[str, Any] = {"color": "0.6"}
        if name in halos:
            shade = {"c": np.log10(halos[name][order].clip(1e-30)), "norm": norm}
        axes.scatter(x, y, s=3, lw=0, rasterized=True, **shade)
    rows = table[table["count"] >= LEAST_HALOES]
    axes.axhline(1, color="0.6", lw=0.6)
    axes.errorbar(rows["centre"], rows["mean"], rows["scatter"], fmt="k--", lw=1, label="mean and standard deviation")
    if (log_mc := table.meta["log_mc"]) is not None:
        fitted = table[table["high"] > table.meta["log_fitted_from"]]
        axes.plot(fitted["centre"], fitted["fit"], color=colour(1), lw=1, label="equation 21")
        axes.plot(log_mc, 0.5, "o", color=colour(1), ms=4, label=r"$M_\mathrm{c}$")


def tidal_figure(tables: Sequence[QTable]) -> Figure:
    """As figure 9, with a panel for each `tidal_distribution`."""
    notes = caveats([table.meta for table in tables])
    figure, grid = panels(len(tables), "Tidal forces on distinct haloes", sharex=True, sharey=True, **notes)
    for axes, table in zip(grid, tables, strict=True):
        axes.set_title(f"z = {table.meta['redshift']:.3g}", fontsize=9)
        axes.set_xlabel(rf"$\log_{{10}}$ {_SYMBOLS['tidal_force']}")
        axes.fill_between(table["centre"], table["pdf"], step="mid", color=colour(5), lw=0, label="PDF, per dex")
        axes.plot(table["high"], table["cdf"], "k", lw=1, label="CDF")
        if table.meta["peak"]:
            axes.plot(table["centre"], table["fit"], color=colour(1), label="two Gaussians")
            axes.axvline(np.log10(table.meta["peak"]), color="0.3", ls=":", label="upper peak")
    grid[0].set_ylim(bottom=0)
    return add_legend(figure)


def training_figure(model: Model) -> Figure:
    """As figure 11."""
    training = model.description.training
    figure, (axes,) = panels(1, "Back-propagation: the RMS error, and its scatter", synthetic=model.synthetic)
    for number, (name, history) in enumerate(training.histories.items()):
        steps, label = np.array(history.steps) * 1.03**number, f"{name} rate: {training.rms[name]:.4f} held out"
        axes.errorbar(steps, history.rms, history.scatter, color=colour(number), elinewidth=0.5, label=label)
    for name in training.rms.keys() - training.histories.keys():
        axes.axhline(training.rms[name], color="0.3", ls=":", label=f"{name}: {training.rms[name]:.4f} held out")
    axes.set(
        xscale="log", yscale="log", xlabel="steps", ylabel=r"error of $f_\mathrm{b} / \langle f_\mathrm{b} \rangle$"
    )
    return add_legend(figure)


def history_figure(
    tables: Mapping[str, QTable], rows: Sequence[Sequence[str]], references: Sequence[Observation] = ()
) -> Figure:
    """As figure 13, from `characteristic_masses` by label. `rows` has the labels that share each row of panels."""
    rows = [present for row in rows if (present := [label for label in row if label in tables])]
    notes = caveats([table.meta for table in tables.values()])
    title = "The characteristic mass" + ", with the prescription's spread shaded" * notes["approximate"]
    figure, grid = panels(2 * len(rows), title, across=2, sharey=True, sharex="col", **notes)
    figure.set_figwidth(9)
    ionised = " or ".join(sorted({table.meta["ionised_fraction_of"] for table in tables.values()} - {None}))
    for labels, against_time, against_ionisation in zip(rows, grid[::2], grid[1::2], strict=True):
        for number, label in enumerate(labels):
            style: dict[str, Any] = {"color": colour(list(tables).index(label)), "label": as_text(label)}
            style["ms"] = 1 + 3 * (len(labels) - number)  # so that none hides an earlier one
            _masses(against_time, tables[label], "redshift", style, 0.03 + 0.04 * number)
            _masses(against_ionisation, tables[label], "ionised_fraction", style, 0.03 + 0.04 * number)
        _references(against_time, tables[labels[-1]], references)
        against_time.set_ylabel(r"$\log_{10} M_\mathrm{c}$ [$M_\odot$]")
    grid[-2].set_xlabel("redshift")
    grid[-1].set(xlabel=f"ionised fraction of {ionised}", xlim=(-0.05, 1.05))
    masses = np.concatenate(
        [table[name] for table in tables.values() for name in ("log_mc", "log_mc_low", "log_mc_high")]
    )
    known = masses[np.isfinite(masses)]
    grid[0].set_ylim((known.min() - 0.7, known.max() + 1.2) if len(known) else (6, 10))
    return add_legend(figure)


def _masses(axes: Axes, table: QTable, x: str, style: dict[str, Any], height: float) -> None:
    """Snapshots without a mass are marked at that `height` in the panel."""
    axes.errorbar(table[x], table["log_mc"], table["log_mc_error"], marker="o", lw=1, **style)
    axes.fill_between(table[x], table["log_mc_low"], table["log_mc_high"], color=style["color"], alpha=0.15, lw=0)
    axes.vlines(table[x], table["log_mc_low"], table["log_mc_high"], color=style["color"], alpha=0.2, lw=4)
    if len(doubted := table[(table["extrapolated"] > MOSTLY) & (table["note"] == "ok")]):
        axes.plot(doubted[x], doubted["log_mc"], "x", color="0.35", ms=8, mew=0.7, label="mostly extrapolated")
    if len(lost := table[table["note"] != "ok"]):
        place = axes.get_xaxis_transform()
        axes.plot(lost[x], [height] * len(lost), "s", mfc="none", ms=4, color=style["color"], transform=place)
        axes.plot([], [], "s", mfc="none", ms=4, color="0.35", label="not constrained")


def _references(axes: Axes, table: QTable, references: Sequence[Observation]) -> None:
    redshifts, cosmology = (
        np.linspace(table["redshift"].min() - 1, table["redshift"].max() + 0.5),
        table.meta["cosmology"],
    )
    if cosmology["h"]:
        hoeft = [log_hoeft_mass(max(redshift, 0), cosmology["h"], cosmology["omega_m"]) for redshift in redshifts]
        axes.plot(redshifts, hoeft, "-.", color="m", lw=1, label="Hoeft et al. (2006)")
    for number, reference in enumerate(references):
        order = [row for row in np.argsort(reference.x) if reference.y[row] > 0]
        style: dict[str, Any] = {"ls": ["-.", ":", "--"][number % 3], "label": as_text(reference.label)}
        axes.plot(reference.x[order], np.log10(reference.y[order]), color="k", lw=1, **style)
    axes.set_xlim(redshifts[0], redshifts[-1])
