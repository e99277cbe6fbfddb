"""One battery for all readers, on the same haloes."""

import re
import shutil

import numpy as np
import pytest

import popengine as pe
from popengine.readers import reader, text
from popengine.readers.formats import find_files
from tests.halo_writers import BOX, FINDERS, HALOS, TABLES, H
from tests.twins import by_id

FORMATS = FINDERS | TABLES
NUMBERED = ["arepo", "gadget4", "eagle", "lgadget3", "rockstar blocks", "compaso"]
PRECISION = {"compaso": 1e-4, "soap": 2e-6, "eagle": 1e-5}  # its radii have 15 bits; the last takes a difference


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    made = {}

    def original(format):
        if format not in made:
            folder = tmp_path_factory.mktemp("format")
            made[format] = folder, *FORMATS[format][0](folder, 1.0)
        return made[format]

    return original


@pytest.fixture
def written(originals, tmp_path, format):
    """A copy of the files to spoil, in order, and a function that ingests them."""
    folder, source, options = originals(format)
    shutil.copytree(folder, tmp_path / "files")
    source = tmp_path / "files" / source.relative_to(folder)
    return find_files(source), lambda **more: pe.ingest(source, tmp_path / "halos.zarr", **options | more)


def assert_true_values(halos, format, rows):
    np.testing.assert_array_equal(by_id(halos, "id"), np.flatnonzero(rows))
    for name in FORMATS[format][1]:
        precision = {"rtol": PRECISION.get(format, 1e-6), "atol": 1e-5 * (name == "position")}
        np.testing.assert_allclose(by_id(halos, name), HALOS[name][rows], err_msg=name, **precision)


def assert_refused(ingest, tmp_path, message):
    with pytest.raises(pe.InputError, match=message):
        ingest()
    assert [path.name for path in tmp_path.iterdir() if "halos" in path.name] == []


@pytest.mark.parametrize("format", FORMATS)
def test_the_same_haloes_come_out_of_every_format(written, format):
    halos = written[1]()
    assert_true_values(halos, format, np.ones(len(HALOS["id"]), bool))
    assert (halos.box_size, halos.redshift, halos.cosmology.h, halos.partial) == pytest.approx((BOX, 1, H, False))
    allowed = {"compaso": {"is_satellite", "virial_radius"}}.get(format, {"m200c"} if format in TABLES else set())
    assert set(halos) & set(HALOS) - FORMATS[format][1] == allowed
    if "host_m200c" in halos.columns:
        assert halos.header.ingested.missing["host_m200c"] == np.isnan(HALOS["host_m200c"]).sum() > 1


@pytest.mark.parametrize("format", FORMATS)
def test_a_cut_keeps_hosts_that_it_drops_whatever_the_blocks(written, format, monkeypatch):
    monkeypatch.setattr(reader, "BLOCK_ROWS", 5)
    monkeypatch.setattr(text, "BLOCK_BYTES", 1000)
    halos, kept = written[1](where={"vmax": (300, None)}, chunk_rows=20), HALOS["vmax"] >= 300
    assert_true_values(halos, format, kept)
    assert halos.header.ingested.dropped == {"outside the cut": (~kept).sum()}


@pytest.mark.parametrize("lost", [0, 5, -1])
@pytest.mark.parametrize("format", NUMBERED)
def test_a_missing_file_is_refused_unless_a_part_is_wanted(written, format, tmp_path, lost):
    files, ingest = written
    files[lost].unlink()
    assert_refused(ingest, tmp_path, "missing.*partial=True")
    part = ingest(partial=True)
    assert part.partial and 0 < len(part) < len(HALOS["id"])
    if format in ("arepo", "gadget4", "eagle"):
        ids, host = by_id(part, "id", "host_m200c")
        np.testing.assert_allclose(by_id(part, "mass"), HALOS["mass"][ids], rtol=1e-6)
        np.testing.assert_allclose(host[host > 0], HALOS["host_m200c"][ids][host > 0], rtol=1e-6)
        assert (host > 0).mean() > 0.6


@pytest.mark.parametrize("format", FORMATS)
def test_a_truncated_file_is_refused_by_name(written, format, tmp_path):
    files, ingest = written
    path = files[-1] / "x" / "c" / "0" if format == "zarr" else files[-1]
    contents = path.read_bytes()
    path.write_bytes(contents[: len(contents.rstrip(b"\0")) - 40])
    assert_refused(ingest, tmp_path, re.escape(files[-1].name))


@pytest.mark.parametrize("format", FORMATS)
def test_a_copy_of_a_file_is_refused_by_name(written, format, tmp_path):
    files, ingest = written
    copy = files[-1].with_name(re.sub(r"(\d+)(?=[^\d]*(5|\.h5)?$)", r"0\1", files[-1].name, count=1))
    copy = copy if copy != files[-1] and "hdf" not in copy.name else files[-1].with_name("copy_" + files[-1].name)
    (shutil.copytree if format == "zarr" else shutil.copy)(files[-1], copy)
    assert_refused(ingest, tmp_path, re.escape(copy.name))


@pytest.mark.parametrize("format", [*NUMBERED, "hlist", "rockstar list"])
def test_files_of_two_snapshots_are_refused_by_name(written, format, tmp_path):
    files, ingest = written
    (tmp_path / "later").mkdir()
    later = find_files(FORMATS[format][0](tmp_path / "later", 0.5)[0])[-1]
    mixed = files[-1] if len(files) > 1 else files[0].with_name("hlist_out_8.list")
    shutil.copy(later, mixed)
    assert_refused(ingest, tmp_path, f"(?=.*{re.escape(mixed.name)}).*different outputs")


@pytest.mark.parametrize("format", ["rockstar list", "rockstar blocks", "hlist", "csv", "database export", "ecsv"])
@pytest.mark.parametrize("fault", ["word", "repeat"])
def test_a_bad_row_is_refused_by_file_and_line(written, format, tmp_path, fault):
    files, ingest = written
    lines = files[-1].read_text().splitlines(keepends=True)
    lines[-2] = lines[-3] if fault == "repeat" else re.sub(r"\d+\.\d{9,}", "lots", lines[-2])
    files[-1].write_text("".join(lines))
    cause = "duplicate" if fault == "repeat" else "'lots'"
    assert_refused(ingest, tmp_path, f"{cause}.*line {len(lines) - 1} of {re.escape(files[-1].name)}")
