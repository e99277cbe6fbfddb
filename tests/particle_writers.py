"""Synthetic lists of subhaloes' particles, in each format that matching reads."""

import h5py
import numpy as np


def as_members(table):
    order = np.argsort(table["subhalo_id"], kind="stable")
    ids, starts = np.unique(table["subhalo_id"][order], return_index=True)
    return dict(zip(ids, np.split(table["particle_id"][order], starts[1:]), strict=True))


def split(values, files):
    """Unevenly, and with one file empty."""
    return np.split(values, np.r_[0, np.linspace(0, len(values), files).astype(int)[1:-1]])


def write_files(folder, name, header, datasets, files=12):
    folder.mkdir(exist_ok=True)
    for number in range(files):
        with h5py.File(folder / f"{name}.{number}.hdf5", "w") as file:
            file.create_group("Header").attrs.update(dict.fromkeys(header, files) | {"Redshift": 0.1})
            if "NTask" in header:
                file.create_group("FOF")
            file.update({key: part for key, values in datasets.items() if len(part := split(values, files)[number])})
    return folder / f"{name}.*.hdf5"


def write_eagle(folder, members, hydro):
    """Even ids are dark matter. A hydro run has odd ones among them, and every group has unbound particles."""
    lists = [2 * (ids % 2**61) for ids in members.values()]
    lists = [np.column_stack([ids + 1, ids + 2**62 + 1, ids]).ravel() for ids in lists] if hydro else lists
    lengths = np.array([len(ids) for ids in lists], np.int32)
    datasets = {
        "IDs/ParticleID": np.concatenate([np.append(ids, [2, 4]) for ids in lists]).astype(np.uint64),
        "Subhalo/SubLength": lengths,
        "Subhalo/SubOffset": ((lengths + 2).cumsum() - lengths - 2).astype(np.int32),
    }
    return {"catalogue": write_files(folder, "eagle_subfind_tab", ["NTask"], datasets)}


def write_snapshot(folder, members, group_number):
    """Three subhaloes to a group, then its unbound particles, and a group with no subhalo after each."""
    lists = list(members.values())
    groups = [np.concatenate([*lists[k : k + 3], [7, 7]]) for k in range(0, len(lists), 3)]
    groups = [group for full in groups for group in (full, np.array([7]))]
    datasets = {
        "Group/GroupLenType": np.array([[9, len(group)] for group in groups], np.int32),
        "Subhalo/SubhaloLenType": np.array([[3, len(ids)] for ids in lists], np.int32),
        f"Subhalo/{group_number}": np.arange(len(lists)) // 3 * 2,
    }
    ids = {"PartType1/ParticleIDs": (np.concatenate([*groups, [7]]) % 2**62).astype(np.uint64)}
    return {
        "catalogue": write_files(folder, "fof_subhalo_tab", ["NumFiles"], datasets),
        "snapshot": write_files(folder, "snap", ["NumFilesPerSnapshot"], ids, files=5),
    }


def write_csv(folder, members, hydro):
    folder.mkdir()
    rows = "".join(f"{ids % 2**62};{subhalo}\n" for subhalo, particles in members.items() for ids in particles)
    (folder / "members.csv").write_text("PID;Sub\n5;-1\n" + rows)
    return {"source": folder / "members.csv", "columns": {"subhalo_id": "Sub", "particle_id": "PID"}}
