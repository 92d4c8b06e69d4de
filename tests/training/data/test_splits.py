import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import opt_prep
from opt_prep.base.errors import InputError
from opt_prep.training.data import Classes, plan_splits
from opt_prep.training.options import TrainOptions


@pytest.fixture
def plan(tmp_path):
    def plan(max_pairs=None, **labels_by_split):
        inputs = [tmp_path / f"{name}.parquet" for name in labels_by_split]
        for path, labels in zip(inputs, labels_by_split.values(), strict=True):
            rows = [
                {
                    "id": f"{path.stem}-{n}",
                    "source": f"Text {n // 4}.",
                    "target": f"{path.stem} {n}.",
                    "label": label,
                }
                for n, label in enumerate(labels)
            ]
            pq.write_table(pa.Table.from_pylist(rows), path)
        opt_prep.select_files(inputs, out=tmp_path / "shards", shard_size=150, label_type="float")
        return plan_splits(tmp_path / "shards", TrainOptions(max_pairs=max_pairs))

    return plan


def column(split, name):
    return {value for batch in split.batches([name]) for value in batch[name].to_pylist()}


def test_missing_splits_are_whole_source_documents_and_announced(plan):
    result = plan(train=[0, 1] * 200)
    sources = {name: column(split, "source_id") for name, split in result.splits.items()}
    assert {name: len(ids) for name, ids in sources.items()} == {"train": 70, "test": 20, "validation": 10}
    assert len(set().union(*sources.values())) == 100
    assert result.notes[0].startswith("No test split: held out 100 of 500 documents (80 pairs)")


def test_given_splits_are_used_whole_and_an_unlabelled_one_is_replaced(plan):
    result = plan(train=[0, 1] * 20, validation=[0, 1, 1], test=[None] * 4)
    assert {name: len(split) for name, split in result.splits.items()} == {
        "train": 32,
        "validation": 3,
        "test": 8,
    }
    assert "The test split has no labels" in result.notes[0]


def test_a_sample_is_repeatable_and_spread_over_a_sorted_file(plan):
    first, second = (plan(40, train=[0] * 200 + [1] * 200).splits["train"] for _ in range(2))
    assert len(first) == 40
    assert column(first, "id") == column(second, "id")
    assert column(first, "label") == {0, 1}


@pytest.mark.parametrize(
    ("splits", "message"),
    [
        ({"train": [None] * 40}, "the train split has no labels"),
        ({"train": [0, 1, None] * 20}, "20 pair.s. without a label, the first with id 'train-2'"),
        ({"train": [1] * 40}, "every training pair has the label 1"),
        ({"train": [0.5, 1.0] * 20}, "the label 0.5 is not a class"),
        ({"train": [0, 1] * 4}, "10 documents are too few"),
        ({"test": [0, 1]}, "no train split .found: test."),
    ],
)
def test_shards_that_cannot_train_are_refused(plan, splits, message):
    with pytest.raises(InputError, match=message):
        plan(**splits)


def test_f1_is_of_the_larger_number_or_else_the_mean_over_classes():
    truth, predicted = np.array([1, 1, 1, 0]), np.array([1, 1, 0, 0])
    assert Classes.of([1.0, -1.0], "").score(truth, predicted) == {"accuracy": 0.75, "f1": 0.8}
    assert Classes.of("ab", "").score(truth, predicted)["f1"] == pytest.approx((0.8 + 2 / 3) / 2)
