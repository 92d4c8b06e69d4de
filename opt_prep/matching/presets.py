"""The three recipes for words, similarity and transport."""

import json
from dataclasses import dataclass, replace

from opt_prep.core.options import listed
from opt_prep.core.settings import DEFAULT_ENCODER, DEFAULT_TOKENIZER, Settings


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
        from opt_prep.documents.reading import read_document

        texts = (*settings.ignore_text, *map(read_document, listed(settings.ignore)))
        settings = replace(settings, ignore=(), ignore_text=texts)
    if settings.ranker and not (place := str(settings.ranker)).startswith('{"'):
        from opt_prep.matching.ranker.file import checked_ranker
        from opt_prep.storage.files import read_bytes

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
