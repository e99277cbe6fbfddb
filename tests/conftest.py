import importlib.util
import itertools
import os
from pathlib import Path

import dask
import pytest
from hypothesis import HealthCheck, settings

import popengine as pe
from popengine.synthetic.box import PAPER_FEATURES
from popengine.synthetic.galaxies import NAMES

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
    return pe.train(training_table, features=PAPER_FEATURES, targets=NAMES, params={"n_estimators": 12})


@pytest.fixture(scope="session")
def network(training_table):
    return pe.train(training_table, features=PAPER_FEATURES, targets=NAMES, kind="ann", params={"tol": 1e-3})


@pytest.fixture(params=["forest", "network"])
def model(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def box(tmp_path_factory):
    """About 10,000 synthetic haloes in several chunks. No test may change it."""
    return pe.synthetic_box(tmp_path_factory.mktemp("box") / "halos.zarr", box_size=50, chunk_rows=1500)
