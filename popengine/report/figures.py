"""Figures of the statistics, with every model of a run overlaid."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import QTable
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from popengine.files import replacing
from popengine.selection import describe

_SOFTWARE = "popengine"
_FEW = 10  # galaxies in a bin, below which the paper dots its lines
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")  # safe for colour blindness


def mass_function_figure(tables: Mapping[str, QTable]) -> Figure:
    figure = Figure(figsize=(6, 4.6), layout="constrained")
    axes = figure.subplots()
    for table, style in _styled(tables):
        centre, count = np.asarray(table["centre"]), np.asarray(table["count"])
        phi, error = np.where(count > 0, table["phi"].value, np.nan), table["phi_error"].value
        axes.plot(centre, np.where(count >= _FEW, phi, np.nan), **style)
        axes.errorbar(centre, phi, error * (count > 1), color=style["color"], ls=":", marker=".", ms=4, elinewidth=0.8)
    meta = next(iter(tables.values())).meta
    name = r"$M_\star$" if meta["column"] == "stellar_mass" else _as_text(meta["column"])
    unit = r"M$_\odot$" if meta["unit"] == "Msun" else _as_text(meta["unit"])
    axes.set_xlabel(rf"$\log_{{10}}$({name}{' / ' * bool(unit)}{unit})")
    axes.set_ylabel(r"$\phi$ [Mpc$^{-3}$ dex$^{-1}$]")
    _finish(axes, any(table["count"].any() for table in tables.values()))
    return _titled(figure, "Mass function", tables)


def wp_figure(tables: Mapping[str, QTable]) -> Figure:
    """A panel for each sample."""
    first = next(iter(tables.values()))
    samples = first.meta["samples"]
    across = min(len(samples), 4)
    down = math.ceil(len(samples) / across)
    figure = Figure(figsize=(max(6, 3.4 * across), 1.4 + 3 * down), layout="constrained")
    unit = first["wp"].unit.to_string("latex_inline")
    for place, (sample, about) in enumerate(samples.items()):
        axes = figure.add_subplot(down, across, place + 1, sharey=figure.axes[0] if place else None, xscale="log")
        for table, style in _styled(tables):
            rows = table[table["sample"] == sample]
            axes.plot(
                rows["centre"].value, np.where(rows["wp"].value > 0, rows["wp"].value, np.nan), marker=".", **style
            )
        axes.set_title(_as_text(f"{sample}\n{describe(about['where'])}"), fontsize=9)
        axes.set(xlabel=rf"$r_p$ [{unit}]", xlim=(first["centre"].value.min() / 1.5, first["high"].value.max()))
        if place % across == 0:
            axes.set_ylabel(rf"$w_p$ [{unit}]")
    for axes in figure.axes:
        _finish(axes, any((table["wp"].value > 0).any() for table in tables.values()))
    return _titled(figure, "Projected correlation function", tables)


def save_figure(figure: Figure, path: Path) -> None:
    with replacing(path, is_our_figure) as temporary:
        figure.savefig(temporary, format="png", dpi=150, metadata={"Software": _SOFTWARE})


def is_our_figure(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return f"tEXtSoftware\0{_SOFTWARE}".encode() in file.read(1024)


def _styled(tables: Mapping[str, QTable]) -> Iterator[tuple[QTable, dict[str, Any]]]:
    for number, (name, table) in enumerate(tables.items()):
        notes = [table.meta["mode"], "trained on this box" if table.meta.get("trained_on_this_box") else None]
        label = f"{name} ({', '.join(filter(None, notes))})" if any(notes) else name
        colour = _COLOURS[number % len(_COLOURS)] if table.meta["mode"] else "black"
        yield table, {"label": _as_text(label), "color": colour}


def _finish(axes: Axes, has_data: bool) -> None:
    if has_data:
        axes.set_yscale("log")
    else:
        axes.text(0.5, 0.5, "nothing above zero", ha="center", transform=axes.transAxes)
    axes.tick_params(which="both", direction="in", top=True, right=True)


def _titled(figure: Figure, title: str, tables: Mapping[str, QTable]) -> Figure:
    metas = [table.meta for table in tables.values()]
    synthetic = "SYNTHETIC DATA, " * any(meta["synthetic"] for meta in metas)
    redshift = "" if metas[0]["redshift"] is None else f", z = {metas[0]['redshift']:.3g}"
    figure.suptitle(f"{title}: {synthetic}{metas[0]['box_size']:.4g} Mpc box{redshift}", fontsize=10)
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(), frameon=False, fontsize=9, loc="outside lower center", ncols=2
    )
    return figure


def _as_text(text: str) -> str:
    """Matplotlib would read what lies between dollar signs as mathematics."""
    return text.replace("$", r"\$")
