"""One set of synthetic haloes at redshift 1, written in each format from its specification.

A writer takes a folder and a redshift, and returns the source with what the user must add. Where a format allows,
there are twelve files, one of them empty, and hosts lie in other files than their satellites.
"""

import gzip
import struct
from functools import partial

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml
import zarr
from astropy.table import Table
from numcodecs import blosc

H, BOX, FILES, PARTICLE = 0.7, 100.0, 12, 2e8
GALAXY = ("stellar_mass", "gas_mass", "black_hole_mass", "sfr", "metallicity", "stellar_velocity_dispersion")


def _halos():
    """In popengine's units. Hosts are far apart; their satellites are inside them, some across the box's faces."""
    rng = np.random.default_rng(6)
    sizes = rng.integers(1, 7, 27)
    group = np.repeat(np.arange(27), sizes)
    count, central = len(group), sizes.cumsum() - sizes
    satellite = central[group] != np.arange(count)
    sites = np.indices((3, 3, 3)).reshape(3, -1).T * 30 + 0.05
    m200c = rng.uniform(1e12, 9e12, count)
    m200c[central[sizes.argmax()]] = np.nan  # which finders write as 0
    spread = {"vmax": 200, "half_mass_radius": 40, "vmax_radius": 20, "virial_ratio": 0.4, "potential_energy": -1e16}
    spread |= dict(zip(GALAXY, [1e10, 1e9, 1e7, 2, 0.01, 90], strict=True))
    halos = {
        "id": np.arange(count),
        "position": (sites[group] + rng.uniform(-0.2, 0.2, (count, 3)) * satellite[:, None]) % BOX,
        "velocity": rng.normal(0, 300, (count, 3)),
        "mass": rng.integers(100, 9000, count) * PARTICLE,
        "virial_radius": np.where(satellite, rng.uniform(20, 90, count), rng.uniform(300, 500, count)),
        "is_satellite": satellite,
        "m200c": m200c,
        "host_m200c": m200c[central[group]],
        **{name: scale * rng.uniform(1, 2, count) for name, scale in spread.items()},
    }
    return halos, group, central


HALOS, GROUP, CENTRAL = _halos()
COUNT, RANK = len(GROUP), np.arange(len(GROUP)) - CENTRAL[GROUP]
HOST = np.where(RANK > 0, CENTRAL[GROUP], -1)
M200C = np.nan_to_num(HALOS["m200c"])


def shares(count):
    cuts = np.linspace(0, count, FILES).astype(int)
    cuts = np.insert(cuts, 1, cuts[1])  # file 1 is empty
    return [slice(*cuts[k : k + 2]) for k in range(FILES)]


def group_shares():
    """Unlike the subhaloes' shares, so that hosts fall in other files."""
    cuts = (np.linspace(0, 1, FILES + 1) ** 2 * len(CENTRAL)).astype(int)
    return [slice(*cuts[k : k + 2]) for k in range(FILES)]


def by_type(**columns):
    table = np.zeros((COUNT, 6))
    for name, values in columns.items():
        table[:, {"gas": 0, "dark": 1, "stars": 4}[name]] = values
    return table


def _subfind_files(folder, name, tables, header, attributes=None):
    for number in range(FILES):
        rows = dict(zip(tables, [group_shares()[number], shares(COUNT)[number]], strict=True))
        with h5py.File(folder / f"{name}.{number}.hdf5", "w") as file:
            for kind, table in tables.items():
                file.create_group(kind)
                for column, values in table.items() if rows[kind].stop > rows[kind].start else ():
                    file[kind][column] = np.float32(values[rows[kind]]) if values.dtype == float else values[rows[kind]]
                    file[kind][column].attrs.update((attributes or {}).get(column, {}))
            for place, stated in header(*(part.stop - part.start for part in rows.values())).items():
                file.create_group(place).attrs.update(stated)


def gadget_units(length):
    return {"UnitLength_in_cm": 3.085678e21 * length, "UnitMass_in_g": 1.989e43, "UnitVelocity_in_cm_per_s": 1e5}


