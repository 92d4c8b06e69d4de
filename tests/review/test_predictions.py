import json

import pytest

import opt_prep


def write(path, labels, predictions, probabilities):
    rows = (
        {
            "id": n,
            "source_id": f"s{n}",
            "target_id": f"t{n}",
            "source_indices": [],
            "label": a,
            "prediction": b,
            "probability": c,
        }
        for n, (a, b, c) in enumerate(zip(labels, predictions, probabilities, strict=True))
    )
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


@pytest.mark.parametrize(("no", "yes"), [(0, 1), (-1, 1), (2, 10)])
def test_a_worked_example_in_the_columns_of_the_first_release(tmp_path, no, yes):
    path = write(
        tmp_path / "p.jsonl",
        [yes, yes, yes, no, no, None],
        [yes, no, no, no, no, yes],
        [0.9, 0.4, 0.2, 0.3, 0.1, 0.8],
    )
    (result,) = opt_prep.evaluate(path)["results"]
    found = [
        result["metrics"][name]["value"]
        for name in ("prediction_accuracy", "prediction_f1", "probability_auc")
    ]
    assert found == pytest.approx([3 / 5, 1 / 2, 5 / 6])
    assert result["thresholds"] == {"probability": pytest.approx(0.15)}


def test_named_classes_have_accuracy_and_a_mean_f1(cli, tmp_path):
    path = write(tmp_path / "p.jsonl", "aabc", "abbc", [0.5] * 4)
    metrics = opt_prep.evaluate(path)["results"][0]["metrics"]
    assert {name: each["value"] for name, each in metrics.items()} == pytest.approx(
        {"prediction_accuracy": 3 / 4, "prediction_f1": 7 / 9}
    )
    assert "0.778" in cli("evaluate", path).stdout


def test_what_cannot_be_scored_is_named(tmp_path):
    with pytest.raises(opt_prep.InputError, match="has no labels"):
        opt_prep.evaluate(write(tmp_path / "p.jsonl", [None], [1], [0.5]))
    with pytest.raises(opt_prep.InputError, match="row 2: 'probability' must be a number"):
        opt_prep.evaluate(write(tmp_path / "p.jsonl", [0, 1], [0, 1], [0.5, "x"]))
    with pytest.raises(opt_prep.UsageError, match="cannot apply"):
        opt_prep.evaluate(tmp_path / "p.jsonl", k=3)
