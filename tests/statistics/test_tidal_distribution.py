import numpy as np
import pytest
from scipy import stats

import popengine as pe
from tests.baryon_data import dwarfs, real_logs


def bimodal(count):
    rng = np.random.default_rng(1)
    logs = np.where(rng.random(count) < 0.2, rng.normal(-1.8, 0.06, count), rng.normal(-0.4, 0.35, count))
    return dwarfs(count) | {"tidal_force": np.where(np.arange(count) < 100, 0, 10**logs)}


def test_two_planted_gaussians_are_found_and_the_peak_is_the_upper_though_it_is_the_shorter(ingest):
    table = bimodal(40_000)
    found = pe.tidal_distribution(ingest(table, chunk_rows=9000))
    forces = table["tidal_force"][~table["is_satellite"] & (table["tidal_force"] > 0)]
    assert np.array_equal(found["count"], np.histogram(np.log10(forces), np.append(found["low"], found["high"][-1]))[0])
    parameters = [value for gaussian in found.meta["gaussians"] for value in gaussian.values()]
    assert parameters == pytest.approx([0.2, -1.8, 0.06, 0.8, -0.4, 0.35], abs=0.01)
    assert np.log10(found.meta["peak"]) == pytest.approx(parameters[4], abs=0.002)
    assert found.meta["share_below_peak"] == pytest.approx((forces < found.meta["peak"]).mean(), abs=0.003)


def test_the_real_haloes_have_a_small_low_peak_and_half_lie_below_the_upper_as_in_the_paper(data, ingest):
    halos = ingest({"position": dwarfs(4821)["position"], "tidal_force": 10 ** real_logs(data)[:, 0]})
    meta = pe.tidal_distribution(halos, all_distinct=True).meta
    assert meta["gaussians"][0]["weight"] < 0.1
    assert meta["gaussians"][0]["mean"] < -1.5
    assert meta["share_below_peak"] == pytest.approx(0.5, abs=0.06)


def test_redrawn_tides_follow_the_distribution_below_the_peak_for_any_chunking(ingest, new_path):
    table = bimodal(10_000)
    halos = ingest(table)
    distribution = pe.tidal_distribution(halos)
    one, chunked, reseeded = (
        pe.redraw_tides(own, new_path(), distribution=distribution, seed=seed)["tidal_force"].compute()
        for own, seed in [(halos, 0), (ingest(table, chunk_rows=3000), 0), (halos, 1)]
    )
    own, peak = halos["tidal_force"].compute(), distribution.meta["peak"]
    assert np.array_equal(one, chunked)
    assert np.array_equal(one == reseeded, own == 0)
    assert one.max() <= peak
    assert stats.ks_2samp(one[one > 0], own[(own > 0) & (own < peak)]).statistic < 0.025


def test_too_few_haloes_have_no_fit(ingest, new_path):
    halos = ingest(bimodal(120))
    distribution = pe.tidal_distribution(halos)
    assert distribution.meta["peak"] is None
    with pytest.raises(pe.InputError, match="enough haloes"):
        pe.redraw_tides(halos, new_path(), distribution=distribution)