def write_gadget(folder, z, *, version4):
    kpc, mass = (1000 if version4 else 1), H / 1e10
    radius, position = H / kpc * (1 if version4 else 1 + z), HALOS["position"] * 1000 * H / kpc
    links = {"SubhaloGroupNr": GROUP, "SubhaloRankInGr": RANK} if version4 else {"SubhaloGrNr": np.int32(GROUP)}
    galaxies = {
        "SubhaloMassType": by_type(gas=HALOS["gas_mass"], stars=HALOS["stellar_mass"]) * mass,
        "SubhaloBHMass": HALOS["black_hole_mass"] * mass,
        "SubhaloSFR": HALOS["sfr"],
        "SubhaloStarMetallicity": HALOS["metallicity"],
    }
    subhalos = {
        "SubhaloPos": position,
        "SubhaloVel": HALOS["velocity"],
        "SubhaloMass": HALOS["mass"] * mass,
        "SubhaloHalfmassRad": HALOS["half_mass_radius"] * radius,
        "SubhaloVmax": HALOS["vmax"],
        "SubhaloVmaxRad": HALOS["vmax_radius"] * radius,
        **links,
        **({} if version4 else galaxies),
    }
    groups = {"GroupFirstSub": CENTRAL, "GroupPos": position[CENTRAL], "Group_M_Crit200": M200C[CENTRAL] * mass}
    word, whole = ("Nsubhalos", np.uint64) if version4 else ("Nsubgroups", np.int32)
    cosmology = {"HubbleParam": H, "Omega0": 0.3, "OmegaLambda": 0.7}

    def header(groups, subhalos):
        counts = {"Ngroups_ThisFile": groups, "Ngroups_Total": 27, f"{word}_ThisFile": subhalos, f"{word}_Total": COUNT}
        stated = {"BoxSize": BOX * 1000 * H / kpc, "Redshift": z, "NumFiles": np.int32(FILES)}
        stated |= {name: whole(count) for name, count in counts.items()}
        return {"Header": stated | ({} if version4 else cosmology), "Parameters": gadget_units(kpc) | cosmology}

    _subfind_files(folder, "fof_subhalo_tab_050", {"Group": groups, "Subhalo": subhalos}, header)
    return folder, {}


def write_eagle(folder, z):
    def scaling(cgs, h, a):
        return {"CGSConversionFactor": cgs, "h-scale-exponent": np.float32(h), "aexp-scale-exponent": np.float32(a)}

    length, mass, speed = scaling(3.085678e24, -1, 1), scaling(1.989e43, -1, 0), scaling(1e5, 0, 0)
    kinetic, within = -HALOS["potential_energy"] * HALOS["virial_ratio"], "ApertureMeasurements/{}/030kpc".format
    masses = by_type(gas=HALOS["gas_mass"], stars=HALOS["stellar_mass"]) * H / 1e10
    subhalos = {
        "CentreOfPotential": (HALOS["position"] * H, length),
        "Velocity": (HALOS["velocity"], speed),
        "Mass": (HALOS["mass"] * H / 1e10, mass),
        "MassType": (3 * masses, mass),
        "HalfMassRad": (by_type(dark=HALOS["half_mass_radius"] * H / 1000), length),  # physical, and mislabelled
        "Vmax": (HALOS["vmax"], speed),
        "VmaxRadius": (HALOS["vmax_radius"] * H / 1000 * (1 + z), length),
        "KineticEnergy": (kinetic * H / 1e10, {}),
        "ThermalEnergy": (kinetic * H / 1e11, {}),
        "TotalEnergy": ((HALOS["potential_energy"] + 1.1 * kinetic) * H / 1e10, {}),
        "GroupNumber": (np.int32(GROUP + 1), {}),
        "SubGroupNumber": (np.int32(RANK), {}),
        "BlackHoleMass": (HALOS["black_hole_mass"] * H / 1e10, mass),
        "Stars/Metallicity": (HALOS["metallicity"], {}),
        "StarFormationRate": (3 * HALOS["sfr"], {}),
        within("Mass"): (masses, mass),
        within("SFR"): (HALOS["sfr"], {}),
        within("VelDisp"): (HALOS["stellar_velocity_dispersion"], scaling(1e5, 0, 0.5)),  # mislabelled
    }
    groups = {
        "FirstSubhaloID": (CENTRAL, {}),
        "GroupCentreOfPotential": (HALOS["position"][CENTRAL] * H, length),
        "Group_M_Crit200": (M200C[CENTRAL] * H / 1e10, mass),
    }

    def header(groups, subhalos):
        stated = {"BoxSize": BOX * H, "Redshift": z, "HubbleParam": H, "Omega0": 0.3, "NTask": FILES}
        counts = {"Ngroups": groups, "Nsubgroups": subhalos, "TotNgroups": 27, "TotNsubgroups": COUNT}
        return {"Header": stated | counts, "Units": gadget_units(1000)}

    tables = {kind: {n: v for n, (v, _) in own.items()} for kind, own in [("FOF", groups), ("Subhalo", subhalos)]}
    attributes = {name: stated for name, (_, stated) in (groups | subhalos).items()}
    _subfind_files(folder, "eagle_subfind_tab_019_z001p004", tables, header, attributes)
    return folder, {"units": {"vmax_radius": "cMpc/h", "potential_energy": "1e10 Msun km2 / (s2 h)"}}


