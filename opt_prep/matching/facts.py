"""The numbers and names of a text. A rewrite keeps them, and a text on the same subject does not."""

import itertools
import re
import unicodedata
from typing import NamedTuple

_UNITS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
NUMBER_WORDS = {
    **{word: value for value, word in enumerate(_UNITS.split())},
    **{word: 10 * tens for tens, word in enumerate(_TENS.split(), 2)},
    **{"twice": 2, "double": 2, "half": 2, "thrice": 3, "triple": 3, "third": 3, "fourth": 4, "quarter": 4},
    **{"fifth": 5, "dozen": 12},
}
_SCALES = {"hundred": 100, "thousand": 1000}
_DIGITS = re.compile(r"\d+(?:[.,]\d+|[\u00a0\u202f]\d{3}\b)*")
# The number of an entry in a list, as in "2. " or "(2) ".
_LIST_MARK = re.compile(r"(?m)(?:^|(?<=[.:;] ))[ \t]*\(?\d{1,2}[.)]\s")
_ZERO_CENTS = re.compile(r"[.,]0{1,2}$")
_WORD_OR_STOP = re.compile(r"[^\W\d_]+|[.!?:\"“]|\n\s*\n")
# Names are compared by their first letters, which inflection and translation mostly leave alone.
_NAME_LETTERS = 4


class Facts(NamedTuple):
    """A text's numbers as digits, the beginnings of its names, and those of all its words."""

    numbers: frozenset[str]
    names: frozenset[str]
    words: frozenset[str]


class Agreement(NamedTuple):
    """How many numbers or names two texts both have, and how many only one of them has."""

    shared: int
    unshared: int

    def share(self) -> float:
        """The Jaccard share, which is 0 if neither text has any."""
        return self.shared / max(self.shared + self.unshared, 1)

    def balance(self) -> float:
        """From -1 if they all differ to 1 if they all agree. With few of them it stays near 0."""
        return (self.shared - self.unshared) / (self.shared + self.unshared + 2)


def facts_of(text: str) -> Facts:
    """Numbers in words are known in English only. A name is a word with a capital inside a sentence."""
    tokens = _WORD_OR_STOP.findall(text)
    names = {
        _beginning(token)
        for before, token in itertools.pairwise(tokens)
        if before.isalpha() and token.istitle() and len(token) > 2
    }
    numbers = set(map(_plain_digits, _DIGITS.findall(_LIST_MARK.sub(" ", text))))
    numbers.update(map(str, _numbers_in_words([token.lower() for token in tokens])))
    # "One" is a pronoun or an article as often as a number.
    numbers.discard("1")
    return Facts(frozenset(numbers), frozenset(names), frozenset(map(_beginning, set(tokens))))


def number_agreement(one: Facts, other: Facts) -> Agreement:
    return Agreement(len(one.numbers & other.numbers), len(one.numbers ^ other.numbers))


def name_agreement(one: Facts, other: Facts) -> Agreement:
    """Only the side that lacks fewer counts as lacking any, since German gives every noun a capital."""
    shared = (one.names & other.words) | (other.names & one.words)
    return Agreement(len(shared), min(len(one.names - shared), len(other.names - shared)))


def _beginning(word: str) -> str:
    letters = unicodedata.normalize("NFKD", word.casefold())
    return "".join(filter(str.isalpha, letters))[:_NAME_LETTERS]


def _plain_digits(number: str) -> str:
    """Languages use the point and the comma in opposite ways, so both are left out."""
    digits = filter(str.isdecimal, _ZERO_CENTS.sub("", number))
    return "".join(str(int(digit)) for digit in digits)


def _numbers_in_words(words: list[str]) -> list[int]:
    numbers: list[int] = []
    follows_number = False
    for word in words:
        if word in _SCALES:
            numbers.append((numbers.pop() if follows_number else 1) * _SCALES[word])
        elif word in NUMBER_WORDS:
            value = NUMBER_WORDS[word]
            # As in "twenty-five" and "two hundred fifty".
            step = 10 if value < 10 else 100
            if follows_number and numbers[-1] >= 20 and numbers[-1] % step == 0:
                value += numbers.pop()
            numbers.append(value)
        follows_number = word in _SCALES or word in NUMBER_WORDS
    return numbers
