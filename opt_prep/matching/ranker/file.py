"""What a ranker's file may hold, and the checks on it."""

import json
from typing import Any

from opt_prep.core.errors import InputError, UsageError
from opt_prep.core.schema import SIDES
from opt_prep.core.settings import Settings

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