def write_lgadget(folder, z, *, order="<", width=4, options=False):
    def packed(rows, *arrays):
        return b"".join(np.asarray(values[rows], order + kind).tobytes() for kind, values in arrays)

    real, spare, numbers = f"f{width}", np.full((COUNT, 9), 7.0), 5 * np.arange(27) + 2**33
    shuffled, one, three = np.random.default_rng(0).permutation(27), (real, spare[:, 0]), (real, spare[:, :3])
    groups = [("i4", RANK), ("i4", RANK), ("i8", numbers[shuffled]), three, three, three, one]
    groups += [(real, M200C[CENTRAL][shuffled] * H / 1e10), one, one, *[one] * 3 * options, ("i4", RANK), ("i4", RANK)]
    subhalos = [("i4", np.rint(HALOS["mass"] / PARTICLE)), ("i4", RANK), ("i8", numbers[GROUP]), ("i8", RANK)]
    subhalos += [(real, HALOS["position"] * H), (real, HALOS["velocity"]), three, three, one, (real, HALOS["vmax"])]
    subhalos += [(real, HALOS[name] * H / 1000) for name in ("vmax_radius", "half_mass_radius")]
    subhalos += [*[(real, spare[:, :6])] * options, one, (real, HALOS["potential_energy"] / 1e10), (real, spare)]
    for number, (hosts, rows) in enumerate(zip(group_shares(), shares(COUNT), strict=True)):
        counts = hosts.stop - hosts.start, 27, 0, round(1e6 * z), FILES, rows.stop - rows.start, COUNT
        contents = struct.pack(order + "iqiqiiq", *counts) + packed(hosts, *groups) + packed(rows, *subhalos)
        (folder / f"subhalo_tab_050.{number}").write_bytes(contents)
    units = {"position": "cMpc/h", "host_m200c": "1e10 Msun/h", "potential_energy": "1e10 Msun km2 / s2"}
    units |= dict.fromkeys(["half_mass_radius", "vmax_radius"], "pMpc/h")
    return folder, described(z) | {"units": units, "provenance": {"particle_mass": f"{PARTICLE * H} Msun/h"}}


def described(z):
    return {"box_size": f"{BOX * H} Mpc/h", "redshift": z, "cosmology": {"h": H}}


def text_rows(columns, rows=slice(None), separator=" "):
    cells = zip(*(np.broadcast_to(values, COUNT)[rows].tolist() for values in columns.values()), strict=True)
    return "".join(separator.join(map(str, row)) + "\n" for row in cells)


def rockstar_columns(z):
    radius = H * (1 + z)
    return {
        **dict(zip(["x", "y", "z"], HALOS["position"].T * H, strict=True)),
        **dict(zip(["vx", "vy", "vz"], HALOS["velocity"].T, strict=True)),
        "Rvir": HALOS["virial_radius"] * radius,
        "vmax": HALOS["vmax"],
        "M200c": M200C * H,
        "b_to_a(500c)": 0.5,
        "T/|U|": HALOS["virial_ratio"],
        "Halfmass_Radius": HALOS["half_mass_radius"] * radius,
    }


