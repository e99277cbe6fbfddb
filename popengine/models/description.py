"""All of a model that is not an array. It is the JSON header of the model's file."""

from typing import Any

from pydantic import Field

from popengine.kernels.decision import MAX_FEATURES
from popengine.models.variables import Variable
from popengine.simulation import Ranges, Record, Simulation

MAX_TARGETS = 256

Scores = dict[str, dict[str, float | None]]
"""For each target, its scores by name. None is a score that is undefined."""


class Search(Record):
    folds: int
    candidates: list[dict[str, Any]]
    r2: list[float | None]  # of each candidate, averaged over folds and targets


class Curves(Record):
    """One statistic of a periodic pair: predicted on the DMO twin, and true in the hydro run."""

    centre: list[float]
    predicted: list[float | None]
    true: list[float | None]


class Evaluation(Record):
    """What the held-out rows say of a model, beyond its scores."""

    baselines: dict[str, Scores] = {}  # isotonic, by their one feature
    simulations: dict[str, Scores] = {}
    draws: Scores = {}
    importance: dict[str, list[float]] = {}  # of each feature: "overall", then for each target
    learning_curve: dict[int, Scores] = {}  # by the number of rows fitted
    twins: dict[str, dict[str, Curves]] = {}  # by simulation, then by statistic


class History(Record):
    """The error of each halo as back-propagation met it, in bins of steps, in units of the cosmic mean."""

    steps: list[int]  # where each bin ends
    rms: list[float]
    scatter: list[float]  # of the errors' sizes


class Training(Record):
    """How a model came to be. None of it affects a prediction."""

    params: dict[str, Any] = {}
    seed: int = 0
    rows: dict[str, int] = {}
    scores: Scores = {}  # of the mean, on the held-out rows
    search: Search | None = None
    evaluation: Evaluation | None = None
    rms: dict[str, float] = {}  # of baryon fractions on the held-out rows, over the cosmic mean; by optimiser
    histories: dict[str, History] = {}  # by optimiser
    recipe: str | None = None


class Trend(Record):
    """Where the rows of the array `trend` lie along one standardised feature."""

    feature: int = Field(ge=0)
    start: float
    step: float = Field(gt=0)


class Relation(Record):
    """log10 |feature| against log10 mass in the training set: a line, and the median residual in each bin."""

    slope: float
    level: float
    scatter: float
    sign: int  # of all its values; 0 if they have both
    medians: dict[int, float]


class Domain(Record):
    """The haloes that a model knows."""

    simulations: dict[str, Simulation] = {}
    ranges: Ranges = {}  # of each feature, and of mass
    relations: dict[str, Relation] = {}
    complete_above: list[float] = []  # log10 stellar mass, for each of `completeness.LOG_FLOORS`


class Description(Record):
    features: list[Variable] = Field(min_length=1, max_length=MAX_FEATURES)
    targets: list[Variable] = Field(min_length=1, max_length=MAX_TARGETS)
    where: Ranges = {}
    activations: list[str] = []  # of a network's layers
    trend: Trend | None = None  # None for a model that cannot draw
    domain: Domain = Domain()
    training: Training = Training()
