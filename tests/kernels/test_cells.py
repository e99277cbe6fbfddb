import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from popengine.kernels.cells import pick_cells

cells = st.text("0123456789.e-+x", min_size=1, max_size=5)
blanks = st.text(" \t", max_size=3)


@given(st.data(), st.lists(st.booleans(), min_size=1, max_size=6).filter(any), st.sampled_from(["\n", "\r\n", "\n \n"]))
def test_picked_cells_are_those_of_split(data, wanted, end):
    rows = data.draw(st.lists(st.lists(cells, min_size=len(wanted), max_size=len(wanted)), max_size=5))
    text = end.join(data.draw(blanks) + (" " + data.draw(blanks)).join(row) + data.draw(blanks) for row in rows)
    expected = "".join(" ".join(np.array(row)[wanted]) + "\n" for row in rows)
    assert pick_cells(text.encode(), np.array(wanted), allow_hash=False).tobytes().decode() == expected


def test_odd_lines_are_noticed_and_quotes_hold_a_cell_together():
    wanted = np.array([True, False, True])
    for text in [b"1 2\n", b"1 2 3 4 5 6\n", b"# a b\n", b'1 2 "3\n']:
        assert pick_cells(b"1 2 3\n" + text, wanted, allow_hash=False) is None
    assert pick_cells(b'#N/A "a b" 3', wanted, allow_hash=True).tobytes() == b"#N/A 3\n"
