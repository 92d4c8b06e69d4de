import numpy as np
import pytest
import safetensors.torch
import torch

from opt_prep.training import hierarchical
from opt_prep.training.data import plan_splits
from opt_prep.training.hierarchical_model import CrossAttention
from opt_prep.training.options import TrainOptions
from opt_prep.training.predict import load_matcher
from opt_prep.training.train import create_matcher, train_matcher
from tests.training.support import WORDS, document, read_jsonl, succeed, topic_pairs, write_jsonl

VARIANTS = [
    {"arch": "gru-han"},
    {"arch": "gru-han", "cda": "shallow", "soft": True},
    {"arch": "gru-han", "cda": "deep"},
    {"arch": "bert-han"},
    {"arch": "bert-han", "cda": "shallow", "soft": True, "transport": "sot"},
    {"arch": "bert-han", "fine_tune": True},
    {"arch": "bert-avg"},
]
PAIRS = [
    (document("s1 zebra s2 .", "s3 s4", "s5"), document("t1 t2 t3 t4 t5 t6 t7 t8 .")),
    (document("s1"), document("t1", "t2 t3", "t4", "unheard")),
    (document(), document("t2 t3")),
]
each_variant = pytest.mark.parametrize("variant", VARIANTS, ids=lambda v: "-".join(map(str, v.values())))


def options_for(variant, bert, **more):
    model = None if variant["arch"] == "gru-han" else bert
    return TrainOptions(model=model, hidden_size=16, batch_size=16, **variant, **more).resolved()


@pytest.fixture(scope="module")
def plan(whole):
    return plan_splits(whole, TrainOptions())


@each_variant
def test_learns_and_predict_serves_it(variant, whole, bert, tmp_path):
    metrics = train_matcher(
        whole, tmp_path / "run", options_for(variant, bert, lr=1e-2, epochs=16 if "soft" in variant else 8)
    )
    assert metrics["test"]["accuracy"] >= 0.9

    records = topic_pairs(40, seed=2)
    succeed(
        "predict",
        tmp_path / "run",
        write_jsonl(tmp_path / "new.jsonl", records),
        "--out",
        tmp_path / "p.jsonl",
    )
    rows = read_jsonl(tmp_path / "p.jsonl")
    given = [
        row["probability"] if r["label"] else 1 - row["probability"]
        for row, r in zip(rows, records, strict=True)
    ]
    assert -np.mean(np.log(given)) == pytest.approx(metrics["test"]["loss"], abs=1e-5)
    for ranking in ("attention", "cosine"):
        ranks = [
            1
            + np.argsort(-np.array(row[f"source_{ranking}"]), kind="stable")
            .tolist()
            .index(r["source_gold"][0])
            for row, r in zip(rows, records, strict=True)
        ]
        assert metrics["sentences"][ranking]["source"]["mrr"] == pytest.approx(np.mean(1 / np.array(ranks)))


@each_variant
def test_padding_and_other_pairs_change_nothing(variant, plan, bert):
    matcher = create_matcher(options_for(variant, bert), plan, cache_dir=None)
    together = matcher.outputs(matcher.encode(PAIRS), 3, score_sentences=True)
    for pair, padded in zip(PAIRS, together, strict=True):
        (alone,) = matcher.outputs(matcher.encode([pair]), 1, score_sentences=True)
        for name, values in alone.items():
            torch.testing.assert_close(padded[name][: len(values)], values)


@each_variant
def test_every_part_gets_a_gradient_under_mixed_precision(variant, plan, bert):
    matcher = create_matcher(options_for(variant, bert), plan, cache_dir=None)
    batch = matcher.pad(matcher.encode(PAIRS))
    with torch.autocast("cpu", torch.bfloat16):
        loss = torch.nn.functional.cross_entropy(
            matcher.model.train()(**batch)["logits"], torch.tensor([0, 1, 1])
        )
    loss.backward()
    for name, weights in matcher.model.named_parameters():
        assert "pooler" in name or (weights.grad.isfinite().all() and weights.grad.any()), name


def test_cross_attention_is_the_published_formula():
    torch.manual_seed(0)
    layer, query, others = CrossAttention(3), torch.randn(3), torch.randn(4, 3)
    shares = [torch.exp(v @ query) for v in others[:3]]
    attended = sum(share / sum(shares) * v for share, v in zip(shares, others, strict=False))
    result = layer(query[None, None], others[None], torch.tensor([[True, True, True, False]]))
    torch.testing.assert_close(result[0, 0], layer.affine(torch.cat([query, attended])))


@pytest.mark.parametrize("fine_tune", [False, True])
def test_the_encoder_changes_only_when_fine_tuned(fine_tune, whole, bert, tmp_path):
    train_matcher(
        whole, tmp_path, options_for({"arch": "bert-han"}, bert, fine_tune=fine_tune, epochs=1, max_pairs=32)
    )
    before, after = (
        safetensors.torch.load_file(f"{folder}/model.safetensors")["embeddings.word_embeddings.weight"]
        for folder in (bert, tmp_path / "encoder")
    )
    assert torch.equal(before, after) != fine_tune


def test_glove_vectors_start_the_embedding_and_are_not_needed_again(whole, tmp_path):
    glove = tmp_path / "glove.txt"
    glove.write_text("".join(f"{word} {n} 0.5 -1\n" for n, word in enumerate(WORDS)))
    options = options_for({"arch": "gru-han"}, None, word_vectors=str(glove), epochs=1, lr=1e-6)
    train_matcher(whole, tmp_path / "run", options)
    glove.unlink()
    matcher = load_matcher(tmp_path / "run", options, 2)
    zebra = matcher.model.encoder.embedding.weight[matcher.reader.vocabulary.numbers["zebra"]]
    assert zebra.tolist() == pytest.approx([1, 0.5, -1], abs=1e-3)


def test_frozen_vectors_are_computed_once_for_each_encoder(plan, bert, tmp_path, monkeypatch):
    computed = []
    mean_vectors = hierarchical.mean_vectors
    monkeypatch.setattr(
        hierarchical, "mean_vectors", lambda m, t: computed.append(len(t)) or mean_vectors(m, t)
    )
    first, second, other = (
        create_matcher(options_for({"arch": arch}, bert), plan, tmp_path).reader
        for arch in ("bert-han", "bert-avg", "bert-han")
    )
    vectors = first.read(["s1 s2", "t1", "s1 s2"])
    assert np.array_equal(second.read(["t1", "t2", "s1 s2"])[[2, 0]], vectors[:2])
    assert computed == [2, 1]
    other._tokens.transformer.embeddings.word_embeddings.weight.data *= 2
    assert not np.allclose(other.read(["t1"]), vectors[1])
