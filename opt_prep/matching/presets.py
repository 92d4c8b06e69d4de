"""The three recipes for words, similarity and transport, and the settings that follow from them."""

import json
from dataclasses import dataclass, replace

from opt_prep.base.options import listed
from opt_prep.base.settings import DEFAULT_ENCODER, DEFAULT_TOKENIZER, Settings

# In settings, the name of a tokenizer or encoder that was given as an object begins with this.
LOADED = "loaded:"


@dataclass(frozen=True)
class Preset:
    """What `--preset` decides. The defaults are those of the paper."""

    reg: float
    iters: int
    drop_stop_words: bool = True
    stem: bool = False
    # Rarity-weighted overlap in place of the paper's plain one.
    weighted: bool = False
    # The solver sees `gain * S` where two sentences share a word, and `-unmatched_cost` elsewhere.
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
    """Return the named preset, with the user's `reg` and `iters`."""
    preset = PRESETS[settings.preset]
    if settings.selector in ("ot", "sot"):
        # The paper's loop would not solve these problems, and full transport leaves all sums of T equal.
        preset = replace(preset, dykstra=True, iters=PRESETS["default"].iters, weigh_by_similarity=True)
    return replace(preset, reg=settings.reg or preset.reg, iters=settings.iters or preset.iters)


def with_files_read(settings: Settings) -> Settings:
    """Return the settings with the content of `ignore` and `ranker` in place of their paths."""
    if settings.ignore:
        from opt_prep.corpus.reading import read_document

        texts = [read_document(path) for path in listed(settings.ignore)]
        settings = replace(settings, ignore=(), ignore_text=(*settings.ignore_text, *texts))
    ranker_is_path = settings.ranker and not str(settings.ranker).startswith('{"')
    if ranker_is_path:
        from opt_prep.files.access import read_bytes
        from opt_prep.matching.ranker import checked_ranker

        path = str(settings.ranker)
        text = read_bytes(path).decode("utf-8-sig", "replace")
        settings = replace(settings, ranker=checked_ranker(text, path))
    return settings


def resolve(settings: Settings) -> Settings:
    """Return the settings with nothing left to the preset, to a default model or to a file."""
    settings = with_files_read(settings)
    preset = preset_for(settings)
    encoder = settings.encoder
    if settings.cost == "embedding":
        encoder = encoder or DEFAULT_ENCODER
    tokenizer = None
    if settings.max_tokens:
        tokenizer = settings.tokenizer or DEFAULT_TOKENIZER
    if settings.ranker and settings.lang == "auto":
        fitted_with = json.loads(str(settings.ranker))["fitted_with"]
        settings = replace(settings, lang=fitted_with["lang"])
    return replace(settings, reg=preset.reg, iters=preset.iters, encoder=encoder, tokenizer=tokenizer)
