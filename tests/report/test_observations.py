import numpy as np
import pytest

import popengine as pe
from popengine.columns import LENGTH, STANDARD, Column
from popengine.readers.small_table import read_columns
from popengine.report.observations import Axis, baldry2012, read_observation
from popengine.simulation import Cosmology, Simulation

BOX = Simulation(cosmology=Cosmology(h=0.5))
GSMF = STANDARD["stellar_mass"], Column("1 / Mpc3", comoving=True)
CLEAN = "mass,phi,error\n9.5,0.01,1e-3\n10.5,,2e-4\n11,0.002,0.001\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "My table, 2nd draft\n\n" + CLEAN.upper().replace(",", ";") + ";;\n",
        "# " + CLEAN.replace(",,", ",nan,").replace(",", "  "),
        CLEAN.replace(",", "\t").replace("3\n", "3\t\n"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("error\n", "error\ndex,1/Mpc3,1/Mpc3\n"),
    ],
)
def test_a_table_is_read_however_it_was_saved(tmp_path, text):
    (tmp_path / "t").write_bytes(text.encode())
    np.testing.assert_array_equal(read_columns(tmp_path / "t", [1, "phi"]), [[9.5, 10.5, 11], [0.01, np.nan, 0.002]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("9.5", "9.5.1"), "Line 2 .* '9.5.1'"),
        (CLEAN.replace("10.5,,", "10.5,"), "Line 3 .* 2 cells"),
        (CLEAN.replace("9.5,0.01,", "9.5,"), "Line 2 .* other columns"),
        (CLEAN.replace(",", ";").replace(".", ","), "not a number|no rows of numbers"),
        ("9,5 0,01\n10,5 0,02\n", "not a number|no rows of numbers"),
        (CLEAN.replace("phi", "n"), "no one column named phi"),
        ("", "no rows"),
    ],
)
def test_a_fault_is_named(tmp_path, text, message):
    (tmp_path / "t").write_text(text)
    with pytest.raises(pe.InputError, match=message):
        read_columns(tmp_path / "t", [1, "phi"])


def test_units_logarithms_and_h_are_converted(tmp_path):
    (tmp_path / "t").write_text("10 0.01 0.002\n")
    with_h = read_observation(
        "", tmp_path / "t", Axis(1, "Msun/h^2", log=True), Axis(2, "h^3 Mpc^-3", error=3), None, GSMF, BOX
    )
    for_h = read_observation(
        "", tmp_path / "t", Axis(1, "Msun", True, -2), Axis(2, "Mpc^-3", h_power=3, error=3), 1, GSMF, BOX
    )
    for found in (with_h, for_h):
        np.testing.assert_allclose([*found.x, *found.y, *found.bounds[:, 0]], [4e10, 0.01 / 8, 0.008 / 8, 0.012 / 8])
    with pytest.raises(pe.InputError, match="table's `h`"):
        read_observation("", tmp_path / "t", Axis(1, "Msun", h_power=-2), Axis(2, "Mpc^-3"), None, GSMF, BOX)
    with pytest.raises(pe.InputError, match="convertible to Mpc"):
        read_observation("", tmp_path / "t", Axis(1, "Msun"), Axis(2, "Mpc"), None, (LENGTH, LENGTH), BOX)


def test_the_built_in_fit_goes_through_baldrys_real_points(data):
    x, y = Axis(1, "Msun", log=True, h_power=-2), Axis(3, "Mpc^-3", h_power=3, error=4)
    points, fit = read_observation("", data / "observed" / "Baldry2012.txt", x, y, 0.7, GSMF, BOX), baldry2012(BOX)
    within = (points.x > fit.x[0]) & (points.x < fit.x[-1])
    fitted = np.exp(np.interp(np.log(points.x), np.log(fit.x), np.log(fit.y)))
    assert within.sum() == 19
    assert np.mean(((points.y - fitted) / (points.bounds[1] - points.y))[within] ** 2) < 2
