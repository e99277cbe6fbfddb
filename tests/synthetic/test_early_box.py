import numpy as np
import pytest

import popengine as pe
from popengine.report.reionization import baryon_figure
from popengine.statistics.thinning import thinned


def test_haloes_grow_with_time_and_gas_leaves_them_as_they_are(new_path):
    late, wet, early = (
        pe.synthetic_early_box(new_path(), box_size=3, redshift=redshift, galaxies=gas)
        for redshift, gas in [(6, False), (6, True), (12, False)]
    )
    assert late.provenance.synthetic
    assert len(late) / 27 == pytest.approx(800, rel=0.3)
    assert np.array_equal(late["mass"].compute(), wet["mass"].compute())
    assert (early["mass"] > 1e9).sum().compute() < (late["mass"] > 1e9).sum().compute() / 3
    with pytest.raises(pe.InputError, match="redshift is 0"):
        pe.synthetic_early_box(new_path(), box_size=3, redshift=0)


def test_a_figure_shows_the_same_few_haloes_of_each_bin_for_any_chunking(new_path):
    one, other = (
        pe.synthetic_early_box(new_path(), box_size=3, redshift=6, galaxies=True, chunk_rows=rows)
        for rows in (5000, 10**5)
    )
    bins = pe.characteristic_mass(one)
    mass = thinned(one, bins, ["mass"])["mass"]
    assert np.array_equal(mass, thinned(other, bins, ["mass"])["mass"])
    counts = np.histogram(np.log10(mass), np.append(bins["low"], 20))[0]
    assert counts == pytest.approx(np.minimum(bins["count"], 400), rel=0.2)
    figure = baryon_figure("Fractions", {"own": (one, bins)})
    x, y = figure.axes[0].collections[0].get_offsets().T
    assert np.array_equal(np.sort(x), np.sort(np.log10(mass)))
    assert y[x > 8.5].mean() == pytest.approx(1, abs=0.1)
    assert "SYNTHETIC" in figure.get_suptitle()
