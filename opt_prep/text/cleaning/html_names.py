"""The names of HTML's tags and entities, as tables that kernels can search."""

import functools
from typing import NamedTuple

import numpy as np

from opt_prep.core import arrays
from opt_prep.core.arrays import Bytes, Hashes, Ints
from opt_prep.jit.bits import hash_bytes
from opt_prep.jit.decorators import kernel
from opt_prep.text.vocabulary import build_table

# What a tag does to the text: nothing, a space, a line break, a paragraph break, or hide its content.
INLINE, CELL, LINE, BLOCK_TAG, HIDING = 1, 2, 4, 8, 16
_TAGS = {
    INLINE: "a abbr b bdi bdo big cite code del dfn em font i img ins kbd mark q s samp small span strike "
    "strong sub sup time tt u var wbr",
    CELL: "button input label td th",
    LINE: "br",
    BLOCK_TAG: "address article blockquote body caption center dd details div dl dt figcaption figure form "
    "h1 h2 h3 h4 h5 h6 header hr html iframe li link main meta ol option p pre section select summary table "
    "tbody tfoot thead title tr ul",
    HIDING: "aside footer head nav noscript script style svg",
}


class HtmlNames(NamedTuple):
    # See `vocabulary`; the roles are those above.
    tags: Hashes
    # Ascending keys of the entities' names, and their code points.
    entities: Ints
    entity_points: Ints
    # What browsers show for the references from 128 to 159.
    windows_points: Ints


@functools.cache
def html_names() -> HtmlNames:
    from html import entities, unescape

    points = {
        name[:-1]: ord(text) for name, text in entities.html5.items() if name[-1] == ";" and len(text) == 1
    }
    keys = _keys_of(list(points)).view(np.int64)
    order = np.argsort(keys)
    return HtmlNames(
        build_table(
            {role: _keys_of([*names.split(), *names.upper().split()]) for role, names in _TAGS.items()}
        ),
        keys[order],
        np.array(list(points.values()), np.int64)[order],
        np.array([ord(unescape(f"&#{number};")) for number in range(128, 160)], np.int64),
    )


def _keys_of(names: list[str]) -> Hashes:
    packed, keys = arrays.strings(names), np.empty(len(names), np.uint64)
    _hash_names(arrays.bytes_in(packed), arrays.offsets_in(packed), keys)
    return keys


@kernel
def _hash_names(data: Bytes, offsets: Ints, keys: Hashes) -> None:
    for index in range(len(keys)):
        keys[index] = hash_bytes(data, offsets[index], offsets[index + 1])
