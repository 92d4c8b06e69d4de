import json

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import opt_prep
from opt_prep.base.schema import PAIR_SCORES
from opt_prep.base.settings import DEFAULT_ENCODER
from opt_prep.training.data import Baseline, plan_splits
from opt_prep.training.options import TrainOptions
from tests.prose import Writer
from tests.training.support import make_shards, succeed


@pytest.fixture(scope="module")
def copies(tmp_path_factory):
    """Only the scores tell the label, since the tiny model knows none of the words."""
    writer = Writer()
    pairs = [(writer.text(3), writer.text(3)) for _ in range(100)]
    records = [
        {"source": a, "target": f"{b} {a[: len(a) // 2] * (n % 2)}", "label": n % 2}
        for n, (a, b) in enumerate(pairs)
    ]
    return make_shards(tmp_path_factory.mktemp("copies"), train=records)


def test_it_is_the_logistic_regression_of_scikit_learn(copies):
    plan = plan_splits(copies, TrainOptions())
    train = plan.splits["train"]
    values = np.transpose([list(train.values(name)) for name in PAIR_SCORES])
    # Two columns of weights share the penalty.
    theirs = make_pipeline(StandardScaler(), LogisticRegression(C=2, tol=1e-8)).fit(
        values, list(train.values("label"))
    )
    ours = Baseline.fit(train, plan.classes, plan.columns).logits_of(train)
    np.testing.assert_allclose(np.diff(ours)[:, 0], theirs.decision_function(values), atol=0.01)


@pytest.mark.parametrize("plain", [False, True])
def test_a_matcher_starts_from_the_baseline_and_the_plain_one_is_told_that_it_loses(
    copies, bert, tmp_path, plain
):
    printed = succeed(
        "train", copies, "--model", bert, "--epochs", 1, "--out", tmp_path, *["--plain"] * plain
    )
    metrics = json.loads(printed.stdout)
    assert metrics["baseline"].keys() == metrics["test"].keys()
    assert metrics["baseline"]["accuracy"] == 1
    assert (metrics["test"]["accuracy"] == 1) != plain
    assert "does no better than a logistic regression" in printed.stderr
    text, matcher = Writer(1).text(3), opt_prep.load_matcher(tmp_path)
    assert plain or [matcher.predict(text, other).prediction for other in (text, Writer(2).text(3))] == [1, 0]


def test_a_sentence_encoder_brings_what_no_shared_word_tells(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    monkeypatch.delenv("HF_HUB_OFFLINE")
    synonyms = (
        "doctor/physician car/automobile sofa/couch baby/infant ocean/sea movie/film lawyer/attorney "
        "gift/present "
        "taxi/cab rabbit/bunny rubbish/garbage forest/woods stone/rock pupil/student shop/store street/road "
        "father/dad song/tune money/cash jail/prison soldier/warrior photo/picture autumn/fall hat/cap"
    )
    sources, targets = zip(*(each.split("/") for each in synonyms.split()), strict=True)
    splits = {
        name: [
            {"source": sources[own], "target": targets[other], "label": int(own == other)}
            for own, following in zip(numbers, np.roll(numbers, 1), strict=True)
            for other in (own, following)
        ]
        for name, numbers in {"train": range(6, 21), "validation": range(21, 24), "test": range(6)}.items()
    }
    shards, run = make_shards(tmp_path, **splits), tmp_path / "run"
    metrics = opt_prep.train(
        shards, out=run, arch="bert-avg", model=DEFAULT_ENCODER, epochs=1, lr=1e-9, cache_dir=tmp_path
    )
    assert metrics["baseline"]["accuracy"] == 0.5 and metrics["test"]["accuracy"] > 0.9
    matcher = opt_prep.load_matcher(run)
    assert [matcher.predict("doctor", other).prediction for other in ("physician", "couch")] == [1, 0]


def test_near_copies_under_other_ids_stay_in_one_split(tmp_path):
    writer = Writer()
    texts = [writer.text(12) for _ in range(20)]
    records = [
        {"id": n, "source": f"Draft {n}. {texts[n // 3]}", "target": writer.text(3), "label": n % 2}
        for n in range(60)
    ]
    splits = plan_splits(make_shards(tmp_path, train=records), TrainOptions()).splits
    assert sum(len({int(each) // 3 for each in split.values("id")}) for split in splits.values()) == 20
