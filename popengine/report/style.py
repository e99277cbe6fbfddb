"""What all figures share: colours, panels, text that stays text, and their files."""

import math
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from popengine.files import replacing

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")  # safe for colour blindness
_SOFTWARE = "popengine"


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def panels(count: int, title: str, *, synthetic: bool, across: int = 3, **options: Any) -> tuple[Figure, list[Axes]]:
    across = min(count, across)
    down = math.ceil(count / across)
    figure = Figure(figsize=(max(6.4, 3.5 * across), 1.5 + 3 * down), layout="constrained")
    figure.suptitle(as_text(title) + " (SYNTHETIC DATA)" * synthetic, fontsize=10)
    grid = figure.subplots(down, across, squeeze=False, **options).ravel().tolist()
    for axes in grid[count:]:
        axes.remove()
    for axes in grid[:count]:
        axes.tick_params(which="both", direction="in", top=True, right=True)
    return figure, grid[:count]


def add_legend(figure: Figure) -> Figure:
    """One for the figure, below its panels."""
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    placing: dict[str, Any] = {"loc": "outside lower center", "ncols": 2}
    figure.legend(entries.values(), entries, frameon=False, fontsize=9, **placing)
    return figure


def as_text(text: str) -> str:
    """Matplotlib would read what lies between dollar signs as mathematics."""
    return text.replace("$", r"\$")


def save_figure(figure: Figure, path: Path) -> None:
    with replacing(path, is_our_figure) as temporary:
        figure.savefig(temporary, format="png", dpi=130, metadata={"Software": _SOFTWARE})


def is_our_figure(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return f"tEXtSoftware\0{_SOFTWARE}".encode() in file.read(1024)
