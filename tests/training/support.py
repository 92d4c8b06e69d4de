"""A small task, and tiny models with random weights, so that no test downloads anything."""

import json
import random
from pathlib import Path

from click.testing import CliRunner
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import AutoConfig, AutoModel, PreTrainedTokenizerFast, set_seed

from opt_prep.commands.main import main
from opt_prep.training.data import SelectedSentences

ROOT = Path(__file__).parents[2]
TOPICS = ["violin", "zebra"]
FILLER = {"source": [f"s{n}" for n in range(12)], "target": [f"t{n}" for n in range(12)]}
WORDS = [*TOPICS, "shared", ".", *FILLER["source"], *FILLER["target"]]

SMALL = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
CONFIGS = {
    "bert": SMALL,
    "albert": {**SMALL, "embedding_size": 16},
    "longformer": {**SMALL, "attention_window": 4, "max_position_embeddings": 65, "type_vocab_size": 3},
    "xlnet": {"d_model": 32, "n_layer": 1, "n_head": 2, "d_inner": 32, "dropout": 0.0},
    "gpt2": {"n_embd": 32, "n_layer": 1, "n_head": 2, "bos_token_id": 3, "eos_token_id": 3},
}


def topic_pairs(count, seed=0, position=None):
    """Both documents hold one shared sentence among filler. Its topic is the label."""
    chance = random.Random(seed)
    records = []
    for number in range(count):
        record = {"id": f"{seed}-{number}", "label": number % 2}
        for side, words in FILLER.items():
            sentences = [" ".join(chance.sample(words, 3)) + " ." for _ in range(chance.randint(3, 5))]
            at = chance.randint(1, len(sentences)) if position is None else position
            sentences.insert(at, f"shared {TOPICS[number % 2]} .")
            record |= {side: sentences, f"{side}_gold": [at]}
        records.append(record)
    return records


def document(*sentences, scores=None):
    positions = list(range(len(sentences)))
    return SelectedSentences(
        list(sentences), positions, scores or [-float(position) for position in positions]
    )


def write_jsonl(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
    return path


def read_jsonl(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def invoke(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def succeed(*arguments):
    result = invoke(*arguments)
    assert result.exit_code == 0, result.output
    return result


def make_shards(folder, *options, **splits):
    inputs = [write_jsonl(folder / f"{name}.jsonl", records) for name, records in splits.items()]
    succeed("select", *inputs, "--out", folder / "shards", *options)
    return folder / "shards"


def tiny_tokenizer(kind="bert"):
    names = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *WORDS]
    backend = Tokenizer(models.WordPiece({name: n for n, name in enumerate(names)}, unk_token="[UNK]"))
    backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    pair = "$A [SEP] $B:1 [SEP]:1 [CLS]:2" if kind == "xlnet" else "[CLS] $A [SEP] $B:1 [SEP]:1"
    backend.post_processor = processors.TemplateProcessing(
        "[CLS] $A [SEP]", pair, special_tokens=[("[CLS]", 2), ("[SEP]", 3)]
    )
    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        unk_token="[UNK]",
        eos_token="[SEP]",
        pad_token=None if kind == "gpt2" else "[PAD]",
        padding_side="left" if kind == "xlnet" else "right",
    )


def tiny_model(folder, kind="bert"):
    set_seed(0)
    tokenizer = tiny_tokenizer(kind)
    config = AutoConfig.for_model(
        kind, vocab_size=len(tokenizer), pad_token_id=tokenizer.pad_token_id, **CONFIGS[kind]
    )
    model = AutoModel.from_config(config)
    model.get_input_embeddings().weight.data *= 4  # so that words outweigh positions, as in a trained model
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)
