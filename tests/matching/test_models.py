"""Models as people really save them, and as few of them as a run needs."""

import json
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
import torch
from huggingface_hub import constants
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers
from transformers import LlamaConfig, LlamaForCausalLM

import opt_prep
from opt_prep.base.settings import DEFAULT_ENCODER, MULTILINGUAL_ENCODER
from opt_prep.matching.token_table import TokenTable, read_token_vectors
from opt_prep.runs.cluster import _check_same_rows
from tests.runs.support import environment

ENGLISH = "The ferry leaves in the morning and the house is quiet until it comes back with the post."
GERMAN = "Die Fähre legt am Morgen ab, und das Haus bleibt still, bis sie mit der Post zurückkommt."
# How real tokenizers mark the start of a word.
SPACING = {
    "byte-level": (None, pre_tokenizers.ByteLevel(add_prefix_space=False)),
    "byte-level with a prefix": (None, pre_tokenizers.ByteLevel(add_prefix_space=True)),
    "metaspace": (None, pre_tokenizers.Metaspace()),
    "replaced": (normalizers.Replace(" ", "▁"), pre_tokenizers.Split("▁", "merged_with_next")),
    "prepended": (
        normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]),
        pre_tokenizers.Split("▁", "merged_with_next"),
    ),
    "none": (None, pre_tokenizers.Whitespace()),
}


def trained(spacing="byte-level"):
    tokenizer = Tokenizer(models.BPE())
    normalizer, tokenizer.pre_tokenizer = SPACING[spacing]
    if normalizer:
        tokenizer.normalizer = normalizer
    tokenizer.train_from_iterator([ENGLISH], trainers.BpeTrainer(show_progress=False))
    return tokenizer


@pytest.fixture
def tokens(tmp_path):
    """The size of a tokenizer that lies in `tmp_path`."""
    tokenizer = trained()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    return tokenizer.get_vocab_size()


@pytest.mark.parametrize("spacing", SPACING)
def test_a_word_has_the_tokens_that_it_has_inside_a_sentence(spacing):
    tokenizer = trained(spacing)
    table = TokenTable(tokenizer, np.ones((tokenizer.get_vocab_size(), 2), np.float32))
    ids, _ = table._tokenize(np.frombuffer(b"ferry leaves", np.uint8), np.array([0, 6]), np.array([5, 12]))
    assert ids.tolist() == tokenizer.encode("The ferry leaves").ids[-2:]


@pytest.mark.parametrize("dtype", ["float16", "int8"])
def test_model2vec_gives_each_token_its_mapped_row_times_its_weight(tmp_path, tokens, dtype):
    rows = np.array([[1, 2], [30, 40], [-100, 5]], dtype)
    tensors = {"embeddings": rows, "mapping": np.arange(tokens) % 3, "weights": np.arange(tokens) / 2}
    save_file(tensors, tmp_path / "model.safetensors")
    _, table = read_token_vectors(str(tmp_path), "")
    assert table.shape == (tokens, 2)
    assert table[3:6].tolist() == [[1.5, 3], [60, 80], [-250, 12.5]]


@pytest.mark.parametrize("shard_size", ["1GB", "2KB"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_a_transformer_gives_its_input_table(tmp_path, tokens, dtype, shard_size):
    """Its output layer, its inner layers and a further module have as many rows, or more."""
    sizes = {
        "hidden_size": 8,
        "intermediate_size": 4 * tokens,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
    }
    model = LlamaForCausalLM(LlamaConfig(vocab_size=tokens, **sizes)).to(dtype)
    model.save_pretrained(tmp_path, max_shard_size=shard_size)
    (tmp_path / "2_Dense").mkdir()
    save_file({"linear.weight": np.ones((tokens, 8))}, tmp_path / "2_Dense" / "model.safetensors")
    _, table = read_token_vectors(str(tmp_path), "")
    assert np.array_equal(table, model.get_input_embeddings().weight.detach().float().numpy())
    assert opt_prep.select(ENGLISH, ENGLISH, links=True, meaning="fast", encoder=str(tmp_path)).links


@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        (None, "has no model.safetensors"),
        (b"cut short", "are damaged"),
        ({"embeddings": np.ones((3, 2))}, "no row for each token"),
        ({"word_embeddings.weight": np.ones((3, 2))}, "no row for each token"),
    ],
)
def test_weights_that_will_not_do_are_refused_with_the_cause(tmp_path, tokens, weights, cause):
    if isinstance(weights, bytes):
        (tmp_path / "model.safetensors").write_bytes(weights)
    elif weights:
        save_file(weights, tmp_path / "model.safetensors")
    with pytest.raises(opt_prep.OptPrepError, match=cause) as refusal:
        opt_prep.select(ENGLISH, ENGLISH, links=True, meaning="fast", encoder=str(tmp_path))
    assert "network" not in str(refusal.value).replace(str(tmp_path), "")


@pytest.fixture
def hub():
    """It refuses every request, and lists them in `asked`."""

    class Refusing(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.server.asked.append(self.path)
            self.send_error(403)

        do_GET = do_HEAD

    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("model", "text", "other_model", "other_text"),
    [
        (DEFAULT_ENCODER, ENGLISH, MULTILINGUAL_ENCODER, GERMAN),
        (MULTILINGUAL_ENCODER, GERMAN, DEFAULT_ENCODER, ENGLISH),
    ],
    ids=["English", "German"],
)
def test_a_model_is_asked_for_only_when_a_pair_needs_it(tmp_path, hub, model, text, other_model, other_text):
    opt_prep.select(text, text, links=True, meaning="fast")
    folder = "models--" + model.replace("/", "--")
    (tmp_path / "hub").mkdir()
    (tmp_path / "hub" / folder).symlink_to(Path(constants.HF_HUB_CACHE, folder))
    variables = {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}"}

    def select(text):
        (tmp_path / "pairs.jsonl").write_text(json.dumps({"source": text, "target": text}) + "\n")
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
        command = [sys.executable, "-m", "opt_prep", "select", "pairs.jsonl", "--out", "out"]
        command += ["--links", "--meaning", "fast"]
        return subprocess.run(
            command, cwd=tmp_path, env=environment() | variables, capture_output=True, text=True
        )

    assert select(text).returncode == 0
    assert hub.asked == []
    assert f"cannot get the model {other_model}" in select(other_text).stderr
    assert hub.asked


def test_a_dask_worker_may_have_other_models_but_no_other_revision():
    client = {"algorithm": 1, "models": {"english": "a", "multilingual": "b"}}
    _check_same_rows({"algorithm": 1, "models": {"english": "a"}}, client)
    with pytest.raises(opt_prep.OptPrepError, match="another revision of the model english"):
        _check_same_rows({"algorithm": 1, "models": {"english": "c"}}, client)
    with pytest.raises(opt_prep.OptPrepError, match="other rows"):
        _check_same_rows(client | {"algorithm": 2}, client)