def rockstar_header(z):
    return f"#a = {1 / (1 + z):f}\n#Om = 0.300000; Ol = 0.700000; h = {H:f}\n#Box size: {BOX * H:f} Mpc/h\n"


def write_rockstar_list(folder, z):
    columns = {"ID": HALOS["id"], "DescID": -1, "Mvir": HALOS["mass"] * H} | rockstar_columns(z)
    (folder / "out_7.list").write_text(f"#{' '.join(columns)}\n" + rockstar_header(z) + text_rows(columns))
    return folder / "*.list", {}


def write_rockstar_blocks(folder, z):
    columns = {"id": HALOS["id"], "num_p": 99, "mvir": 2 * HALOS["mass"], "mbound_vir": HALOS["mass"] * H}
    columns |= rockstar_columns(z) | {"rvmax": HALOS["vmax_radius"] * H * (1 + z)}
    columns["E"] = HALOS["potential_energy"] * (1 - HALOS["virial_ratio"]) * H
    for number, rows in enumerate(shares(COUNT)):
        side, (low, high) = BOX * H, np.array([number, number + 1]) * BOX * H / FILES
        bounds = f"#Bounds: ({low:f}, 0.000000, 0.000000) - ({high:f}, {side:f}, {side:f})\n"
        header = f"#{' '.join(columns)}\n" + rockstar_header(z) + bounds
        (folder / f"halos_7.{number}.ascii").write_text(header + text_rows(columns, rows))
    return folder, {}


def write_hlist(folder, z, *, suffix="", split=False):
    columns = {"scale": 1 / (1 + z), "id": HALOS["id"], "pid": HOST, "upid": HOST, "phantom": 0}
    columns |= {"mvir": HALOS["mass"] * H} | rockstar_columns(z)
    header = "#" + " ".join(f"{name}({place})" for place, name in enumerate(columns))
    header += f"\n#Omega_M = 0.3; Omega_L = 0.7; h0 = {H}\n#Full box size = {BOX * H:f} Mpc/h\n"
    for number, rows in enumerate(shares(COUNT) if split else [slice(None, None, -1)]):
        text = (header + text_rows(columns, rows)).encode()
        (folder / f"hlist_0.5_{number}.list{suffix}").write_bytes(gzip.compress(text) if suffix else text)
    return folder / "hlist*", {}


SWIFT_UNITS = {"Unit length in cgs (U_L)": [3.08567758e24], "Unit mass in cgs (U_M)": [1.98841e43]}
TO_PHYSICAL = "Conversion factor to physical CGS (including cosmological corrections)"


def write_soap(folder, z):
    length, mass, speed, energy = 3.08567758e24 / (1 + z), 1.98841e43, 1e5, 1.98841e53
    radius, sphere = (1 + z) / 1000, "ExclusiveSphere/30kpc/"
    variances = HALOS["stellar_velocity_dispersion"][:, None] ** 2 * [0.5, 1, 1.5, 9, 9, 9]
    datasets = {
        "InputHalos/HaloCentre": (HALOS["position"], length),
        "InputHalos/IsCentral": (np.int64(RANK == 0), 1),
        "SOAP/HostHaloIndex": (np.where(GROUP % 2, HOST, CENTRAL[GROUP]), 1),  # as in old versions, and in new
        "BoundSubhalo/CentreOfMassVelocity": (HALOS["velocity"] * (1 + z), speed / (1 + z)),
        "BoundSubhalo/TotalMass": (HALOS["mass"] / 1e10, mass),
        "BoundSubhalo/HalfMassRadiusTotal": (HALOS["half_mass_radius"] * radius, length),
        "BoundSubhalo/MaximumCircularVelocity": (HALOS["vmax"], speed),
        "BoundSubhalo/MaximumCircularVelocityRadiusUnsoftened": (HALOS["vmax_radius"] * radius, length),
        "BoundSubhalo/PotentialEnergyTotal": (HALOS["potential_energy"] / 1e10, energy),
        "BoundSubhalo/KineticEnergyTotal": (-HALOS["potential_energy"] * HALOS["virial_ratio"] / 1e10, energy),
        "BoundSubhalo/StellarMass": (HALOS["stellar_mass"], mass),
        "BoundSubhalo/StellarMassFractionInMetals": (HALOS["metallicity"], 1),
        "SO/200_crit/TotalMass": (M200C / 1e10, mass),
        "SO/BN98/SORadius": (HALOS["virial_radius"] * radius, length),
        sphere + "StellarMass": (HALOS["stellar_mass"] / 1e10, mass),
        sphere + "GasMass": (HALOS["gas_mass"] / 1e10, mass),
        sphere + "BlackHolesSubgridMass": (HALOS["black_hole_mass"] / 1e10, mass),
        sphere + "StarFormationRate": (HALOS["sfr"] * 97.77922, mass / 3.08567758e19),
        sphere + "StellarVelocityDispersionMatrix": (variances, speed**2),
    }
    with h5py.File(folder / "halo_properties_0050.hdf5", "w") as file:
        for name, (values, cgs) in datasets.items():
            file[name] = values
            file[name].attrs[TO_PHYSICAL] = [cgs]
        file.create_group("Units").attrs.update(SWIFT_UNITS)
        file.create_group("Cosmology").attrs.update({"h": [H], "Omega_m": [0.3], "Redshift": [z]})
        file.create_group("Header").attrs.update({"BoxSize": [BOX] * 3, "NumSubhalos_Total": [COUNT]})
    return folder, {}


