"""The figure of a scaling benchmark."""

import numpy as np
from astropy.table import QTable
from matplotlib.figure import Figure

from popengine.report.style import add_legend, colour, panels

WHOLE = "all"  # as a stage
_ACTIVITIES = {"reading": "0.15", "computing": "0.5", "writing": "0.75", "waiting": "white"}


def scaling_figure(table: QTable) -> Figure:
    figure, (strong, weak, shares) = panels(3, "Scaling", synthetic=table.meta["synthetic"])
    stages, counts = list(dict.fromkeys(table["stage"])), sorted(set(table["workers"]))
    for axes, kind, column in [(strong, "strong", "speedup"), (weak, "weak", "efficiency")]:
        own = table[table["scaling"] == kind]
        for number, stage in enumerate(stages):
            rows = own[own["stage"] == stage]
            shade, width = ("black", 2) if stage == WHOLE else (colour(number), 1)
            axes.plot(rows["workers"], rows[column], marker=".", color=shade, lw=width, label=stage)
        axes.plot(counts, counts if kind == "strong" else np.ones(len(counts)), ":", color="0.4", label="ideal")
        axes.set(xscale="log", xlabel="workers", ylabel=column)
        axes.set_xticks(counts, map(str, counts))
        axes.set_xticks([], minor=True)
        axes.set_title(f"{kind.title()}: {own['halos'][0]:.2g} haloes" + " each" * (kind == "weak"), fontsize=9)
    strong.set_yscale("log")
    strong.set_yticks(counts, map(str, counts))
    strong.set_yticks([], minor=True)
    weak.set_ylim(bottom=0)

    most = table[(table["scaling"] == "strong") & (table["workers"] == counts[-1]) & (table["stage"] != WHOLE)]
    start = np.zeros(len(most))
    for activity, shade in _ACTIVITIES.items():
        shares.barh(most["stage"], most[activity].value, left=start, color=shade, ec="black", lw=0.5, label=activity)
        start += most[activity].value
    shares.set(xlabel="seconds")
    shares.set_title(f"Where the time goes, on {counts[-1]}", fontsize=9)
    shares.invert_yaxis()
    return add_legend(figure, columns=6)
