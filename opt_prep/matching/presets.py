"""The three recipes for words, similarity and transport."""

import functools
import hashlib
import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from opt_prep.base import cache
from opt_prep.base.errors import InputError, OptPrepError, UsageError, require
from opt_prep.base.options import listed
from opt_prep.base.schema import SIDES
from opt_prep.base.settings import DEFAULT_ENCODER, DEFAULT_TOKENIZER, Settings


@dataclass(frozen=True)
class Preset:
    reg: float
    iters: int
    drop_stop_words: bool = True
    stem: bool = False
    # Rarity-weighted overlap in place of the paper's plain one.
    weighted: bool = False
    # The solver sees `gain * S` at links, and `-unmatched_cost` elsewhere.
    gain: float = 1.0
    unmatched_cost: float = 0.0
    # Masses 1/M and 1/N in place of 1.
    uniform_masses: bool = False
    dykstra: bool = False
    # Rank by sums of T * S in place of sums of T.
    weigh_by_similarity: bool = False
    skip_repeats: bool = False


PRESETS = {
    "default": Preset(
        reg=0.08,
        iters=1000,
        stem=True,
        weighted=True,
        dykstra=True,
        weigh_by_similarity=True,
        skip_repeats=True,
    ),
    "paper": Preset(reg=0.5, iters=10),
    "authors": Preset(
        reg=0.5, iters=10, drop_stop_words=False, gain=50.0, unmatched_cost=99.0, uniform_masses=True
    ),
}


def preset_for(settings: Settings) -> Preset:
    """The named preset under the user's `reg` and `iters`."""
    preset = PRESETS[settings.preset]
    if settings.selector in ("ot", "sot"):
        # The paper's loop would not solve these problems, and full transport leaves all sums of T equal.
        preset = replace(preset, dykstra=True, iters=PRESETS["default"].iters, weigh_by_similarity=True)
    return replace(preset, reg=settings.reg or preset.reg, iters=settings.iters or preset.iters)


def with_files_read(settings: Settings) -> Settings:
    """The same settings with the content of `ignore` and `ranker` in place of their paths."""
    if settings.ignore:
        from opt_prep.corpus.reading import read_document

        texts = (*settings.ignore_text, *map(read_document, listed(settings.ignore)))
        settings = replace(settings, ignore=(), ignore_text=texts)
    if settings.ranker and not (place := str(settings.ranker)).startswith('{"'):
        from opt_prep.files.access import read_bytes

        settings = replace(
            settings, ranker=checked_ranker(read_bytes(place).decode("utf-8-sig", "replace"), place)
        )
    return settings


def resolve(settings: Settings) -> Settings:
    """The same settings with nothing left to the preset, to a default model or to a file."""
    settings, preset = with_files_read(settings), preset_for(settings)
    encoder = (settings.encoder or DEFAULT_ENCODER) if settings.cost == "embedding" else settings.encoder
    tokenizer = (settings.tokenizer or DEFAULT_TOKENIZER) if settings.max_tokens else None
    if settings.ranker and settings.lang == "auto":
        settings = replace(settings, lang=json.loads(str(settings.ranker))["fitted_with"]["lang"])
    return replace(settings, reg=preset.reg, iters=preset.iters, encoder=encoder, tokenizer=tokenizer)


# The tokenizer that counts `--max-tokens`, from a name, a folder, or the caller's own object.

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


# What a ranker's file may hold, and the checks on it.

FEATURES = (
    *("score", "rank", "best_similarity", "all_similarities", "previous", "next", "nearby"),
    *("length", "length_squared", "position", "off_centre", "sentence_number"),
    *("letters", "digits", "capitals"),
    *("shared_words", "sole_holder", "topic_of_other", "topic_of_own"),
)
# These two need the rarity of words in the corpus that was fitted on.
RARITY_FEATURES = ("rarity", "shared_rarity")
RANKER_FORMAT_VERSION = 1
# The settings that decide what its features mean.
FITTED_WITH = ("lang", "preset", "cost", "selector")
_LARGEST_WEIGHT = 1e6


def checked_ranker(text: str, place: str) -> str:
    """The file's content on one line, as settings record it."""
    try:
        stored = json.loads(text)
        if (version := stored["format_version"]) != RANKER_FORMAT_VERSION:
            raise InputError(f"{place} has ranker format {version!r}; upgrade opt-prep to read it")
        sides = list(filter(None, (stored[side] for side in SIDES)))
        numbers = [stored["rarity"], *(side[name] for side in sides for name in ("weights", "cues"))]
        known = all(side["weights"].keys() <= {*FEATURES, *RARITY_FEATURES} for side in sides)
        finite = all(abs(value) < _LARGEST_WEIGHT for each in numbers for value in each.values())
        if known and finite and stored["fitted_with"].keys() >= set(FITTED_WITH):
            return json.dumps(stored, separators=(",", ":"))
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError):
        pass
    raise InputError(f"{place} is not a ranker, or is damaged; make one with 'opt-prep fit'")


def check_fits(stored: dict[str, Any], settings: Settings) -> None:
    fitted = stored["fitted_with"]
    fitted = fitted | {"lang": settings.lang} if fitted["lang"] == "auto" else fitted
    if differences := [name for name in FITTED_WITH if fitted[name] != getattr(settings, name)]:
        named = "; ".join(
            f"--{name} is {getattr(settings, name)} here, and {fitted[name]} there" for name in differences
        )
        raise UsageError(
            f"the ranker was fitted with other settings: {named}. Give the same, or fit it again"
        )
