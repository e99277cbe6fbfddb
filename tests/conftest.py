import importlib.util
import itertools
import os
from pathlib import Path

import dask
import h5py
import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import popengine as pe
from popengine.columns import PAPER_FEATURES

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("thorough", settings.get_profile("seeded"), derandomize=False, max_examples=400)
settings.load_profile(os.environ.get("POPENGINE_TEST_PROFILE", "seeded"))


def unavailable(reason):
    """CI must run every test, so there a skip is a failure."""
    (pytest.fail if os.environ.get("POPENGINE_TEST_NO_SKIPS") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("POPENGINE_TEST_DATA") or Path(__file__).parents[2] / "shared" / "data")
    if not folder.is_dir():
        unavailable(f"there is no real data at {folder}; set POPENGINE_TEST_DATA")
    return folder.resolve()


@pytest.fixture(scope="session")
def corrfunc():
    if importlib.util.find_spec("Corrfunc") is None:
        unavailable("Corrfunc is not installed; `make corrfunc` builds it")
    return importlib.import_module("Corrfunc.theory")


@pytest.fixture(scope="session")
def root():
    if os.geteuid():
        unavailable("mounting a file system needs root")


@pytest.fixture(scope="session")
def slurm():
    if not os.environ.get("POPENGINE_TEST_SLURM"):
        unavailable("there is no private Slurm; run the tests under .ci/slurm")


@pytest.fixture
def new_path(tmp_path):
    """A function that gives an unused path each time, as property tests need."""
    numbers = itertools.count()
    return lambda: tmp_path / f"{next(numbers)}.zarr"


@pytest.fixture
def ingest(new_path):
    return lambda table, **options: pe.ingest(table, new_path(), **{"box_size": 100} | options)


@pytest.fixture(autouse=True)
def _two_threads():
    with dask.config.set(num_workers=2):
        yield


@pytest.fixture(scope="session")
def training_table():
    return pe.synthetic_training_table(box_size=40, clusters=5)


@pytest.fixture(scope="session")
def forest(training_table):
    return pe.train(training_table, params={"n_estimators": 12})


@pytest.fixture(scope="session")
def network(training_table):
    return pe.train(training_table, kind="ann", params={"tol": 1e-3})


@pytest.fixture(scope="session")
def isotonic(training_table):
    return pe.train(training_table, features=["vmax"], kind="isotonic")


@pytest.fixture(params=["forest", "network", "isotonic"])
def model(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def box(tmp_path_factory):
    """About 10,000 synthetic haloes in several chunks. No test may change it."""
    return pe.synthetic_box(tmp_path_factory.mktemp("box") / "halos.zarr", box_size=50, chunk_rows=1500)


@pytest.fixture(scope="session")
def tng(data):
    """Real subhaloes of TNG100-1, down to 1e9 Msun."""
    with h5py.File(data / "tng100" / "tng100-1_z0_subhalos.hdf5") as file:
        kept = np.flatnonzero((file["SubhaloFlag"][:] > 0) & (file["SubhaloMass"][:] > 0.06774))
        msun, kpc = 1e10 / 0.6774, 1 / 0.6774
        table = {
            "mass": file["SubhaloMass"][:] * msun,
            "speed": np.linalg.norm([file[f"SubhaloVel_{axis}"][:] for axis in "xyz"], axis=0),
            "vmax": file["SubhaloVmax"][:],
            "vmax_radius": file["SubhaloVmaxRad"][:] * kpc,
            "half_mass_radius": file["SubhaloHalfmassRad"][:] * kpc,
            "host_m200c": file["Group_M_Crit200"][:] * msun,
            "is_satellite": file["is_satellite"][:],
            "stellar_mass": file["SubhaloMassType_stars"][:] * msun,
            "gas_mass": file["SubhaloMassType_gas"][:] * msun,
            "black_hole_mass": file["SubhaloBHMass"][:] * msun,
            "stellar_velocity_dispersion": file["SubhaloVelDisp"][:],
            "sfr": file["SubhaloSFR"][:],
            "metallicity": file["SubhaloStarMetallicity"][:],
        }
    return {name: values[kept] for name, values in table.items()}


@pytest.fixture(scope="session")
def tng_forest(tng):
    return pe.train(tng, features=[name for name in PAPER_FEATURES if name in tng], params={})
