"""Figures of a model's evaluation, after those of Lovell et al. (2022)."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from popengine.errors import InputError
from popengine.files import PathLike, absolute
from popengine.models.description import Evaluation, Scores
from popengine.models.file import load_model
from popengine.models.model import HELD_OUT, Model
from popengine.models.variables import Variable
from popengine.report.style import add_legend, as_text, check_figure, colour, panels, remove_figure, save_figure

_MOST_TARGETS = 12  # that are drawn
_METRICS = {"pearson": "Pearson's r", "r2": "$R^2$", "mse": "MSE [dex$^2$]", "within_0p2": "share within 0.2 dex"}


def save_evaluation(model: Model | PathLike, folder: PathLike) -> list[Path]:
    """Draw a model's evaluation as PNG and PDF files in a folder, and return the PNGs' paths."""
    model = model if isinstance(model, Model) else load_model(model)
    if model.evaluation is None or HELD_OUT not in model.arrays:
        raise InputError("The model has no evaluation. Train it with evaluate=True.")
    paths, saved = checked_figure_paths(folder), []
    for name, draw in _FIGURES.items():
        if figure := draw(model, model.evaluation):
            save_figure(figure, paths[name])
            saved.append(paths[name])
        else:
            remove_figure(paths[name])  # an earlier model's
    return saved


def checked_figure_paths(folder: PathLike) -> dict[str, Path]:
    paths = {name: absolute(folder) / f"{name}.png" for name in _FIGURES}
    for path in paths.values():
        check_figure(path)
    return paths


def _panels(model: Model, count: int, title: str, **options: Any) -> tuple[Figure, list[Axes]]:
    if any(simulation.provenance.physics == "hydro" for simulation in model.simulations.values()):
        title += "\nThe features are a hydro run's own, which flatters the model"
    return panels(count, title, synthetic=model.synthetic, **options)


def _held_out(model: Model) -> list[tuple[Variable, np.ndarray]]:
    """Each target, with its (3, N) true, mean and drawn values."""
    return list(zip(model.description.targets, model.arrays[HELD_OUT].swapaxes(0, 1), strict=True))[:_MOST_TARGETS]


def _label(target: Variable) -> str:
    name = as_text("-" * (target.sign < 0) + target.name + f" [{target.unit}]" * bool(target.unit))
    return rf"$\log_{{10}}$({name})" if target.floor else name


def _values(scores: Scores, names: list[str], metric: str) -> np.ndarray:
    return np.array([scores[name][metric] for name in names], float)


def _compare_scores(model: Model, title: str, series: Mapping[str, Scores]) -> Figure:
    figure, grid = _panels(model, len(_METRICS), title, across=4, sharey=True)
    names = model.targets[:_MOST_TARGETS]
    for axes, (metric, label) in zip(grid, _METRICS.items(), strict=True):
        for number, (name, scores) in enumerate(series.items()):
            style: dict[str, Any] = {
                "marker": "osD^v"[number % 5],
                "color": colour(number),
                "fillstyle": "none" if number else "full",
            }
            axes.plot(_values(scores, names, metric), np.arange(len(names)), ls="", label=as_text(name), **style)
        axes.set(
            xlabel=label, yticks=range(len(names)), yticklabels=list(map(as_text, names)), ylim=(len(names) - 0.5, -0.5)
        )
        axes.grid(axis="y", alpha=0.3)
    return add_legend(figure)


def _scores(model: Model, evaluation: Evaluation) -> Figure:
    baselines = {f"isotonic in {name}": scores for name, scores in evaluation.baselines.items()}
    return _compare_scores(model, "Scores of the mean on held-out haloes", {model.kind: model.scores} | baselines)


def _simulations(model: Model, evaluation: Evaluation) -> Figure | None:
    several = len(evaluation.simulations) > 1
    return _compare_scores(model, "Scores for each simulation", evaluation.simulations) if several else None


def _predicted(model: Model, evaluation: Evaluation) -> Figure:
    figure, grid = _panels(model, len(_held_out(model)), "The mean against the truth; zeros lie at their floor")
    for axes, (target, values) in zip(grid, _held_out(model), strict=True):
        true, mean = target.transformed(values[:2])
        limits = min(true.min(), mean.min()) - 0.1, max(true.max(), mean.max()) + 0.1
        axes.hist2d(true, mean, bins=50, range=[limits] * 2, cmin=1, norm="log", cmap="viridis", rasterized=True)
        axes.plot(limits, limits, color="0.4", lw=0.8)
        axes.set(xlabel="true", ylabel="predicted")
        axes.set_title(_label(target), fontsize=9)
        if (close := model.scores[target.name]["within_0p2"]) is not None:
            axes.text(0.05, 0.9, f"{close:.0%} within 0.2 dex", transform=axes.transAxes, fontsize=9)
    return figure


def _distributions(model: Model, evaluation: Evaluation) -> Figure:
    figure, grid = _panels(model, len(_held_out(model)), "Held-out distributions, zeros apart")
    for axes, (target, values) in zip(grid, _held_out(model), strict=True):
        bins = np.histogram_bin_edges(target.transformed(values[values != 0]), 35)
        for row, name, shade in zip(values, ("true", "mean", "draw"), ("black", colour(1), colour(0)), strict=True):
            axes.stairs(
                np.histogram(target.transformed(row[row != 0]), bins)[0] / len(row), bins, color=shade, label=name
            )
        true, _, drawn = (values == 0).mean(axis=1)
        axes.set_title(
            f"zeros: true {true:.0%}, draw {drawn:.0%}; KS {evaluation.draws[target.name]['ks']:.3f}", fontsize=9
        )
        axes.set(xlabel=_label(target), ylabel="share of haloes")
    return add_legend(figure)


def _importance(model: Model, evaluation: Evaluation) -> Figure:
    method = "from the trees' splits" if model.kind == "ert" else "by permutation"
    figure, (overall, each) = _panels(model, 2, f"Feature importance, {method}", sharey=True)
    figure.set_size_inches(10, 2.5 + 0.35 * max(len(model.features), 6))
    order, names = np.argsort(evaluation.importance["overall"]), model.targets[:_MOST_TARGETS]
    overall.barh(range(len(order)), np.take(evaluation.importance["overall"], order), color=colour(0))
    overall.set(xlabel="overall", yticks=range(len(order)), yticklabels=[as_text(model.features[k]) for k in order])
    matrix = np.array([evaluation.importance[name] for name in names]).T[order]
    image = each.imshow(matrix / np.maximum(matrix.max(axis=0), 1e-30), origin="lower", aspect="auto", vmin=0, vmax=1)
    each.set_xticks(range(len(names)), list(map(as_text, names)), rotation=35, ha="right", fontsize=8)
    figure.colorbar(image, label="over the target's greatest")
    return figure


def _learning_curve(model: Model, evaluation: Evaluation) -> Figure:
    figure, (axes,) = _panels(model, 1, "Learning curve")
    sizes = sorted(evaluation.learning_curve)
    for number, name in enumerate(model.targets[:_MOST_TARGETS]):
        pearson = np.array([evaluation.learning_curve[size][name]["pearson"] for size in sizes], float)
        axes.plot(sizes, pearson, marker=".", color=colour(number), label=as_text(name))
    axes.set(xscale="log", xlabel="haloes fitted", ylabel="Pearson's r on held-out haloes")
    return add_legend(figure)


def _twins(model: Model, evaluation: Evaluation) -> Figure | None:
    statistics = list(dict.fromkeys(name for curves in evaluation.twins.values() for name in curves))
    if not statistics:
        return None
    figure, grid = _panels(model, len(statistics), "Drawn on the DMO twin, which was trained on, over the hydro truth")
    for axes, statistic in zip(grid, statistics, strict=True):
        for number, (name, curves) in enumerate(evaluation.twins.items()):
            if found := curves.get(statistic):
                predicted, true = np.array([found.predicted, found.true], float)
                ratio = predicted / np.where(true > 0, true, np.nan)
                axes.plot(found.centre, ratio, marker=".", color=colour(number), label=as_text(name))
        axes.axhline(1, color="0.4", lw=0.8)
        axes.set_ylim(0, max(2, axes.get_ylim()[1]))
        if statistic == "mass_function":
            axes.set(xlabel=r"$\log_{10}(M_\star$ / M$_\odot$)", ylabel=r"$\phi$, predicted / true")
        else:
            axes.set(xlabel=r"$r_p$ [Mpc]", ylabel=r"$w_p$, predicted / true", xscale="log")
            axes.set_title(rf"$\log_{{10}} M_\star$ {statistic.removeprefix('wp ')}", fontsize=9)
    return add_legend(figure)


_FIGURES: dict[str, Callable[[Model, Evaluation], Figure | None]] = {
    "scores": _scores,
    "simulations": _simulations,
    "predicted": _predicted,
    "distributions": _distributions,
    "importance": _importance,
    "learning_curve": _learning_curve,
    "twins": _twins,
}
