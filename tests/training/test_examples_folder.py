"""Each script in examples/ really trains a model from shards."""

import runpy

import pyarrow.parquet as pq
import pytest
from transformers import AutoModelForSequenceClassification, AutoTokenizer, set_seed

from tests.training.support import ROOT


@pytest.mark.parametrize(
    ("script", "needs"),
    [
        ("torch_dataloader", "torch"),
        ("datasets_trainer", "datasets"),
        ("cross_encoder", "sentence_transformers"),
    ],
)
def test_the_example_learns(script, needs, selected, bert, tmp_path, monkeypatch):
    pytest.importorskip(needs)
    if needs != "torch":
        monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
        monkeypatch.setattr("datasets.config.HF_HUB_OFFLINE", True)
    set_seed(0)
    main = runpy.run_path(str(ROOT / "examples" / f"{script}.py"))["main"]
    main(str(selected), bert, str(tmp_path / "out"), lr=5e-3)

    rows = pq.read_table(selected / "train").to_pydict()
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "out")
    model = AutoModelForSequenceClassification.from_pretrained(tmp_path / "out")
    logits = model(
        **tokenizer(rows["source_text"], rows["target_text"], padding=True, return_tensors="pt")
    ).logits
    predicted = logits[:, 0] > 0 if logits.shape[1] == 1 else logits.argmax(1)
    assert predicted.long().tolist() == rows["label"]