def write_asdf(path, header, arrays):
    """Each array is a view, 24 bytes into a block of frames of 64."""
    tree, blocks = {"header": header, "data": {}}, b""
    for source, (name, values) in enumerate(arrays.items()):
        entry = {"datatype": values.dtype.name, "byteorder": "little", "shape": list(values.shape), "offset": 24}
        tree["data"][name], plain = entry | {"source": source}, bytes(24) + values.tobytes()
        frames = [blosc.compress(plain[at : at + 64], b"zstd", 1) for at in range(0, len(plain), 64)]
        payload = b"".join(struct.pack(">I", len(frame)) + frame for frame in frames)
        sizes = struct.pack(">HI4sQQQ16x", 48, 0, b"blsc", len(payload), len(payload), len(plain))
        blocks += b"\xd3BLK" + sizes + payload
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(f"#ASDF 1.0.0\n%YAML 1.1\n--- !core/asdf-1.1.0\n{yaml.safe_dump(tree)}...\n".encode() + blocks)


def write_compaso(folder, z):
    header = {"SimName": "synthetic", "Redshift": z, "BoxSize": BOX * H, "H0": 100 * H, "Omega_M": 0.3, "NP": 10**8}
    header |= {"ParticleMassHMsun": PARTICLE * H, "VelZSpace_to_kms": 5000.0, "SODensityL1": 200.0}
    arrays = {
        "id": np.uint64(HALOS["id"]),
        "N": np.uint32(np.rint(HALOS["mass"] / PARTICLE)),
        "x_L2com": np.float32((HALOS["position"] / BOX + 0.5) % 1 - 0.5),
        "v_L2com": np.float32(HALOS["velocity"] / 5000),
        "vcirc_max_L2com": np.float32(HALOS["vmax"] / 5000),
        "r100_L2com": np.full(COUNT, 80 * (1 + z) / 1000 / BOX, np.float32),
        "r50_L2com_i16": np.int16(np.rint(HALOS["half_mass_radius"] / 80 * 32000)),
        "rvcirc_max_L2com_i16": np.int16(np.rint(HALOS["vmax_radius"] / 80 * 32000)),
    }
    names = [f"halo_info_{number:03}.asdf" for number in range(FILES)]
    for name, rows in zip(names, shares(COUNT), strict=True):
        write_asdf(folder / name, header, {column: values[rows] for column, values in arrays.items()})
    (folder / "checksums.crc32").write_text("".join(f"0 0 {name}\n" for name in names))
    return folder, {}


TABLE_UNITS = {"position": "Mpc/h", "mass": "1e10 Msun/h", "m200c": "Msun/h", "vmax_radius": "ckpc/h"}


