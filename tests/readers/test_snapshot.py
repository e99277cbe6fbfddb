import h5py
import numpy as np
import pytest

import popengine as pe
from tests.halo_writers import BOX, SWIFT_UNITS, TO_PHYSICAL, H, gadget_units
from tests.twins import assert_same_rows, by_id

COUNT, MASS = 6000, 4e9
POSITION = np.random.default_rng(0).random((COUNT, 3)) * BOX
CODES = ["gadget4", "arepo", "eagle", "swift"]


def write_snapshot(folder, code, files, order=None):
    """Synthetic particles at redshift 1. Of several files, the first is empty."""
    folder.mkdir()
    kpc, order = 1 if code == "arepo" else 1000, np.arange(COUNT) if order is None else order
    shares = [order[:0]] * (files > 1) + np.array_split(order, max(files - 1, 1))
    for number, rows in enumerate(shares):
        with h5py.File(folder / f"snap_050.{number}.hdf5", "w") as file:
            header = file.create_group("Header").attrs
            header.update({"NumPart_ThisFile": [0, len(rows)], "NumPart_Total": [0, COUNT], "Redshift": 1.0})
            header["NumFilesPerSnapshot"] = files
            datasets = {"ParticleIDs": np.uint64(rows + 1)}
            if code == "swift":
                header.update({"BoxSize": [BOX] * 3, "MassTable": [0, 0]})
                file.create_group("Units").attrs.update(SWIFT_UNITS)
                file.create_group("Cosmology").attrs["h"] = [H]
                datasets |= {"Coordinates": POSITION[rows], "Masses": np.full(len(rows), MASS / 1e10)}
            else:
                header.update({"BoxSize": BOX * H * 1000 / kpc, "MassTable": [0, MASS * H / 1e10]})
                place = {"gadget4": "Parameters", "arepo": "Header", "eagle": "Units"}[code]
                file.require_group(place).attrs.update(gadget_units(kpc))
                file[place if code == "gadget4" else "Header"].attrs["HubbleParam"] = H
                datasets["Coordinates"] = POSITION[rows] * H * 1000 / kpc
            for name, values in datasets.items() if len(rows) else ():
                file[f"PartType1/{name}"] = values
                if code == "swift":
                    file[f"PartType1/{name}"].attrs[TO_PHYSICAL] = [
                        1.98841e43 if name == "Masses" else 3.08567758e24 / 2
                    ]
    return folder


@pytest.mark.parametrize("code", CODES)
def test_every_code_gives_the_same_particles(tmp_path, new_path, code):
    particles = pe.ingest(write_snapshot(tmp_path / "s", code, 12), new_path())
    assert (particles.box_size, particles.redshift, particles.cosmology.h) == pytest.approx((BOX, 1, H))
    np.testing.assert_allclose(by_id(particles, "position"), POSITION, atol=1e-7)
    np.testing.assert_allclose(particles["mass"], MASS, rtol=1e-6)


def test_a_subsample_depends_on_the_seed_and_not_on_the_files(tmp_path, new_path):
    whole = write_snapshot(tmp_path / "whole", "arepo", 1)
    split = write_snapshot(tmp_path / "split", "arepo", 7, np.random.default_rng(1).permutation(COUNT))
    sample = pe.ingest(whole, new_path(), subsample=0.2, seed=3)
    assert_same_rows(pe.ingest(split, new_path(), subsample=0.2, seed=3), sample)
    assert abs(len(sample) - 1200) < 4 * np.sqrt(1200 * 0.8)
    np.testing.assert_allclose(sample["mass"], 5 * MASS, rtol=1e-6)
    shared = set(by_id(sample, "id")) & set(by_id(pe.ingest(whole, new_path(), subsample=0.2, seed=4), "id"))
    assert abs(len(shared) - 240) < 4 * np.sqrt(240)
    with pytest.raises(pe.InputError, match="made another way"):
        pe.ingest(whole, sample.path, subsample=0.2, seed=4)


def test_a_subsample_is_a_share_and_is_of_particles(ingest):
    for share, message in [(0, "must be a share"), (2, "must be a share"), ("all", "must be"), (0.5, "for snapshots")]:
        with pytest.raises(pe.InputError, match=message):
            ingest({"position": POSITION}, subsample=share)


def test_a_missing_file_is_refused_even_behind_a_virtual_one(tmp_path, new_path):
    folder = write_snapshot(tmp_path / "s", "swift", 3)
    with h5py.File(write_snapshot(tmp_path / "v", "swift", 1) / "snap_050.0.hdf5", "a") as file:
        layout, stated = h5py.VirtualLayout((COUNT, 3), float), dict(file["PartType1/Coordinates"].attrs)
        for half in (0, 1):
            source = h5py.VirtualSource(f"../s/snap_050.{half + 1}.hdf5", "PartType1/Coordinates", (COUNT // 2, 3))
            layout[half * COUNT // 2 : (half + 1) * COUNT // 2] = source
        del file["PartType1/Coordinates"]
        file.create_virtual_dataset("PartType1/Coordinates", layout).attrs.update(stated)
    np.testing.assert_allclose(by_id(pe.ingest(tmp_path / "v", new_path()), "position"), POSITION, atol=1e-7)
    (folder / "snap_050.2.hdf5").unlink()
    for source, message in [(folder, "chunks 2 are missing"), (tmp_path / "v", r"snap_050\.2\.hdf5 is missing")]:
        with pytest.raises(pe.InputError, match=message):
            pe.ingest(source, new_path())
