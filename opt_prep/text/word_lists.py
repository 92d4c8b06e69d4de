"""A language's stop words and abbreviations: spaCy's, and the few that it lacks. Importing spaCy is slow."""

import importlib
import re
from typing import Any

from opt_prep.text.characters import conventions_of

# Scholarly Latin turns up in every language.
_ABBREVIATIONS = "al cf ibid"
# These never end a sentence, whatever follows.
LEAD_INS = "cf e.g eg i.e ie viz vs z.b"
# Abbreviations only before a number, since most are also words.
BEFORE_NUMBERS = "art ch chap def eq ex ext fig no nos nr op para pp ref refs sec sect tab tel thm vol"


def stop_words(lang: str) -> tuple[list[str], list[str]]:
    """The stop words, and the parts of contractions, which are stop words only beside an apostrophe."""
    entries = [re.split("['’‘ʼ]", entry) for entry in _spacy_table(lang, "stop_words")]
    leftovers = [part for parts in entries if len(parts) > 1 for part in parts if part]
    whole = [parts[0] for parts in entries if len(parts) == 1]
    return whole, leftovers + conventions_of(lang).leftovers.split()


def abbreviations(lang: str) -> list[str]:
    """Words after which a full stop seldom ends the sentence, without that stop. Letter case counts."""
    found = [entry[:-1] for entry in _spacy_table(lang, "tokenizer_exceptions") if entry.endswith(".")]
    more = f"{_ABBREVIATIONS} {conventions_of(lang).abbreviations}".split()
    return sorted({*filter(None, found), *more, *map(str.capitalize, more)})


def _spacy_table(lang: str, name: str) -> Any:
    try:
        return getattr(importlib.import_module(f"spacy.lang.{lang}.{name}"), name.upper(), ())
    except ModuleNotFoundError:
        return ()
