"""Models and tokenizers from the hub or a folder, with failures in plain words."""

import functools
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoTokenizer
from transformers.utils import logging as transformers_logging

from opt_prep.core.errors import InputError

log = logging.getLogger(__name__)

_HUB_NAME = re.compile(r"\w[\w.-]*(/[\w.-]+)?")


def load_config(name: str | Path, **overrides: Any) -> Any:
    with _loading(name):
        return AutoConfig.from_pretrained(name, trust_remote_code=False, **overrides)


def load_tokenizer(name: str | Path) -> Any:
    with _loading(name):
        # A document that contains "[SEP]" or "</s>" must not be read as two.
        tokenizer = AutoTokenizer.from_pretrained(name, split_special_tokens=True, trust_remote_code=False)
        # Without its files, transformers builds a tokenizer that knows no word.
        if len(tokenizer) <= len(tokenizer.all_special_tokens):
            raise ValueError("it has no tokenizer files")
        return tokenizer


def load_model(model_class: Any, name: str | Path, config: Any) -> Any:
    with _loading(name):
        # A classifier with another number of classes gets a new last layer.
        model, report = model_class.from_pretrained(
            name, config=config, dtype=torch.float32, ignore_mismatched_sizes=True, output_loading_info=True
        )
    body = "" if model.base_model is model else f"{model.base_model_prefix}."
    random = [*report["missing_keys"], *(entry[0] for entry in report["mismatched_keys"])]
    if lacking := sorted(key for key in random if key.startswith(body) and "pooler" not in key):
        log.warning(
            "%s lacks %d weight(s), such as %s; they start at random.", name, len(lacking), lacking[0]
        )
    # By default weights are saved under the names they were published with, such as BERT's
    # `LayerNorm.gamma`. The trainer skips those when it resumes or restores the best epoch.
    model.save_pretrained = functools.partial(model.save_pretrained, save_original_format=False)
    return model


def token_limit(model: Any) -> int | None:
    """The longest sequence that the model can read, if it has a limit."""
    positions = getattr(model.config, "max_position_embeddings", None)
    if not positions or positions < 0:
        return None
    embeddings = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    padding_position = getattr(embeddings, "padding_idx", None)
    if padding_position is not None:  # RoBERTa and Longformer start counting after it
        positions -= padding_position + 1
    return int(positions)


@contextmanager
def _loading(name: str | Path) -> Iterator[None]:
    """Hides reports on weights: a new classification layer is expected, not a warning."""
    verbosity = transformers_logging.get_verbosity()
    transformers_logging.set_verbosity_error()
    try:
        yield
    except Exception as error:  # the hub, safetensors and tokenizers share no narrower base
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0]
        if not Path(name).is_dir() and not _HUB_NAME.fullmatch(str(name)):
            cause = "there is no such folder"
        raise InputError(
            f"cannot load the model {str(name)!r}: {cause.rstrip('.')}. A model is a name on the "
            "Hugging Face hub, or a folder with config.json, weights and a tokenizer"
        ) from error
    finally:
        transformers_logging.set_verbosity(verbosity)
