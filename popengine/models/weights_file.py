"""The text format in which Sullivan et al. (2018) publish their network.

A line `topology: 4 45 1` is followed by a line for each neuron that feeds a layer, the bias last, with its weights.
"""

import re
from itertools import pairwise
from pathlib import Path

import numpy as np

from popengine.errors import InputError
from popengine.models.baryons import INPUTS, MAX_UNITS, PAPER_INPUTS, PAPER_TARGET, BaryonNetwork
from popengine.models.description import Description, Domain
from popengine.simulation import Ranges

MAX_BYTES = 2**22

# The format holds neither of these, so they are the published network's.
_COSMIC_MEAN = 0.045 / 0.272
_LOG_RANGES = [(-2.04, 0.66), (-1.47, 0.0), (-0.61, 2.05), (-0.44, 0.49)]  # of its example rows, rounded outwards

_TOPOLOGY = re.compile(r'^[ \t"]*topology\s*:([ \t,;"\d]*)$', re.IGNORECASE | re.MULTILINE | re.ASCII)
_SEPARATORS = re.compile(r'[\s,;"]+')


def read_weights(path: Path) -> BaryonNetwork | None:
    """None for a file that is not meant to be in this format."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        text = file.read(MAX_BYTES + 1)
    if not (topology := _TOPOLOGY.search(text, endpos=4096)):
        if path.suffix.lower() == ".weights":
            raise InputError(f"{path} does not start with a line such as `topology: 4 45 1`, as a .weights file does.")
        return None
    if len(text) > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES >> 20} MiB for a .weights file.")
    widths = [int(width) for width in _cells(topology[1])]
    if widths[:1] + widths[-1:] != [len(INPUTS), 1] or not all(0 < width <= MAX_UNITS for width in widths):
        raise InputError(
            f"{path} has the topology {topology[1].strip()[:60]}, but a network of baryon fractions has "
            f"{len(INPUTS)} inputs, layers of 1 to {MAX_UNITS:,} units, and 1 output."
        )
    ranges: Ranges = {name: (10**low, 10**high) for name, (low, high) in zip(INPUTS, _LOG_RANGES, strict=True)}
    description = Description(
        features=PAPER_INPUTS,
        targets=[PAPER_TARGET],
        activations=["tanh"] * (len(widths) - 1),
        domain=Domain(ranges=ranges),
    )
    return BaryonNetwork.of(description, _layers(path, text, topology.end(), widths), _COSMIC_MEAN)


def _cells(line: str) -> list[str]:
    return [cell for cell in _SEPARATORS.split(line) if cell]


def _layers(path: Path, text: str, start: int, widths: list[int]) -> list[np.ndarray]:
    lines = enumerate(text[start:].split("\n"), start=text.count("\n", 0, start) + 1)
    rows = [(number, cells) for number, line in lines if (cells := _cells(line.partition("#")[0]))]
    needed = sum(widths[:-1]) + len(widths) - 1
    if len(rows) != needed:
        raise InputError(f"{path} has {len(rows)} lines of weights, but its topology needs {needed}. Is it whole?")
    remaining = iter(rows)
    return [
        np.array([_weights(path, *next(remaining), units) for _ in range(feeds + 1)])
        for feeds, units in pairwise(widths)
    ]


def _weights(path: Path, number: int, cells: list[str], units: int) -> np.ndarray:
    try:
        weights = np.array(cells, float)
    except ValueError:
        weights = np.empty(0)
    if len(weights) != units or not (np.abs(weights) < 1e30).all():
        raise InputError(f"Line {number} of {path} must hold {units} finite numbers such as -0.125, and nothing else.")
    return weights
