import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from popengine.kernels.cells import pick_cells

cells = st.text("0123456789.e-+xé!", min_size=1, max_size=5)
blanks = st.text("   \t", max_size=3)


@given(
    st.data(),
    st.lists(st.sampled_from([False] * 5 + [True]), min_size=1, max_size=30).filter(any),
    st.sampled_from(["\n", "\r\n", "\n \n"]),
)
def test_picked_cells_are_those_of_split(data, wanted, end):
    rows = data.draw(st.lists(st.lists(cells, min_size=len(wanted), max_size=len(wanted)), max_size=5))
    text = end.join(data.draw(blanks) + (" " + data.draw(blanks)).join(row) + data.draw(blanks) for row in rows)
    expected = "".join(" ".join(np.array(row)[wanted]) + "\n" for row in rows)
    assert pick_cells(text.encode(), np.array(wanted), allow_hash=False).tobytes().decode() == expected


def test_odd_lines_are_noticed_and_quotes_hold_a_cell_together():
    wanted = np.array([True, False, True])
    for text in [b"1 2\n", b"1 2 3 4 5 6\n", b"# a b\n", b'1 2 "3\n']:
        assert pick_cells(b"1 2 3\n" + text, wanted, allow_hash=False) is None
    for shift in range(8):
        line, ends = b"1" * shift + b'1 2 2 2 2 2 "a b c d e f g h i" 2 2 2 2 3\n', np.arange(12) % 11 == 0
        assert pick_cells(line, ends, allow_hash=False).tobytes() == b"1" * shift + b"1 3\n"
        assert pick_cells(line[:-1] + b" 4" * 20, ends, allow_hash=False) is None
    assert pick_cells(b'#N/A "a b" 3', wanted, allow_hash=True).tobytes() == b"#N/A 3\n"
