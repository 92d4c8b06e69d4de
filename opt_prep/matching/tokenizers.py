"""The tokenizer that counts `--max-tokens`, from a name, a folder, or the caller's own object."""

import functools
import hashlib
import json
from pathlib import Path
from typing import Any

from opt_prep.core.errors import OptPrepError, UsageError
from opt_prep.core.extras import require
from opt_prep.storage import cache

_TOKENIZER_FILE = "tokenizer.json"
_LOADED = "loaded:"
_definitions: dict[str, bytes] = {}


def name_of_loaded(tokenizer: Any) -> str:
    """Settings hold only plain values, so it goes by a hash of its content. Other processes use the cache."""
    backend = getattr(tokenizer, "backend_tokenizer", tokenizer)
    if not hasattr(backend, "to_str"):
        raise UsageError(
            f"--tokenizer is a {type(tokenizer).__name__}, but a loaded one must be a fast tokenizer"
        )
    return _remember(backend.to_str())


@functools.lru_cache(maxsize=4)
def _remember(definition: str) -> str:
    # transformers sets these with each call, and they do not change a count.
    content = json.dumps(json.loads(definition) | {"truncation": None, "padding": None}).encode()
    name = _LOADED + hashlib.sha256(content).hexdigest()[:16]
    _definitions[name] = content
    cache.store("tokenizer", name, content)
    return name


def _from_memory(name: str) -> Any:
    from tokenizers import Tokenizer

    if (content := _definitions.get(name) or cache.load("tokenizer", name)) is None:
        raise ValueError(
            "it was given as an object on another machine; save it, and select again with its folder"
        )
    return Tokenizer.from_buffer(content)


@functools.lru_cache(maxsize=4)
def load_tokenizer(name: str) -> Any:
    require("tokens", "tokenizers", "huggingface_hub", "transformers")
    try:
        tokenizer = _from_memory(name) if name.startswith(_LOADED) else _from_file(name) or _converted(name)
    except Exception as error:  # `tokenizers` raises plain exceptions.
        cause = str(error).partition("\n")[0]
        raise OptPrepError(f"--tokenizer {name} is not a model name or folder that loads: {cause}") from None
    # Some files ask for both, which would hide the true length.
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


def _from_file(name: str) -> Any:
    """The model's `tokenizer.json`, if it has one. Reading it takes neither transformers nor torch."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError
    from tokenizers import Tokenizer

    path = Path(name)
    if path.is_dir():
        path /= _TOKENIZER_FILE
    elif not path.exists():
        try:
            path = Path(hf_hub_download(name, _TOKENIZER_FILE))
        except EntryNotFoundError:
            return None
    return Tokenizer.from_file(str(path)) if path.exists() else None


def _converted(name: str) -> Any:
    """Older models have only a vocabulary, from which transformers builds the tokenizer."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(name)
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise ValueError("it has no vocabulary")
    return tokenizer.backend_tokenizer
