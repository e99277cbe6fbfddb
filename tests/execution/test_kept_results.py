import numpy as np
import pytest

from popengine.execution.graph import map_tasks
from popengine.execution.receipts import Receipts


def test_plain_data_come_back_as_they_went_in(tmp_path):
    receipts, array = Receipts(tmp_path), np.arange(6, dtype=">u4").reshape(2, 3)
    receipts.put("a", {"rows": (np.int64(2**62), None, "text", np.inf), "arrays": [array, np.empty(0)]})
    value = receipts.get("a")
    assert value["rows"] == [2**62, None, "text", np.inf]
    np.testing.assert_array_equal(value["arrays"][0], array, strict=True)
    assert value["arrays"][1].shape == (0,)


def test_a_damaged_receipt_is_absent_or_unchanged(tmp_path):
    receipts = Receipts(tmp_path)
    whole = receipts.put("a", [np.arange(3), 7])
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(len(whole))]
    for contents in [b"", whole[:-30], *flipped]:
        (tmp_path / "a").write_bytes(contents)
        try:
            array, number = receipts.get("a")
        except KeyError:
            continue
        assert (array.tolist(), number) == ([0, 1, 2], 7)


def test_a_second_call_runs_only_what_is_not_kept(tmp_path):
    ran, failing = [], {3}

    def square(number):
        if number in failing:
            raise OSError("No space left on device")
        ran.append(number)
        return number**2

    with pytest.raises(OSError, match="No space"):
        map_tasks(square, range(6), name="squares", kept=tmp_path)
    failing.clear()
    assert map_tasks(square, range(6), name="squares", kept=tmp_path) == [0, 1, 4, 9, 16, 25]
    ran.clear()
    assert map_tasks(square, range(6), name="squares", kept=tmp_path, still_good=lambda n: n != 4)[2] == 4
    assert ran == [2]