def write_table(folder, z, *, suffix, save, carries_units):
    """As a database would export it: with `upid`, and under names of its own."""
    columns = {"id": HALOS["id"], "upid": HOST, **dict(zip("xyz", HALOS["position"].T * H, strict=True))}
    columns |= {"Mb": HALOS["mass"] * H / 1e10, "M200c": M200C * H, "vmax": HALOS["vmax"]}
    units = dict.fromkeys("xyz", "Mpc h-1") | {"Mb": "10**10 solMass h-1", "M200c": "solMass h-1"}
    for number, rows in enumerate(shares(COUNT)):
        save(
            Table({name: values[rows] for name, values in columns.items()}, units=units), folder / f"t.{number}{suffix}"
        )
    stated = {} if carries_units else {"units": {name: TABLE_UNITS[name] for name in ("position", "mass", "m200c")}}
    return folder / f"*{suffix}", described(z) | {"columns": {"mass": "Mb"}} | stated


def _save_text(separator, table, path):
    rows = [table.colnames, *(row.tolist() for row in table.as_array())]
    text = "".join(separator.join(map(str, row)) + "\n" for row in rows).encode()
    path.write_bytes(gzip.compress(text) if path.suffix == ".gz" else text)


def _save_export(table, path):
    _save_text(",", table, path)
    path.write_text(f"#OK\n#SQL= select id, upid, x, y, z from halos\n#MAXROWS 1000\n{path.read_text()}#OK\n")


def _save_parquet(table, path):
    fields = [
        pa.field(name, pa.from_numpy_dtype(column.dtype), metadata={"unit": str(column.unit or "")})
        for name, column in table.columns.items()
    ]
    pq.write_table(pa.table([np.array(c) for c in table.itercols()], schema=pa.schema(fields)), path, row_group_size=3)


def _save_zarr(table, path):
    group = zarr.create_group(path)
    for name, column in table.columns.items():
        group.create_array(name, data=np.array(column), attributes={"units": str(column.unit or "")})


def _table(suffix, save, carries_units=True):
    return partial(write_table, suffix=suffix, save=save, carries_units=carries_units)


_ALL = {"id", "position", "mass", "vmax", "is_satellite", "host_m200c"}
_SUBFIND = _ALL | {"velocity", "half_mass_radius", "vmax_radius"}
_ROCKSTAR = _ALL | {"velocity", "half_mass_radius", "virial_radius", "virial_ratio", "m200c"}

# Each format's writer, and the columns that it should give.
FINDERS = {
    "arepo": (partial(write_gadget, version4=False), _SUBFIND | set(GALAXY[:-1])),
    "gadget4": (partial(write_gadget, version4=True), _SUBFIND),
    "eagle": (write_eagle, _SUBFIND | {"potential_energy", *GALAXY}),
    "lgadget3": (write_lgadget, _SUBFIND | {"potential_energy"}),
    "lgadget3 wide": (partial(write_lgadget, order=">", width=8, options=True), _SUBFIND | {"potential_energy"}),
    "rockstar list": (write_rockstar_list, _ROCKSTAR),
    "rockstar blocks": (write_rockstar_blocks, _ROCKSTAR | {"vmax_radius", "potential_energy"}),
    "hlist": (write_hlist, _ROCKSTAR),
    "hlist in parts": (partial(write_hlist, split=True), _ROCKSTAR),
    "hlist gzipped": (partial(write_hlist, suffix=".gz"), _ROCKSTAR),
    "soap": (write_soap, set(HALOS)),
    "compaso": (write_compaso, _SUBFIND - {"is_satellite", "host_m200c"}),
}
TABLES = {
    name: (writer, _ALL)
    for name, writer in {
        "csv": _table(".csv", partial(_save_text, ","), False),
        "blanks gzipped": _table(".txt.gz", partial(_save_text, "  "), False),
        "database export": _table(".csv", _save_export, False),
        "ecsv": _table(".ecsv", lambda table, path: table.write(path)),
        "parquet": _table(".parquet", _save_parquet),
        "fits": _table(".fits", lambda table, path: table.write(path)),
        "hdf5": _table(".h5", lambda table, path: table.write(path, path="halos", serialize_meta=True)),
        "npy": _table(".npy", lambda table, path: np.save(path, table.as_array()), False),
        "zarr": _table(".zarr", _save_zarr),
    }.items()
}
