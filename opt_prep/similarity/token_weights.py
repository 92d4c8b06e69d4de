"""A model's table of token vectors, read from its files without torch."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from opt_prep.core.errors import OptPrepError
from opt_prep.core.extras import require
from opt_prep.similarity.models import model_file, optional_file
from opt_prep.similarity.vector_cache import Vectors

_WEIGHTS = "model.safetensors"
_SHARD_LIST = "model.safetensors.index.json"
# Transformers' models have one of these in the name of their table.
_TABLE_WORDS = ("emb", "wte", "shared")


def read_token_vectors(name: str, revision: str) -> tuple[Any, Vectors]:
    """The model's tokenizer, and a row for each of its tokens."""
    require("meaning", "safetensors", "tokenizers")
    from safetensors import safe_open
    from tokenizers import Tokenizer

    tokenizer_file = model_file(name, "tokenizer.json", revision)
    # A folder may hold the weights of other modules too, such as a last dense layer.
    weight_files = _weight_files(str(tokenizer_file.parent) if Path(name).is_dir() else name, revision)
    try:
        tokenizer = Tokenizer.from_file(str(tokenizer_file))
        shapes = {}
        paths = {}
        for path in weight_files:
            with safe_open(path, "numpy") as tensors:
                for key in tensors.keys():  # noqa: SIM118
                    shapes[key] = tensors.get_slice(key).get_shape()
                    paths[key] = path
        if "embeddings" in shapes:
            table = _model2vec_table(paths)
        else:
            key = name_of_table(shapes, tokenizer)
            table = _tensor(paths[key], key) if key else np.empty(0, np.float32)
    except Exception as error:  # Both libraries raise plain exceptions.
        raise OptPrepError(
            f"the files of the model {name} are damaged or of an unknown kind: {error}"
        ) from None
    if len(table) < tokenizer.get_vocab_size(with_added_tokens=False):
        raise OptPrepError(f"the weights of the model {name} have no row for each token of its tokenizer")
    return tokenizer, table


def name_of_table(shapes: Mapping[str, Sequence[int]], tokenizer: Any) -> str | None:
    """The smallest matrix with a row for each token. A language model's output layer is as large."""
    tokens = tokenizer.get_vocab_size(with_added_tokens=False)
    names = [name for name, shape in shapes.items() if len(shape) == 2 and shape[0] >= tokens]
    return min(names, key=lambda name: (not _is_named_as_table(name), shapes[name][0]), default=None)


def _is_named_as_table(name: str) -> bool:
    return any(word in name for word in _TABLE_WORDS) and not ("position" in name or "embed_out" in name)


def _weight_files(name: str, revision: str) -> list[Path]:
    """Of sharded weights, only those that may hold the table."""
    whole = optional_file(name, _WEIGHTS, revision)
    if whole:
        return [whole]
    shard_list = optional_file(name, _SHARD_LIST, revision)
    if shard_list is None:
        raise OptPrepError(
            f"the model {name} has no {_WEIGHTS}; load it with sentence-transformers, "
            "save it, and give that folder as --encoder"
        )
    try:
        shards = dict(json.loads(shard_list.read_bytes())["weight_map"])
    except (ValueError, KeyError, TypeError):
        raise OptPrepError(f"{shard_list} is damaged") from None
    wanted = {shard for key, shard in shards.items() if _is_named_as_table(key)} or set(shards.values())
    return [model_file(name, shard, revision) for shard in sorted(wanted)]


def _model2vec_table(paths: Mapping[str, Path]) -> Vectors:
    """Tokens may share rows through a `mapping`, and have `weights` that scale them."""
    table = _tensor(paths["embeddings"], "embeddings").astype(np.float32, copy=False)
    if "mapping" in paths:
        table = table[_tensor(paths["mapping"], "mapping")]
    if "weights" in paths:
        table = table * _tensor(paths["weights"], "weights").astype(np.float32)[:, None]
    return table


def _tensor(path: Path, key: str) -> np.ndarray:
    from safetensors import safe_open

    with safe_open(path, "numpy") as tensors:
        if tensors.get_slice(key).get_dtype() != "BF16":
            return tensors.get_tensor(key)
    # NumPy lacks bfloat16, which is the upper half of a float32. A header says where it lies.
    with path.open("rb") as stream:
        header_size = int.from_bytes(stream.read(8), "little")
        entry = json.loads(stream.read(header_size))[key]
        start, end = entry["data_offsets"]
        halves = np.fromfile(stream, "<u2", count=(end - start) // 2, offset=start)
    return (halves.astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])
