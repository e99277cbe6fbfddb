import numpy as np
import pytest
from astropy import units as u
from astropy.cosmology import FlatLambdaCDM
from hypothesis import given
from hypothesis import strategies as st

import popengine as pe
from popengine.environment import tides
from tests.baryon_data import COSMOLOGY, dwarfs


def clumped(count, seed):
    rng, table = np.random.default_rng(seed), dwarfs(count, seed)
    table["position"][: count // 2] = rng.normal(0, 0.3, (count // 2, 3)) % 10  # around the box's corner
    table["mass"] = np.round(table["mass"], -6)  # with ties, as counts of particles have
    return table | {"virial_radius": np.cbrt(table["mass"]) / 150}


def by_id(catalogue, name="tidal_force"):
    return catalogue[name].compute()[np.argsort(catalogue["id"].compute())]


def equation_12(halos, periodic=True):
    position, mass = by_id(halos, "position"), by_id(halos, "mass")
    gap = position[:, None] - position
    distance = np.linalg.norm((gap + 5) % 10 - 5 if periodic else gap, axis=2) * 1000 / (1 + halos.redshift)
    hill = np.where((mass >= mass[:, None]) & (distance > 0), distance * np.cbrt(mass[:, None] / 3 / mass), np.inf)
    return by_id(halos, "virial_radius") / hill.min(axis=1)


@given(st.integers(1, 300), st.integers(0, 99), st.sampled_from([40, 130]), st.sampled_from([0, 5, 60]), st.booleans())
def test_tides_equal_brute_force_for_any_chunking(ingest, new_path, monkeypatch, count, seed, rows, giants, zoom):
    table, options = clumped(count, seed), {"box_size": 10, "redshift": 7, "zoom": zoom}
    monkeypatch.setattr(tides, "MOST_GIANTS", count)
    whole = pe.tidal_forces(ingest(table, **options), new_path())
    monkeypatch.setattr(tides, "MOST_GIANTS", giants)
    chunked = pe.tidal_forces(ingest(table, chunk_rows=rows, **options), new_path())
    assert np.array_equal(by_id(chunked), by_id(whole))
    assert by_id(whole) == pytest.approx(equation_12(whole, periodic=not zoom), rel=1e-6)


def test_a_task_reads_only_its_surroundings_yet_feels_a_far_giant(ingest, new_path, monkeypatch):
    table = dwarfs(40_000)
    table["mass"] = table["mass"].clip(max=1e11)
    table["mass"][0], table["position"][0] = 1e13, (5, 5, 5)
    halos = ingest(table, box_size=10, redshift=7, cosmology=COSMOLOGY, chunk_rows=1000)
    expected, read, nearby = by_id(pe.tidal_forces(halos, new_path())), [], tides.nearby

    def counted(*arguments):
        for batch in nearby(*arguments):
            read.append(len(batch[0]))
            yield batch

    monkeypatch.setattr(tides, "MOST_GIANTS", 2000)
    monkeypatch.setattr(tides, "nearby", counted)
    found = pe.tidal_forces(halos, new_path())
    assert np.array_equal(by_id(found), expected)
    assert 0 < max(read) < len(halos) / 2
    # By astropy, the comoving radius that holds the giant at Bryan & Norman's overdensity.
    universe = FlatLambdaCDM(70, 0.3)
    x = universe.Om(7) - 1
    density = (18 * np.pi**2 + 82 * x - 39 * x**2) * universe.critical_density(7)
    radius = 8 * np.cbrt(1e13 * u.Msun / density / (4 / 3 * np.pi)).to_value(u.Mpc)
    distance = np.linalg.norm(table["position"][1:] - 5, axis=1)
    from_giant = radius * np.cbrt(3) / distance
    assert (expected[1:] > from_giant * (1 - 1e-5)).all()
    assert np.isclose(expected[1:], from_giant, rtol=1e-5)[distance > 4].sum() > 1000
    assert "instantaneous" in found.provenance.tidal_force
    assert "Bryan & Norman" in found.provenance.tidal_force


def test_lighter_massless_and_coincident_haloes_change_nothing(ingest, new_path):
    table = clumped(200, 0)
    table["mass"][:2], table["position"][3], table["mass"][3] = (0, np.nan), table["position"][2], table["mass"][2]
    every = by_id(pe.tidal_forces(ingest(table, box_size=10, redshift=7), new_path()))
    heavy = pe.tidal_forces(ingest(table, box_size=10, redshift=7, where={"mass": (1e7, None)}), new_path())
    assert np.array_equal(by_id(heavy), every[table["mass"] >= 1e7])
    assert np.isnan(every[:2]).all()
    assert 0 < every[2] < np.inf
    assert every[np.nanargmax(table["mass"])] == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cosmology": COSMOLOGY}, "needs the haloes' redshift"),
        ({"redshift": 7, "cosmology": {"h": 0.7}}, "no virial_radius.*needs omega_m"),
        ({"redshift": 7, "cosmology": COSMOLOGY, "partial": True}, "whole volume"),
    ],
)
def test_what_is_lacking_is_named(ingest, new_path, options, message):
    with pytest.raises(pe.InputError, match=message):
        pe.tidal_forces(ingest(dwarfs(10), **options), new_path())


def test_real_haloes_tides_follow_those_of_consistent_trees(data, new_path):
    (path,) = (data / "formats" / "consistent_trees").glob("*/*.list")
    rows = np.loadtxt(path)
    rows = rows[np.argsort(rows[:, 1])]
    ours = by_id(pe.tidal_forces(pe.ingest(path, new_path()), new_path()))
    known = np.isin(rows[:, 36], rows[:, 1]) & (rows[:, 35] > 0)  # the file holds the neighbour that Tidal_ID names
    ours, own, other = ours[known], rows[known], rows[np.searchsorted(rows[:, 1], rows[known, 36])]
    distance = 1000 * np.linalg.norm((own[:, 17:20] - other[:, 17:20] + 125) % 250 - 125, axis=1)
    from_that_one = own[:, 11] / distance * np.cbrt(3 * other[:, 10] / own[:, 10])
    assert (known.sum(), np.isclose(ours, from_that_one, rtol=1e-3).sum()) == (392, 350)
    assert np.corrcoef(np.log([ours, own[:, 35]]))[0, 1] > 0.96
    assert np.median(own[:, 35] / ours) == pytest.approx(1.42, abs=0.01)
    # It takes the neighbour's NFW mass within the separation, even past the virial radius.
    within, virial = (np.log1p(x) - x / (1 + x) for x in np.array([distance, other[:, 11]]) / other[:, 12])
    assert np.median(own[:, 35] / (from_that_one * np.cbrt(within / virial))) == pytest.approx(0.97, abs=0.01)
