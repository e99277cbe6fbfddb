"""Synthetic SUBFIND files in AREPO's form, written from its specification."""

import h5py
import numpy as np

H, REDSHIFT, BOX = 0.7, 1.0, 35_000.0


def write_subfind(folder, *, files=12, seed=0, name="fof_subhalo_tab_050", **header):
    """Groups and subhaloes are split among the files independently, and some files are empty."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(0, 9, 60)
    host = np.repeat(np.arange(len(sizes)), sizes).astype(np.int32)
    first = np.where(sizes > 0, sizes.cumsum() - sizes, -1).astype(np.int32)
    subhalo = {
        "SubhaloPos": rng.random((len(host), 3), np.float32) * np.float32(BOX),
        "SubhaloVel": rng.normal(0, 200, (len(host), 3)).astype(np.float32),
        "SubhaloGrNr": host,
        **{
            f"Subhalo{column}": rng.uniform(1, 90, len(host)).astype(np.float32)
            for column in ["Mass", "HalfmassRad", "Vmax", "VmaxRad", "VelDisp"]
        },
    }
    group = {
        "GroupFirstSub": first,
        "GroupPos": np.where(sizes[:, None] > 0, subhalo["SubhaloPos"][first], 1),
        "Group_M_Crit200": np.where(np.arange(len(sizes)) == host[-1], 0, rng.uniform(1, 900, len(sizes))),
    }
    cuts = {
        "Group": np.linspace(0, len(sizes), files).astype(int),
        "Subhalo": np.linspace(0, len(host), files).astype(int),
    }
    folder.mkdir(exist_ok=True)
    for number in range(files):
        with h5py.File(folder / f"{name}.{number}.hdf5", "w") as file:
            rows = {}
            for kind, table in [("Group", group), ("Subhalo", subhalo)]:
                start, stop = np.insert(cuts[kind], 1, cuts[kind][1])[number : number + 2]  # file 1 is empty
                rows[kind] = np.int32(stop - start)
                file.create_group(kind)
                for column, values in table.items() if stop > start else ():
                    file[kind][column] = values[start:stop]
            file.create_group("Header").attrs.update(
                {
                    "BoxSize": BOX,
                    "Redshift": REDSHIFT,
                    "Time": 1 / (1 + REDSHIFT),
                    "HubbleParam": H,
                    "Omega0": 0.3,
                    "OmegaLambda": 0.7,
                    "NumFiles": np.int32(files),
                    "Ngroups_ThisFile": rows["Group"],
                    "Ngroups_Total": np.int32(len(sizes)),
                    "Nsubgroups_ThisFile": rows["Subhalo"],
                    "Nsubgroups_Total": np.int32(len(host)),
                }
                | header
            )
            file.create_group("Parameters").attrs.update(
                {"UnitLength_in_cm": 3.085678e21, "UnitMass_in_g": 1.989e43, "UnitVelocity_in_cm_per_s": 1e5}
            )
    return subhalo, group
