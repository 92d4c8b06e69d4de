"""Compiled splitting of one sentence into words.

A word is a run of letters and digits; in scripts without spaces, two neighbouring characters.
"""

from opt_prep.core.arrays import Bytes
from opt_prep.jit.decorators import inlined, step
from opt_prep.text.characters import MARK, UNSPACED
from opt_prep.text.language import Language
from opt_prep.text.spans import kind_at
from opt_prep.text.token_blocks import REACH, Tokens, add_token, split_block, split_unspaced, written_key


@step
def _skip_marks(data: Bytes, position: int, end: int, kinds: Bytes) -> int:
    while position < end:
        kind, after = kind_at(data, position, kinds)
        if kind != MARK:
            break
        position = after
    return position


@step
def word_end(data: Bytes, position: int, end: int, kinds: Bytes) -> int:
    """Where a run of letters, digits and their marks ends, in a script with spaces."""
    while position < end:
        kind, after = kind_at(data, position, kinds)
        if kind < MARK or kind == UNSPACED:
            break
        position = after
    return position


@step
def _next_word(data: Bytes, position: int, end: int, kinds: Bytes, paired: bool) -> tuple[int, int, bool]:
    """Read from one character: (the end of the word that starts there, where to go on, `paired` there).

    `paired` says that the character has been the second half of a bigram. No word starts when the
    returned end is `position`.
    """
    kind, after = kind_at(data, position, kinds)
    if kind <= MARK:
        return position, after, False
    if kind != UNSPACED:
        after = word_end(data, after, end, kinds)
        return after, after, False
    second = _skip_marks(data, after, end, kinds)
    if second < end:
        kind, after = kind_at(data, second, kinds)
        if kind == UNSPACED:
            return _skip_marks(data, after, end, kinds), second, True
    return (position if paired else second), second, False


@inlined
def split_words(data: Bytes, position: int, end: int, language: Language, tokens: Tokens, count: int) -> int:
    """Add to the `count` tokens that are there, and return the new count."""
    kinds, paired = language.characters.kinds, False
    while position < end:
        reached = position
        if position <= len(data) - REACH and not paired:
            reached, count = split_unspaced(data, position, end, kinds, tokens, count)
            if reached == position:
                reached, count = split_block(data, position, end, kinds, language.dotless_i, tokens, count)
        if reached == position:
            after, reached, paired = _next_word(data, position, end, kinds, paired)
            if after > position:
                count = add_token(tokens, count, position, after, written_key(data, position, after))
        position = reached
    return count
