import json

import numpy as np
import pytest
from scipy.spatial import cKDTree

import popengine as pe
from popengine.synthetic import field
from popengine.synthetic.box import SyntheticReader
from popengine.synthetic.subhalos import HOST_EXTENT, r200c
from tests.twins import assert_same_rows


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    return pe.synthetic_box(tmp_path_factory.mktemp("large") / "halos.zarr", box_size=400)


def test_a_box_depends_on_its_seed_and_not_on_its_chunks_or_galaxies(box, new_path):
    assert_same_rows(pe.synthetic_box(new_path(), box_size=50, chunk_rows=777), box)
    np.testing.assert_array_equal(pe.synthetic_box(new_path(), box_size=50, galaxies=True)["vmax"], box["vmax"])
    assert len(pe.synthetic_box(new_path(), box_size=50, seed=1)) != len(box)
    assert box.provenance.synthetic


def test_the_field_is_periodic_the_same_in_any_tile_and_has_its_stated_variance():
    axis = np.linspace(0, 400, 81)
    *_, (_, whole, variance) = field.octave_sums([axis] * 3, 400, seed=0)
    *_, (_, tile, _) = field.octave_sums([axis[70:], axis[:9], axis[30:40]], 400, seed=0)
    np.testing.assert_allclose(tile, whole[70:, :9, 30:40], atol=1e-12)
    np.testing.assert_allclose(whole[0], whole[-1], atol=1e-12)
    assert whole.var() == pytest.approx(variance, rel=0.03)


def test_satellites_lie_inside_their_hosts(box):
    position, host_mass, mass, satellite = (
        box[n].compute() for n in ["position", "host_m200c", "mass", "is_satellite"]
    )
    near = cKDTree(position[~satellite], boxsize=50).query_ball_point(
        position[satellite], HOST_EXTENT * r200c(host_mass[satellite]) / 1000 + 1e-5
    )
    assert all(own in host_mass[~satellite][rows] for own, rows in zip(host_mass[satellite], near, strict=True))
    assert (mass[satellite] < host_mass[satellite]).all()


def test_it_has_p_millenniums_number_density(large):
    assert len(large) / 400**3 == pytest.approx(0.088, rel=0.02)
    assert large["mass"].min() >= 1e10
    assert 0.2 < large["is_satellite"].mean() < 0.35


def test_its_hosts_have_eagles_mass_function(large, data):
    mass, *_, count = np.loadtxt(data / "observed" / "EAGLE_SMHM_M200_L100N1504_z0p0.txt").T
    resolved = (mass > 1.5e10) & (count >= 20)
    edges = np.append(np.log10(mass[resolved]) - 0.1, np.log10(mass[resolved][-1]) + 0.1)
    found = pe.mass_function(large, column="host_m200c", log_edges=edges, where={"is_satellite": False})
    in_eagles_volume, count = found["count"] / 4**3, count[resolved]
    assert (np.abs(in_eagles_volume - count) < 0.25 * count + 2 * np.sqrt(count)).all()


def test_once_populated_its_wp_is_within_a_factor_of_two_of_the_papers(large, data, new_path):
    model = pe.train(pe.synthetic_training_table(), params={}, evaluate=False)
    galaxies = pe.populate(large, model, new_path())
    edges = np.logspace(-1.5, 2.1, 19)[2:16]  # the bins that cover 0.1 to 20 Mpc/h
    for log_mass, published in json.loads((data / "lovell2022" / "clustering_wp_all.json").read_text())[
        "Pmill"
    ].items():
        where = {"stellar_mass": (10 ** float(log_mass), 10 ** (float(log_mass) + 0.5))}
        found = pe.wp(galaxies, rp_edges=[f"{edge} Mpc/h" for edge in edges], pi_max="20 Mpc/h", where=where)
        ratio, error = (found[name].value / published[2:15] for name in ("wp", "wp_error"))
        # In an eighth of the volume, the innermost bin of the most massive galaxies has some tens of pairs.
        assert (ratio + 2 * error).min() > 0.5 and (ratio - 2 * error).max() < 2, (log_mass, ratio)


@pytest.mark.parametrize("box_size", [1, 1e6])
def test_a_size_past_the_limits_is_refused(new_path, box_size):
    with pytest.raises(pe.InputError, match="from 10 to 10,000 Mpc"):
        pe.synthetic_box(new_path(), box_size=box_size)


@pytest.mark.parametrize(("box_size", "chunk_rows"), [(30, 700), (165, 9000)])
def test_a_box_written_in_order_is_the_one_that_the_sort_gives(tmp_path, monkeypatch, box_size, chunk_rows):
    options = {"box_size": box_size, "chunk_rows": chunk_rows, "columns": ["mass", "vmax"]}
    by_sorting = pe.ingest(
        SyntheticReader(box_size, columns=["mass", "vmax"]), tmp_path / "a", where={"mass": (0, None)}
    )
    monkeypatch.setattr("popengine.transfer.building.spill", None)
    in_order = pe.synthetic_box(tmp_path / "b", **options)
    assert set(in_order) == {"id", "position", "mass", "vmax"}
    assert_same_rows(in_order, by_sorting)
    np.testing.assert_array_equal(in_order.read_index().first_row, by_sorting.read_index().first_row)
