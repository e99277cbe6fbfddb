import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import popengine as pe
from popengine.readers import text
from popengine.readers.opening import open_source
from tests.twins import assert_same_rows, by_id

CLEAN = "id,x,y,z,mass,is_satellite\n9007199254740993,1.5,2,3,1e10,0\n4,10,20,30.25,25000000000,1\n5,7,8,9,,0\n"
HEADER, *ROWS = CLEAN.splitlines(keepends=True)

FORMS = {
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "blanks": "# " + CLEAN.replace(",,", ",nan,").replace(",", "   "),
    "padded": CLEAN.replace(",", " , "),
    "upper case": CLEAN.upper(),
    "words": CLEAN.replace("is_satellite", "Is Satellite"),
    "quoted": "".join('"' + '","'.join(line.split(",")) + '"\n' for line in CLEAN.splitlines()),
    "titled": "Haloes with x, y, z and mass\n\nRun 5,,,,,\n" + CLEAN,
    "empty rows": HEADER + "\n,,,,,\n" + "\n  \n".join(ROWS) + ",,,,,\n\n",
    "comments": "# id x\n" + HEADER + "# a note\n".join(ROWS) + "#OK",
    "words for flags": CLEAN.replace(",0\n", ",False\n").replace(",1\n", ",True\n"),
    "an index and a label": f",{HEADER.strip()},name\n" + "".join(f'7,{row.strip()},"a, b"\n' for row in ROWS),
}


@pytest.fixture
def write(tmp_path):
    def write(contents, name="halos.csv"):
        (tmp_path / name).write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return tmp_path / name

    return write


def test_values_are_read_exactly(ingest, write):
    ids, position, mass, satellite = by_id(ingest(write(CLEAN), box_size=64), "id", "position", "mass", "is_satellite")
    assert ids.tolist() == [4, 5, 2**53 + 1]
    assert position.tolist() == [[10, 20, 30.25], [7, 8, 9], [1.5, 2, 3]]
    np.testing.assert_array_equal(mass, [2.5e10, np.nan, 1e10])
    assert satellite.tolist() == [True, False, False]


@pytest.mark.parametrize("block_bytes", [1, 29, 2**20])
@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it_gives_the_clean_result(ingest, write, monkeypatch, form, block_bytes):
    clean = ingest(write(CLEAN, "clean.csv"))
    monkeypatch.setattr(text, "BLOCK_BYTES", block_bytes)
    assert_same_rows(ingest(write(FORMS[form])), clean)


@given(
    st.lists(st.tuples(st.integers(-(2**63), 2**63 - 1), st.floats(allow_nan=False)), min_size=1, max_size=9),
    st.sampled_from(["{!r}", "{:.18e}", "{:.5f}", "{:.4G}"]),
)
def test_numbers_between_blanks_are_pythons(write, rows, style):
    cells = [(str(number), style.format(value)) for number, value in rows]
    path = write("id skipped spin\n" + "".join(f" {number}  x\t{value}\n" for number, value in cells))
    table = open_source(path, only=["id", "spin"]).read_all()
    assert table["id"].tolist() == [number for number, _ in rows]
    assert table["spin"].tolist() == [float(value) for _, value in cells]


def test_files_are_joined_in_natural_order_whatever_their_columns_order(ingest, write, tmp_path):
    write("z,y,x\n3,2,10\n", "part10.csv"), write("x,y,z\n2,2,3\n", "part2.csv"), write("x,y,z\n", "part3.csv")
    assert by_id(ingest(tmp_path / "part*.csv", box_size=16), "position").tolist() == [[2, 2, 3], [10, 2, 3]]


def test_whole_numbers_at_the_top_do_not_truncate_the_rest(ingest, write):
    assert by_id(ingest(write("x,y,z,spin\n" + "1,1,1,0\n" * 2000 + "1,1,1,0.25\n")), "spin")[-1] == 0.25


def test_a_mapping_chooses_the_columns(ingest, write):
    path = write("PX,PY,PZ,M [1e10],vmax,other\n1,2,3,4,5,6\n")
    halos = ingest(path, columns={"position": ["px", "py", "pz"], "mass": "M [1e10]"}, units={"mass": "1e10 Msun"})
    assert set(halos) == {"id", "position", "mass", "vmax"}
    assert halos["mass"].compute() == [4e10]


@pytest.mark.parametrize("block_bytes", [20, 2**20])
@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (CLEAN + "\n6,1,2,3,lots,0\n", "mass holds 'lots' on line 6 of halos.csv"),
        (CLEAN.replace("1.5", "1.5.2"), "x holds '1.5.2' on line 2"),
        (CLEAN + "#REF!,1,2,3,4,0\n", "id holds '#REF!' on line 5"),
        (CLEAN + "6,1,2", "3 cells on line 5"),
        (CLEAN + HEADER + ROWS[0], "holds 'id' on line 5"),
        (CLEAN + "# note\n6,1,,3,1,0\n", r"position \(x, y, z\) is .* line 6"),
        (CLEAN + ROWS[1], "id 4 is a duplicate.*line 3.*line 5"),
        ("x;y;z\n1,5;2,5;3,5\n", "text such as '1,5'"),
        ("x,y,z,x\n1,2,3,4\n", "names x more than once"),
        ("x,y\n1,2\n", "needs position"),
        ("1,2,3\n4,5,6\n", "has no header"),
        ("", "is empty"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_fault_is_named_by_its_line(ingest, write, monkeypatch, contents, message, block_bytes):
    monkeypatch.setattr(text, "BLOCK_BYTES", block_bytes)
    with pytest.raises(pe.InputError, match=message):
        ingest(write(contents))


def test_absent_repeated_and_unknown_files_are_refused(ingest, write, tmp_path):
    for source, message in [
        (tmp_path / "*.csv", "No file matches"),
        ([write(CLEAN, "a.txt")] * 2, "given twice"),
        (write(CLEAN, "halos.bin"), "State `format`"),
        (np.zeros((3, 3)), "A source must be"),
    ]:
        with pytest.raises(pe.InputError, match=message):
            ingest(source)
