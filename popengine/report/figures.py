"""Figures of the statistics, with every model of a run overlaid, and any observations."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from astropy import units as u
from astropy.table import QTable
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from popengine.report.observations import Observation
from popengine.report.style import MOSTLY, add_legend, as_text, caveats, colour, panels
from popengine.selection import describe
from popengine.statistics.clustering import ORDERS

Tables = Mapping[str, QTable]
"""One statistic, by model."""

_FEW = 10  # galaxies or distinct pairs in a bin, below which the paper dots its lines
_SYMBOLS = {
    "stellar_mass": r"$M_\star$",
    "black_hole_mass": r"$M_\mathrm{BH}$",
    "host_m200c": r"$M_{200c}$",
    "metallicity": r"$Z_\star$",
    "ssfr": "sSFR",
    "sfr": "SFR",
}


def mass_function_figure(tables: Tables, observations: Sequence[Observation] = ()) -> Figure:
    figure, (axes,) = _panels(1, "Mass function", tables)
    for table, style in _styled(tables):
        error = table.columns.get("phi_jackknife_error", table["phi_error"]).value
        _curve(axes, table, 10 ** table["centre"], table["phi"].value, table["count"], style, error=error)
    axes.set(xlabel=_binned_label(tables), ylabel=r"$\phi$ [Mpc$^{-3}$ dex$^{-1}$]")
    _finish([axes], [observations])
    return add_legend(figure)


def relation_figure(tables: Tables, observations: Sequence[Observation] = ()) -> Figure:
    meta = next(iter(tables.values())).meta
    is_fraction = "of" in meta
    title = "Fraction, with its 68% interval" if is_fraction else "Median, and 16th to 84th percentile"
    figure, (axes,) = _panels(1, title + f"\n{describe(meta['where'])}" * bool(meta["where"]), tables)
    names = ("fraction", "fraction_low", "fraction_high") if is_fraction else ("median", "p16", "p84")
    is_log = not is_fraction and not any((table["p16"].value < 0).any() for table in tables.values())
    for table, style in _styled(tables):
        middle, low, high = (np.asarray(table[name]) for name in names)
        _curve(axes, table, 10 ** table["centre"], middle, table["count"], style, log=is_log)
        axes.fill_between(
            10 ** table["centre"], low, high, table["count"] >= _FEW, color=style["color"], alpha=0.15, lw=0
        )
    ylabel = f"fraction with {as_text(describe(meta['of']))}" if is_fraction else _label(meta["y"], meta["y_unit"])
    axes.set(xlabel=_binned_label(tables), ylabel=ylabel)
    _finish([axes], [observations], log=is_log)
    return add_legend(figure)


def correlation_figure(tables: Tables, observations: Sequence[Observation] = ()) -> Figure:
    """Of wp or xi, with a panel for each sample."""
    first = next(iter(tables.values()))
    name, unit = first.meta["statistic"], first["centre"].unit
    title = "Projected correlation function" if name == "wp" else "Correlation function"
    figure, grid = _sample_panels(title, tables, r"$r_p$" if name == "wp" else "$r$")
    for sample, axes in grid.items():
        for table, style in _styled(tables):
            rows = table[table["sample"] == sample]
            error = np.asarray(rows[f"{name}_error"]) if "covariance" in rows.colnames else None
            _curve(axes, rows, rows["centre"].value, np.asarray(rows[name]), rows["pairs"] // 2, style, error=error)
    for axes in list(grid.values())[::4]:
        axes.set_ylabel(f"$w_p$ [{_unit(unit)}]" if name == "wp" else r"$\xi$")
    per_mpc = first.meta["edges_per_mpc"]
    scale = per_mpc if name == "wp" else 1
    shown = [
        o._replace(x=o.x * per_mpc, y=o.y * scale, bounds=None if o.bounds is None else o.bounds * scale)
        for o in observations
    ]
    _finish(list(grid.values()), [[o for o in shown if o.sample in (None, sample)] for sample in grid])
    return add_legend(figure)


def multipoles_figure(tables: Tables, observations: Sequence[Observation] = ()) -> Figure:
    figure, grid = _sample_panels("Multipoles", tables, "$s$")
    for sample, axes in grid.items():
        for table, style in _styled(tables):
            rows = table[table["sample"] == sample]
            for order, marker in zip(ORDERS, "os^", strict=True):
                own = style | {"label": rf"{style['label']}, $\ell$ = {order}", "marker": marker, "ms": 4}
                s = rows["centre"].value
                _curve(axes, rows, s, s**2 * np.asarray(rows[f"xi_{order}"]), rows["pairs"] // 2, own, log=False)
    unit = next(iter(tables.values()))["centre"].unit
    next(iter(grid.values())).set_ylabel(rf"$s^2 \xi_\ell$ [{_unit(unit**2)}]")
    _finish(list(grid.values()), [()] * len(grid), log=False)
    return add_legend(figure)


def matched_figure(tables: Tables) -> Figure:
    """As the paper's figure 2."""
    synthetic = any(table.meta["synthetic"] for table in tables.values())
    figure, (axes,) = panels(1, "DMO subhaloes with a twin in the hydro run", synthetic=synthetic)
    for number, (name, table) in enumerate(tables.items()):
        axes.plot(10 ** table["centre"], table["fraction"], marker=".", color=colour(number), label=as_text(name))
    axes.set(xlabel=_label("mass", "Msun"), ylabel="matched fraction", ylim=(0, 1.05), xscale="log")
    return add_legend(figure)


