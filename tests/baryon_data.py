"""Networks and haloes for the tests of reionization."""

import numpy as np

INPUTS = ["tidal_force", "ionised_fraction", "temperature_ratio", "virial_ratio"]
COSMOLOGY = {"h": 0.7, "omega_m": 0.3, "omega_b": 0.045}
MEAN = 0.15
SULLIVAN_MEAN = 0.045 / 0.272

# A made-up network in the published format: baryon fractions fall from 0.9 to 0.1 of the mean around T / T_vir = 4.
WEIGHTS = """topology: 4 2 1
0,0.1
-0.2,0
3,0
0,0.3
-1.8,0
-0.52
0.2
-1.22
"""


def weights_file(folder):
    (folder / "made_up.weights").write_text(WEIGHTS)
    return folder / "made_up.weights"


def forward(text, logs):
    """M_b / M_total from (N, 4) logarithms, in float64."""
    numbers = np.array(text.replace(",", " ").split()[4:], float)
    units = int(text.split()[2])
    hidden, output = numbers[: 5 * units].reshape(5, units), numbers[5 * units :]
    return 0.375 * (np.tanh(np.tanh(logs @ hidden[:4] + hidden[4]) @ output[:-1] + output[-1]) + 1)


def real_logs(data):
    return np.loadtxt(data / "sullivan2018" / "fb_00106_mw.predict", usecols=(1, 2, 3, 4))


def made_up_logs(count, seed=0):
    return np.random.default_rng(seed).uniform([-2, -1.4, -0.6, -0.4], [0.6, 0, 2, 0.4], (count, 4))


def as_table(logs):
    return dict(zip(INPUTS, 10**logs.T, strict=True))


def dwarfs(count, seed=0, least=3e6):
    """In a box of 10 Mpc."""
    rng = np.random.default_rng(seed)
    return {
        "position": rng.random((count, 3)) * 10,
        "mass": least * rng.random(count) ** -1.1,
        "is_satellite": rng.random(count) < 0.1,
    }
