"""What all figures share: colours, panels, text that stays text, and their files."""

import math
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from popengine.environment.prescription import APPROXIMATE
from popengine.files import refuse_foreign, replacing

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")  # safe for colour blindness
MOSTLY = 0.5  # the extrapolated share from which a point is marked
_SOFTWARE = "popengine"


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def panels(
    count: int, title: str, *, synthetic: bool, approximate: bool = False, across: int = 3, **options: Any
) -> tuple[Figure, list[Axes]]:
    across = min(count, across)
    down = math.ceil(count / across)
    figure = Figure(figsize=(max(6.4, 3.5 * across), 1.5 + 3 * down), layout="constrained")
    notes = " (SYNTHETIC DATA)" * synthetic + f"\nAPPROXIMATE: {APPROXIMATE}" * approximate
    figure.suptitle(as_text(title) + notes, fontsize=10)
    grid = figure.subplots(down, across, squeeze=False, **options).ravel().tolist()
    for axes in grid[count:]:
        axes.remove()
    for axes in grid[:count]:
        axes.tick_params(which="both", direction="in", top=True, right=True)
    return figure, grid[:count]


def caveats(metas: Collection[Mapping[str, Any]]) -> dict[str, Any]:
    """What `panels` must say of the tables that have these `meta`."""
    return {name: any(meta.get(name) for meta in metas) for name in ("synthetic", "approximate")}


def add_legend(figure: Figure, *, columns: int = 2) -> Figure:
    """One for the figure, below its panels."""
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    placing: dict[str, Any] = {"loc": "outside lower center", "ncols": columns}
    figure.legend(entries.values(), entries, frameon=False, fontsize=9, **placing)
    return figure


def as_text(text: str) -> str:
    """Matplotlib would read what lies between dollar signs as mathematics."""
    return text.replace("$", r"\$")


def save_figure(figure: Figure, path: Path) -> tuple[Path, Path]:
    """As a PNG at `path`, and as a PDF beside it."""
    for file, metadata in zip(figure_files(path), [{"Software": _SOFTWARE}, {"Creator": _SOFTWARE}], strict=True):
        with replacing(file, _is_our_figure) as temporary:
            figure.savefig(temporary, format=file.suffix[1:], dpi=130, metadata=metadata)
        figure.set_layout_engine("none")  # laying it out again would double the time
    return figure_files(path)


def check_figure(path: Path) -> None:
    for file in figure_files(path):
        refuse_foreign(file, _is_our_figure)


def remove_figure(path: Path) -> None:
    for file in filter(_is_our_figure, figure_files(path)):
        file.unlink()


def figure_files(path: Path) -> tuple[Path, Path]:
    return path, path.with_suffix(".pdf")


def _is_our_figure(path: Path) -> bool:
    mark = f"tEXtSoftware\0{_SOFTWARE}" if path.suffix == ".png" else f"/Creator ({_SOFTWARE})"
    return path.is_file() and mark.encode() in path.read_bytes()
