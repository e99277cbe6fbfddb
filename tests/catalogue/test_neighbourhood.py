import numpy as np
import pytest
from scipy.spatial import cKDTree

import popengine as pe
from popengine.catalogue import neighbourhood


@pytest.fixture(scope="module")
def uniform(tmp_path_factory):
    position = np.random.default_rng(0).random((150_000, 3))
    return pe.ingest({"position": position}, tmp_path_factory.mktemp("uniform") / "h", box_size=1, chunk_rows=2000)


@pytest.mark.parametrize(("chunk", "reach", "most"), [(0, 0.01, 0.1), (40, 0.07, 0.3), (74, 0.45, 1)])
def test_every_row_in_reach_comes_once_in_bounded_batches(uniform, monkeypatch, chunk, reach, most):
    monkeypatch.setattr(neighbourhood, "BATCH_ROWS", 3000)
    batches = [ids for _, ids in neighbourhood.nearby(uniform, uniform.read_points(chunk), reach, "id")]
    found = np.concatenate(batches)
    distance, _ = cKDTree(uniform.read("position", chunk), boxsize=1).query(uniform["position"].compute())
    assert set(uniform["id"].compute()[distance < reach]) <= set(found)
    assert len(set(found)) == len(found) <= most * len(uniform)
    assert max(map(len, batches)) < 3000 + 2000