def _panels(count: int, title: str, tables: Tables, **options: Any) -> tuple[Figure, list[Axes]]:
    metas = [table.meta for table in tables.values()]
    redshift = "" if metas[0]["redshift"] is None else f", z = {metas[0]['redshift']:.3g}"
    title = f"{title}\n{metas[0]['box_size']:.4g} Mpc box{redshift}"
    return panels(count, title, **caveats(metas), **options)


def _sample_panels(title: str, tables: Tables, symbol: str) -> tuple[Figure, dict[str, Axes]]:
    first = next(iter(tables.values()))
    meta = first.meta
    title += " in redshift space" * meta["redshift_space"] + (
        f", crossed with {describe(meta['cross'])}" if "cross" in meta else ""
    )
    figure, grid = _panels(len(meta["samples"]), title, tables, across=4, sharey=True)
    for axes, (sample, about) in zip(grid, meta["samples"].items(), strict=True):
        axes.set_title(as_text(f"{sample}\n{describe(about['where'])}"), fontsize=9)
        axes.set_xlabel(f"{symbol} [{_unit(first['centre'].unit)}]")
    return figure, dict(zip(meta["samples"], grid, strict=True))


def _styled(tables: Tables) -> Iterator[tuple[QTable, dict[str, Any]]]:
    for name, table in tables.items():
        notes = [table.meta["mode"], "trained on this box" if table.meta.get("trained_on_this_box") else None]
        label = f"{name} ({', '.join(filter(None, notes))})" if any(notes) else name
        shade = colour(table.meta.get("model_number", 0)) if table.meta["mode"] else "black"
        yield table, {"label": as_text(label), "color": shade, "marker": ".", "ms": 4}


def _curve(
    axes: Axes,
    table: QTable,
    x: Any,
    y: np.ndarray,
    count: Any,
    style: dict[str, Any],
    error: Any = None,
    log: bool = True,
) -> None:
    """Solid where the bins are well filled and dotted where they are not, with the doubtful ones marked."""
    x, y = np.asarray(x), np.where((y > 0) | (not log), y, np.nan)
    axes.plot(x, np.where(count >= _FEW, y, np.nan), **style)
    axes.errorbar(x, y, error, ls=":", elinewidth=0.8, color=style["color"], marker=style["marker"], ms=style["ms"])
    doubts = {
        ("o", "below 95% completeness"): ~np.asarray(table.columns.get("complete", True)),
        ("x", "mostly extrapolated"): np.asarray(table.columns.get("extrapolated", 0)) > MOSTLY,
    }
    for (marker, label), doubted in doubts.items():
        if (shown := doubted & np.isfinite(y)).any():
            axes.plot(x[shown], y[shown], marker, color="0.35", fillstyle="none", ms=7, mew=0.7, label=label)


def _finish(grid: list[Axes], observations: Sequence[Sequence[Observation]], *, log: bool = True) -> None:
    """Add the observations, and frame the lines: a band or an error bar may reach zero."""
    for axes, shown in zip(grid, observations, strict=True):
        for number, (label, x, y, bounds, _, is_fit) in enumerate(shown):
            kept = (x > 0) & ((y > 0) | (not log))
            errors = None if bounds is None else np.abs(bounds - y)[:, kept]
            form = "--" if is_fit else "sD^v<>"[number % 6]
            axes.errorbar(
                x[kept], y[kept], errors, fmt=form, color="0.5", ms=3, elinewidth=0.6, zorder=1, label=as_text(label)
            )
    points = np.vstack([np.empty((0, 2)), *(line.get_xydata() for axes in grid for line in axes.lines)])
    points = points[np.isfinite(points).all(axis=1)]
    for axes in grid:
        if not len(points):
            axes.text(0.5, 0.5, "nothing above zero", ha="center", transform=axes.transAxes)
            continue
        (left, bottom), (right, top) = points.min(axis=0), points.max(axis=0)
        axes.set(xlim=(left / 1.5, right * 1.5), xscale="log")
        if log:
            axes.set(ylim=(bottom / 3, top * 3), yscale="log")


def _unit(unit: Any) -> str:
    return u.Unit(unit).to_string("latex_inline").replace("h_{100}", "h")


def _label(column: str, unit: str) -> str:
    return _SYMBOLS.get(column, as_text(column)) + (f" [{_unit(unit)}]" if unit else "")


def _binned_label(tables: Tables) -> str:
    meta = next(iter(tables.values())).meta
    return _label(meta["column"], meta["unit"])
