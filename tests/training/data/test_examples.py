import numpy as np
import pyarrow as pa

from opt_prep.training.data import plan_splits
from opt_prep.training.options import TrainOptions
from opt_prep.training.train import Examples, write_examples


class BulkyMatcher:
    """Encodes each pair as 100 kB, and notes the most that it was given at once."""

    most_pairs = 0

    def shorten(self, pair):
        return pair

    def encode(self, pairs):
        self.most_pairs = max(self.most_pairs, len(pairs))
        return [{"gold": np.full(25_000, source.gold[0], dtype=np.int32)} for source, _ in pairs]


def test_examples_stream_to_disk_and_are_read_in_place(whole, tmp_path):
    plan = plan_splits(whole, TrainOptions())
    split, matcher = plan.splits["train"], BulkyMatcher()
    write_examples(tmp_path / "train.arrow", split, matcher, plan.classes)
    assert matcher.most_pairs < len(split) / 2

    before = pa.total_allocated_bytes()
    examples = Examples(tmp_path / "train.arrow", 2)
    everything = [examples[index] for index in range(len(examples))]
    assert pa.total_allocated_bytes() - before < 100_000
    assert not any(example["gold"].flags.owndata for example in everything)
    assert [example["gold"][-1] for example in everything] == [source.gold[0] for source, _ in split.pairs()]
    assert [example["label"][0] for example in everything] == [0, 1] * 80
