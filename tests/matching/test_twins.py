import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import popengine as pe
from popengine.matching import votes
from popengine.readers import reader
from tests.particle_writers import as_members, write_csv, write_eagle, write_snapshot
from tests.twins import by_id, seeds


def as_table(members):
    """From a mapping of each subhalo to its particles, most bound first."""
    sizes = [len(particles) for particles in members.values()]
    return {"subhalo_id": np.repeat(list(members), sizes), "particle_id": np.concatenate(list(members.values()))}


def brute_links(dmo, hydro):
    links = [
        (d, h)
        for d, one in dmo.items()
        for h, other in hydro.items()
        if len(set(one[:50]) & set(other)) >= 25 and len(set(other[:50]) & set(one)) >= 25
    ]
    return {d: h for d, h in links if sum(d == x or h == y for x, y in links) == 1}


def links_of(matched):
    return {d: h for d, h in zip(*by_id(matched, "id", "hydro_id"), strict=True) if h >= 0}


@pytest.fixture
def match(ingest, new_path):
    def match(dmo_ids, hydro_ids, **options):
        dmo, hydro = (
            ingest({"id": ids, "position": np.ones((len(ids), 3)), "stellar_mass": np.add(ids, 0.5)})
            for ids in (list(dmo_ids), list(hydro_ids))
        )
        return pe.match(dmo, hydro, new_path(), **options)

    return match


@pytest.fixture(scope="module")
def pair():
    return pe.synthetic_pair(box_size=20)


@pytest.fixture
def catalogues(pair, new_path):
    return pe.ingest(pair.dmo, new_path(), chunk_rows=200), pe.ingest(pair.hydro, new_path(), chunk_rows=300)


@given(seeds, st.sampled_from([23, 130, 2**20]), st.sampled_from([400, 2**22]))
def test_links_equal_brute_force_for_any_blocks(match, monkeypatch, seed, block_rows, join_rows):
    monkeypatch.setattr(reader, "BLOCK_ROWS", block_rows)
    monkeypatch.setattr(votes, "JOIN_ROWS", join_rows)
    rng = np.random.default_rng(seed)
    particles, runs = rng.choice(2**62, 900, replace=False), []
    for _ in range(2):
        # Each run cuts nearly the same line of particles in other places, and loses a few.
        line = particles[np.argsort(np.arange(900) + rng.normal(0, 8, 900))][rng.random(900) < 0.9]
        parts = np.split(line, np.sort(rng.choice(np.arange(1, len(line)), 11, replace=False)))
        parts = [rng.permutation(part) for part in parts] + [np.arange(30)]
        runs.append(dict(zip(rng.choice(2**40, 13, replace=False), parts, strict=True)))
    matched = match(*runs, dmo_particles=as_table(runs[0]), hydro_particles=as_table(runs[1]))
    assert links_of(matched) == brute_links(*runs)


def test_25_of_the_50_most_bound_are_needed_both_ways_and_a_tie_is_no_link(match):
    def block(start, count):
        return np.arange(start, start + count)

    dmo = {k: block(1000 * k, 200) for k in range(5)}
    hydro = {
        0: np.r_[block(25, 25), block(9000, 25)],  # just enough
        1: np.r_[block(1026, 24), block(1100, 99)],  # one short of the DMO subhalo's core
        2: np.r_[block(9100, 26), block(2000, 99)],  # one short of its own
        3: block(3000, 25),
        4: block(3025, 25),  # these two tie
        5: block(4000, 24),
    }
    assert links_of(match(dmo, hydro, dmo_particles=as_table(dmo), hydro_particles=as_table(hydro))) == {0: 0}


def test_the_synthetic_pairs_links_are_recovered_with_their_galaxies(pair, catalogues, new_path):
    matched = pe.match(*catalogues, new_path(), dmo_particles=pair.dmo_particles, hydro_particles=pair.hydro_particles)
    assert links_of(matched) == dict(zip(*pair.links.values(), strict=True))
    hydro_id, stars, mass = by_id(matched, "hydro_id", "stellar_mass", "mass")
    assert 0.9 < (hydro_id >= 0).mean() < 0.99  # some are split or disrupted
    np.testing.assert_array_equal(
        stars, np.where(hydro_id >= 0, by_id(catalogues[1], "stellar_mass")[hydro_id], np.nan)
    )
    fraction = pe.matched_fraction(matched)
    assert fraction["fraction"][0] == (hydro_id >= 0)[mass < 10**10.25].mean()
    assert (fraction["count"].sum(), matched.provenance.physics) == (len(matched), "dmo")


WRITERS = {
    "eagle": write_eagle,
    "arepo": lambda folder, members, hydro: write_snapshot(folder, members, "SubhaloGrNr"),
    "gadget4": lambda folder, members, hydro: write_snapshot(folder, members, "SubhaloGroupNr"),
    "csv": write_csv,
}


