import numpy as np
import pyarrow as pa
import pytest

from opt_prep.review.pairs import Pairs
from opt_prep.review.summary import choose_protocol


def protocol_for(labels, splits=None, sources=None, targets=None):
    rows = range(len(labels))
    columns = {
        "label": labels,
        "split": splits or ["train"] * len(labels),
        "source_id": sources or [f"s{row}" for row in rows],
        "target_id": targets or [f"t{row}" for row in rows],
    }
    pairs = Pairs()
    pairs.add(pa.record_batch(columns | {"id": list(map(str, rows))}))
    return choose_protocol(pairs)


def test_the_test_split_has_no_say_in_its_threshold():
    protocol = protocol_for([0, 1, None, 0, 1], ["train", "validation", "train", "test", "test"])
    scores = np.array([0.0, 2.0, 1.5, 5.0, 6.0])
    assert protocol.scored.tolist() == [False, False, False, True, True]
    assert protocol.threshold(scores) == 1.0
    assert protocol.predict(scores)[3:].tolist() == [True, True]


def test_a_fold_has_no_say_in_its_threshold():
    # Fitted on all rows, a threshold gets the third one right.
    protocol, scores = protocol_for([0, 0, 0, 1, 1]), np.array([0.0, 1.0, 8.0, 9.0, 9.0])
    assert protocol.threshold(scores) == 8.5
    assert protocol.predict(scores).tolist() == [False, False, True, True, True]


def test_pairs_linked_by_a_chain_of_documents_share_a_fold():
    protocol = protocol_for([0, 1] * 3, sources=list("acbxyz"), targets=list("bdcuvw"))
    assert len(set(protocol.folds[:3])) == 1 and len(set(protocol.folds)) == 4
    assert "share no document" in protocol.description


def test_one_web_of_documents_is_grouped_by_source():
    protocol = protocol_for([0, 1] * 3, sources=list("aabbcc"), targets=list("xyxyxy"))
    assert protocol.folds.tolist() == [0, 0, 1, 1, 2, 2]
    assert "share no source document" in protocol.description


@pytest.mark.parametrize("labels", [[1, 1], [None, None], [0, 1, 2], [0.0, 0.5, 1.0], ["yes", "no"]])
def test_other_labels_than_0_and_1_have_no_protocol(labels):
    assert protocol_for(labels) is None
