import numpy as np
import pandas as pd
import pytest

import opt_prep

SOURCES = ["Owls hunt.", "Bees dance.", "Cats nap.", "Snow melts."]


def objects(*cells):
    return pd.Series(cells, dtype=object)


@pytest.mark.parametrize(
    "index", [[3, 1, 0, 2], list("aabc"), pd.MultiIndex.from_product([[1, 0], ["x", "y"]])]
)
def test_results_line_up_with_a_shuffled_frame(index):
    frame = pd.DataFrame({"source": SOURCES, "target": "Owls."}, index=index)
    frame["kept"] = opt_prep.select_frame(frame)["source_text"]
    assert frame["kept"].tolist() == SOURCES


def test_skipped_rows_leave_the_others_their_index():
    frame = pd.DataFrame({"source": ["Owls.", None, "Bees."], "target": ""}, index=[9, 8, 7])
    assert opt_prep.select_frame(frame, on_error="skip")["source_text"].to_dict() == {9: "Owls.", 7: "Bees."}


def test_both_pairs_of_a_triplet_have_its_index():
    frame = pd.DataFrame({"anchor": "a", "positive": "b", "negative": "c"}, index=[5, 2])
    assert opt_prep.select_frame(frame).index.tolist() == [5, 5, 2, 2]


def test_an_index_called_id_gives_the_ids_and_stays_sortable():
    frame = pd.DataFrame({"id": ["b", "a"], "source": "x", "target": "y"}).set_index("id")
    assert opt_prep.select_frame(frame).sort_values("id")["id"].to_dict() == {"a": "a", "b": "b"}


def test_unused_columns_may_hold_anything():
    odd = [objects(1, "a"), objects("\ud800", "b"), objects(object(), 2**70), objects(1j, {1: 2})]
    frame = pd.concat([objects("Owls.", "Bees."), objects("", ""), *odd], axis=1)
    frame.columns = ["source", "target", "mixed", "x", "x", 7]
    assert opt_prep.select_frame(frame, keep="mixed")["mixed"].tolist() == ["1", "a"]


def test_an_odd_cell_costs_only_its_row(caplog):
    cells = objects("One. Two.", ["A. B.", "C."], np.array(["D."]), 5, "\ud800", ["\ud800"], np.nan, [1])
    frame = pd.DataFrame({"source": cells, "target": ""})
    assert opt_prep.select_frame(frame, on_error="skip")["source_count"].to_dict() == {0: 2, 1: 2, 2: 1}
    assert [f"row {n}:" in message for n, message in enumerate(caplog.messages, 4)] == [True] * 5


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        (pd.DataFrame([["a", "b", "c"]], columns=["source", "source", "target"]), "2 columns are called"),
        ({"source": ["a", 1], "target": ["b", "c"]}, "Arrow table or a pandas frame"),
        (None, "Arrow table or a pandas frame"),
    ],
)
def test_what_cannot_be_read_raises_our_own_error(pairs, message):
    with pytest.raises(opt_prep.InputError, match=message):
        opt_prep.select_table(pairs)