def written(form, pair, folder):
    return {
        f"{run}_particles": WRITERS[form](folder / run, as_members(getattr(pair, f"{run}_particles")), run == "hydro")
        for run in ("dmo", "hydro")
    }


@pytest.mark.parametrize("form", WRITERS)
def test_every_form_of_membership_gives_the_known_links(pair, catalogues, tmp_path, monkeypatch, form):
    monkeypatch.setattr(reader, "BLOCK_ROWS", 5000)
    matched = pe.match(*catalogues, tmp_path / "matched", **written(form, pair, tmp_path))
    assert links_of(matched) == dict(zip(*pair.links.values(), strict=True))


def test_offsets_from_group_lengths_are_those_that_a_real_gadget4_file_states(data, monkeypatch):
    from popengine.readers import membership

    with h5py.File(data / "formats" / "subfind_gadget4" / "hcai-chunk19" / "fof_subhalo_tab_264.19.hdf5") as file:
        first = int(file["Header"].attrs["Ngroups_Total"] - file["Header"].attrs["Ngroups_ThisFile"])
        group = file["Subhalo/SubhaloGroupNr"][:] - first
        columns = {
            "Group/GroupLenType": file["Group/GroupLenType"][:, 1],
            "Subhalo/SubhaloLenType": file["Subhalo/SubhaloLenType"][:, 1][group >= 0],
            "Subhalo/SubhaloGrNr": group[group >= 0],
        }
        stated = file["Subhalo/SubhaloOffsetType"][:, 1][group >= 0] - file["Group/GroupOffsetType"][0, 1]
    monkeypatch.setattr(membership, "_joined", lambda files, name, *others, entry=None: columns[name])
    snapshot = object.__new__(membership._Snapshot)
    snapshot._catalogue = []
    np.testing.assert_array_equal(snapshot._intervals()[0], stated)


def test_a_ready_made_table_may_be_tngs_and_only_its_one_to_one_links_count(match, tmp_path, caplog):
    with h5py.File(tmp_path / "subhalo_matching_to_dark.hdf5", "w") as file:
        file["Snapshot_99/SubhaloIndexDark_SubLink"] = np.int32([2, -1, 0, 3, 3, 1, 77])
        file["Snapshot_50/SubhaloIndexDark_SubLink"] = np.int32([0, 1])
    links = {
        "source": tmp_path / "subhalo_matching_to_dark.hdf5",
        "columns": {"dmo_id": "Snapshot_99/SubhaloIndexDark_SubLink"},
    }
    matched = match(range(5), range(5), links=links)
    assert links_of(matched) == {0: 2, 2: 0}
    np.testing.assert_array_equal(by_id(matched, "stellar_mass"), [2.5, np.nan, 0.5, np.nan, np.nan])
    assert "2 links are left out" in caplog.text
    assert links_of(match(range(5), range(5), links={"dmo_id": [4, 1], "hydro_id": [1, 3]})) == {1: 3, 4: 1}


CORE = as_table({0: np.arange(60)})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hydro_particles": None}, "either dmo_particles and hydro_particles, or links"),
        ({"links": {"dmo_id": [0]}}, "either dmo_particles"),
        ({"hydro_particles": as_table({0: np.arange(60) + 100})}, "No subhalo .* has a twin"),
        ({"hydro_particles": as_table({0: np.arange(60), 1: [5]})}, "Particle 5 is listed twice"),
        ({"hydro_particles": {"subhalo_id": [0, 1, 0], "particle_id": [1, 2, 3]}}, "subhalo 0 are not in consecutive"),
        ({"hydro_particles": {"subhalo_id": [-1], "particle_id": [1]}}, "No particle of the hydro run"),
        ({"hydro_particles": {"particle_id": [1]}}, "needs subhalo_id"),
        ({"hydro_particles": {"snapshot": "a.hdf5"}}, "must have `catalogue`"),
        ({"targets": ["sfr"]}, "cannot give sfr"),
    ],
)
def test_bad_input_is_refused_and_leaves_nothing(match, tmp_path, options, message):
    with pytest.raises(pe.InputError, match=message):
        match([0, 1], [0, 1], **{"dmo_particles": CORE, "hydro_particles": CORE} | options)
    assert len(list(tmp_path.iterdir())) == 2


def test_a_missing_file_or_a_catalogue_without_ids_is_refused(pair, catalogues, tmp_path):
    given = written("arepo", pair, tmp_path)
    with pytest.raises(pe.InputError, match="Give `snapshot` too"):
        pe.match(
            *catalogues, tmp_path / "m", **given | {"dmo_particles": {"catalogue": given["dmo_particles"]["catalogue"]}}
        )
    (tmp_path / "hydro" / "snap.3.hdf5").unlink()
    with pytest.raises(pe.InputError, match="Only 4 of the output's 5 files"):
        pe.match(*catalogues, tmp_path / "m", **given)
