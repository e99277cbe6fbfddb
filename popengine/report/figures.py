"""Figures of the statistics, with every model of a run overlaid."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from astropy.table import QTable
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from popengine.report.style import add_legend, as_text, colour, panels
from popengine.selection import describe

_FEW = 10  # galaxies in a bin, below which the paper dots its lines
_MOSTLY = 0.5  # the extrapolated share from which a point is marked


def mass_function_figure(tables: Mapping[str, QTable]) -> Figure:
    figure, (axes,) = _panels(1, "Mass function", tables)
    for table, style in _styled(tables):
        centre, count = np.asarray(table["centre"]), np.asarray(table["count"])
        phi, error = np.where(count > 0, table["phi"].value, np.nan), table["phi_error"].value
        axes.plot(centre, np.where(count >= _FEW, phi, np.nan), **style)
        axes.errorbar(centre, phi, error * (count > 1), color=style["color"], ls=":", marker=".", ms=4, elinewidth=0.8)
        _mark_doubts(axes, table, centre, phi)
    meta = next(iter(tables.values())).meta
    name = r"$M_\star$" if meta["column"] == "stellar_mass" else as_text(meta["column"])
    unit = r"M$_\odot$" if meta["unit"] == "Msun" else as_text(meta["unit"])
    axes.set(xlabel=rf"$\log_{{10}}$({name}{' / ' * bool(unit)}{unit})", ylabel=r"$\phi$ [Mpc$^{-3}$ dex$^{-1}$]")
    _log_scale(axes, any(table["count"].any() for table in tables.values()))
    return add_legend(figure)


def wp_figure(tables: Mapping[str, QTable]) -> Figure:
    """A panel for each sample."""
    first = next(iter(tables.values()))
    samples, unit = first.meta["samples"], first["wp"].unit.to_string("latex_inline")
    figure, grid = _panels(len(samples), "Projected correlation function", tables, across=4, sharey=True)
    for axes, (sample, about) in zip(grid, samples.items(), strict=True):
        for table, style in _styled(tables):
            rows = table[table["sample"] == sample]
            wp = np.where(rows["wp"].value > 0, rows["wp"].value, np.nan)
            axes.plot(rows["centre"].value, wp, marker=".", **style)
            _mark_doubts(axes, rows, rows["centre"].value, wp)
        axes.set_title(as_text(f"{sample}\n{describe(about['where'])}"), fontsize=9)
        axes.set(xlim=(first["centre"].value.min() / 1.5, first["high"].value.max()), xscale="log")
        axes.set_xlabel(rf"$r_p$ [{unit}]")
    for axes in grid:
        _log_scale(axes, any((table["wp"].value > 0).any() for table in tables.values()))
    for axes in grid[::4]:
        axes.set_ylabel(rf"$w_p$ [{unit}]")
    return add_legend(figure)


def matched_figure(tables: Mapping[str, QTable]) -> Figure:
    """As the paper's figure 2."""
    synthetic = any(table.meta["synthetic"] for table in tables.values())
    figure, (axes,) = panels(1, "DMO subhaloes with a twin in the hydro run", synthetic=synthetic)
    for number, (name, table) in enumerate(tables.items()):
        axes.plot(table["centre"], table["fraction"], marker=".", color=colour(number), label=as_text(name))
    axes.set(xlabel=r"$\log_{10}$(mass / M$_\odot$)", ylabel="matched fraction", ylim=(0, 1.05))
    return add_legend(figure)


def _panels(count: int, title: str, tables: Mapping[str, QTable], **options: Any) -> tuple[Figure, list[Axes]]:
    metas = [table.meta for table in tables.values()]
    redshift = "" if metas[0]["redshift"] is None else f", z = {metas[0]['redshift']:.3g}"
    title = f"{title}: {metas[0]['box_size']:.4g} Mpc box{redshift}"
    return panels(count, title, synthetic=any(meta["synthetic"] for meta in metas), **options)


def _styled(tables: Mapping[str, QTable]) -> Iterator[tuple[QTable, dict[str, Any]]]:
    for number, (name, table) in enumerate(tables.items()):
        notes = [table.meta["mode"], "trained on this box" if table.meta.get("trained_on_this_box") else None]
        label = f"{name} ({', '.join(filter(None, notes))})" if any(notes) else name
        yield table, {"label": as_text(label), "color": colour(number) if table.meta["mode"] else "black"}


def _mark_doubts(axes: Axes, table: QTable, x: np.ndarray, y: np.ndarray) -> None:
    doubts = {
        ("o", "below 95% completeness"): ~np.asarray(table.columns.get("complete", True)),
        ("x", "mostly extrapolated"): np.asarray(table.columns.get("extrapolated", 0)) > _MOSTLY,
    }
    for (marker, label), doubted in doubts.items():
        if (shown := doubted & np.isfinite(y)).any():
            axes.plot(x[shown], y[shown], marker, color="0.35", fillstyle="none", ms=7, label=label)


def _log_scale(axes: Axes, has_data: bool) -> None:
    if has_data:
        axes.set_yscale("log")
    else:
        axes.text(0.5, 0.5, "nothing above zero", ha="center", transform=axes.transAxes)
