"""Synthetic files as each released format version wrote them. They must open whole for ever, so never remake them."""

import json
from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table

import popengine as pe


@pytest.mark.parametrize("folder", sorted((Path(__file__).parent / "stored").iterdir()), ids=lambda path: path.name)
def test_what_a_released_version_stored_opens_whole(folder):
    expected, galaxies = json.loads((folder / "expected.json").read_text()), pe.open_catalogue(folder / "galaxies.zarr")
    for name, values in expected["columns"].items():
        np.testing.assert_array_equal(galaxies[name], values, err_msg=name)
    for kind, by_mode in expected["predictions"].items():
        model = pe.load_model(folder / f"{kind}.model")
        for mode, values in by_mode.items():
            np.testing.assert_allclose(model.predict(galaxies.parent, mode=mode)["stellar_mass"], values, rtol=1e-4)
    measured = pe.wp(galaxies, rp_edges=["0.5 Mpc/h", "3 Mpc/h"], pi_max=4)
    np.testing.assert_allclose([Table.read(folder / "wp.ecsv")["wp"], measured["wp"].value], [expected["wp"]] * 2)
