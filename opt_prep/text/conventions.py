"""What each language does in its own way, and its lists of stop words and abbreviations.

The lists are spaCy's, with the few words that it lacks. Importing spaCy is slow, so they are read only
when the tables of a language are built.
"""

import importlib
import re
from dataclasses import dataclass, field
from typing import Any

# Scholarly Latin turns up in every language.
_ABBREVIATIONS = "al cf ibid"
# These never end a sentence, whatever follows.
LEAD_INS = "cf e.g eg i.e ie viz vs z.b"
# Abbreviations only before a number, since most are also words.
BEFORE_NUMBERS = "art ch chap def eq ex ext fig no nos nr op para pp ref refs sec sect tab tel thm vol"


@dataclass(frozen=True)
class Conventions:
    """How one language differs from the usual. A list of words is a string with spaces between them."""

    # An ASCII mark that ends a sentence only in this language.
    stop: str = "."
    # Whether "3rd" is written "3."
    dotted_ordinals: bool = False
    # Whether the lower case of I is ı.
    dotless_i: bool = False
    # Whether "? she asked" follows speech without a closing quote.
    bare_dialogue: bool = False
    # Abbreviations that spaCy lacks. A word in lower case counts with a capital too.
    abbreviations: str = ""
    # What is left of a contraction once its apostrophe has split it.
    leftovers: str = ""
    # Words that seldom end a sentence, so that a line which ends in one goes on in the next.
    dangling: str = ""
    # Characters that writers may leave out, and letters that they write in two ways.
    respelled: dict[str, str] = field(default_factory=dict)
    # For a language without a stemmer: endings to cut off, by the letters that they can follow.
    endings: dict[str, str] = field(default_factory=dict)


def _characters_between(low: int, high: int) -> str:
    return "".join(map(chr, range(low, high + 1)))


_ARABIC_VOWELS = dict.fromkeys(_characters_between(0x64B, 0x652) + "\u0640\u0670", "")
_HEBREW_VOWELS = dict.fromkeys(_characters_between(0x591, 0x5BD) + "\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7", "")
_KOREAN_VOWELS = _characters_between(0x1161, 0x1175)
_KOREAN_FINALS = _characters_between(0x11A8, 0x11C2)
_ORDINALS = Conventions(dotted_ordinals=True)

_CONVENTIONS = {
    **dict.fromkeys(
        ("cs", "da", "et", "fi", "hr", "hu", "is", "lb", "lv", "nb", "sk", "sl", "sr"), _ORDINALS
    ),
    # The bar is typed for the danda.
    **dict.fromkeys(("bn", "hi", "mr", "ne", "sa"), Conventions(stop="|")),
    **dict.fromkeys(("fa", "ur"), Conventions(respelled=_ARABIC_VOWELS | {"ي": "ی", "ى": "ی", "ك": "ک"})),
    "ar": Conventions(respelled=_ARABIC_VOWELS),
    "az": Conventions(dotless_i=True),
    "de": Conventions(
        dotted_ordinals=True,
        dangling="am das dem den der des die ein eine einem einen einer eines "
        "für im in mit oder und vom von zum zur",
    ),
    "el": Conventions(stop=";"),
    "en": Conventions(
        abbreviations="approx assn ave blvd capt cmdr col dept dr eqn eqs esp etc figs hon incl jr lt mr mrs "
        "prof resp sgt sr st supt univ viz "
        # Those of legal citations.
        "Admin Ann App Bankr Cal Cir Civ Cong Const Crim Ct Dist Ed Evid Fed Proc Pub Reg Regs Rev Rptr Sess "
        "Stat Sup Super Supp Tex Wis amend cert cl seq",
        leftovers="ain aren couldn didn doesn don hadn hasn haven isn "
        "mustn needn shan shouldn wasn weren won wouldn",
        dangling="a an and are as at between but by for from in into is its of on or "
        "than that the their to was were with",
    ),
    "es": Conventions(dangling="a al con de del el en la las los o para por que un una y"),
    "fr": Conventions(
        bare_dialogue=True, dangling="à au aux avec dans de des du en et la le les ou par pour que un une"
    ),
    "he": Conventions(respelled=_HEBREW_VOWELS),
    "hy": Conventions(stop=":"),
    "ko": Conventions(
        endings={
            _KOREAN_VOWELS: "가 는 를 와 로 로서 로써 로부터",
            _KOREAN_FINALS: "이 은 을 과 으로 으로서 으로써 으로부터 이다",
            "\u11af": "로 로서 로써",
            _KOREAN_VOWELS + _KOREAN_FINALS: "의 에 에서 에게 한테 께서 도 만 까지 부터 보다 처럼 마다 들",
        }
    ),
    "pt": Conventions(dangling="a ao as com da das de do dos e em na no o os ou para por que um uma"),
    "tr": Conventions(dotted_ordinals=True, dotless_i=True),
}


def conventions_of(lang: str) -> Conventions:
    return _CONVENTIONS.get(lang, Conventions())


def stop_words(lang: str) -> tuple[list[str], list[str]]:
    """Return the stop words, and the parts of contractions, which are stop words only by an apostrophe."""
    whole_words = []
    leftovers: list[str] = []
    for entry in _spacy_table(lang, "stop_words"):
        parts = re.split("['’‘ʼ]", entry)
        if len(parts) == 1:
            whole_words.append(entry)
        else:
            leftovers.extend(part for part in parts if part)
    return whole_words, leftovers + conventions_of(lang).leftovers.split()


def abbreviations(lang: str) -> list[str]:
    """Return the words after which a full stop seldom ends the sentence, without it. Letter case counts."""
    from_spacy = [entry[:-1] for entry in _spacy_table(lang, "tokenizer_exceptions") if entry.endswith(".")]
    added = f"{_ABBREVIATIONS} {conventions_of(lang).abbreviations}".split()
    return sorted({*filter(None, from_spacy), *added, *map(str.capitalize, added)})


def _spacy_table(lang: str, name: str) -> Any:
    try:
        return getattr(importlib.import_module(f"spacy.lang.{lang}.{name}"), name.upper(), ())
    except ModuleNotFoundError:
        return ()
