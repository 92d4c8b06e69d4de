"""The real model classes, from small random configurations."""

import shutil
from pathlib import Path

import pytest
import safetensors.torch
import torch
from transformers import AlbertTokenizer, AutoModelForSequenceClassification, XLNetModel, XLNetTokenizer

from opt_prep.training.data import Classes
from opt_prep.training.options import TrainOptions
from opt_prep.training.train import train_matcher
from opt_prep.training.transformer import TransformerMatcher
from tests.training.support import document, make_shards, tiny_model, topic_pairs

PAIRS = [
    (document("s1 zebra s2 .", "s3 s4 s5 ."), document("t1 t2 t3 t4 t5 t6 t7 t8 .")),
    (document("s1"), document("t1")),
    (document("violin s4 s2 ."), document("t2 t3")),
    (document(), document()),
]


def create(model, **options):
    return TransformerMatcher.create(TrainOptions(model=model, **options), Classes((0, 1)))


def logits(matcher, batch_size):
    return torch.stack([output["logits"] for output in matcher.outputs(matcher.encode(PAIRS), batch_size)])


@pytest.mark.parametrize("kind", ["bert", "longformer", "xlnet", "gpt2"])
def test_padding_changes_nothing(kind, tmp_path):
    matcher = create(tiny_model(tmp_path, kind), segment_length=4 if kind == "xlnet" else None)
    torch.testing.assert_close(logits(matcher, 4), logits(matcher, 1), atol=1e-6, rtol=0)


def test_a_batch_is_as_long_as_its_longest_pair(bert):
    matcher = create(bert)
    assert matcher.pad(matcher.encode(PAIRS[1:3]))["input_ids"].shape == (2, 9)


def test_a_special_token_in_a_document_stays_text(bert):
    matcher = create(bert)
    (example,) = matcher.encode([(document("s1 [SEP] s2"), document("t1"))])
    assert example["input_ids"].tolist().count(matcher.tokenizer.eos_token_id) == 2


def test_longformer_learns_from_beyond_its_window(whole, tmp_path):
    """One layer with a window of 4 sees the topic only through global attention."""
    model = tiny_model(tmp_path / "model", "longformer")
    matcher = create(model)
    assert matcher.tokenizer.model_max_length == 64
    assert matcher.pad(matcher.encode(PAIRS[1:2]))["global_attention_mask"].tolist() == [[1, 0, 0, 0, 0]]
    metrics = train_matcher(whole, tmp_path / "run", TrainOptions(model=model, lr=5e-3, epochs=5))
    assert metrics["test"]["accuracy"] >= 0.95
    loaded = AutoModelForSequenceClassification.from_pretrained(tmp_path / "run")
    assert type(loaded).__name__ == "LongformerForSequenceClassification"


def test_xlnet_learns_what_only_its_memory_holds(tmp_path, monkeypatch):
    """Each pair is two segments of 8 tokens, and the topic is in the first."""
    records = topic_pairs(240, position=0)
    for record in records:
        record |= {"source": record["source"][:2], "target": record["target"][1:3]}
    shards = make_shards(tmp_path, "--selector", "lead", "--k", "all", train=records)
    model = tiny_model(tmp_path / "model", "xlnet")
    options = TrainOptions(model=model, lr=5e-3, epochs=8, max_length=16, segment_length=8)
    assert train_matcher(shards, tmp_path / "run", options)["test"]["accuracy"] >= 0.95

    monkeypatch.setattr(XLNetModel, "cache_mem", lambda self, output, memory: output[:0].detach())
    assert train_matcher(shards, tmp_path / "forgetful", options)["test"]["accuracy"] < 0.7


def test_xlnet_within_one_segment_equals_plain_transformers(tmp_path):
    matcher = create(tiny_model(tmp_path / "model", "xlnet"))
    matcher.save(tmp_path / "run")
    plain = AutoModelForSequenceClassification.from_pretrained(tmp_path / "run")
    assert plain.config.architectures == ["XLNetForSequenceClassification"]
    sources, targets = ([" ".join(pair[side].sentences) for pair in PAIRS] for side in (0, 1))
    expected = plain(**matcher.tokenizer(sources, targets, padding=True, return_tensors="pt")).logits
    torch.testing.assert_close(logits(TransformerMatcher.load(tmp_path / "run"), 4), expected)


def test_checkpoints_restore_weights_that_were_published_under_old_names(bert, tmp_path):
    """bert-base-uncased says `gamma` for `weight`, and the trainer restores by the new names."""
    old = Path(shutil.copytree(bert, tmp_path / "old"))
    weights = safetensors.torch.load_file(old / "model.safetensors")
    renamed = {name.replace("LayerNorm.weight", "LayerNorm.gamma"): w.clone() for name, w in weights.items()}
    safetensors.torch.save_file(renamed, old / "model.safetensors", metadata={"format": "pt"})
    model = create(str(old)).model
    model.save_pretrained(tmp_path / "checkpoint")
    saved = safetensors.torch.load_file(tmp_path / "checkpoint" / "model.safetensors")
    assert saved.keys() == model.state_dict().keys()


@pytest.mark.parametrize(
    ("kind", "types"), [("xlnet", [0, 0, 1, 1, 2]), ("albert", [0, 0, 0, 1, 1]), ("gpt2", None)]
)
def test_a_model_that_knows_token_types_gets_them_also_after_saving(kind, types, tmp_path):
    model = tiny_model(tmp_path / "model", kind)
    if kind != "gpt2":
        # The model's own class of tokenizer, as its published files name it.
        words = [
            (word, 0.0)
            for word in ("<unk>", "<s>", "</s>", "<cls>", "<sep>", "<pad>", "[CLS]", "[SEP]", "▁s1", "▁t1")
        ]
        {"xlnet": XLNetTokenizer, "albert": AlbertTokenizer}[kind](vocab=words).save_pretrained(model)
    created = create(model)
    created.save(tmp_path / "run")
    for matcher in (created, TransformerMatcher.load(tmp_path / "run")):
        found = matcher.pad(matcher.encode(PAIRS[1:2])).get("token_type_ids")
        assert (None if found is None else found[0].tolist()) == types
