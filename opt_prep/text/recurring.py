"""Spares the scanner the documents that it has split before. In real sets of pairs, most of them recur."""

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from opt_prep.core import arrays
from opt_prep.core.arrays import Bytes, Flags, Hashes, Ints
from opt_prep.core.recent import Recent
from opt_prep.text.sentences import Sentences
from opt_prep.text.words import Words

# Shorter documents are split faster than they are looked up.
_LEAST_MEAN_BYTES = 2048
# Unless this share of a batch's text has been seen before, none of it is kept.
_LEAST_RECURRING = 0.6
_ARRAY_BYTES = 128


class SplitText(NamedTuple):
    """`data` has blanks for what is ignored. `sentences` are those `kept` of `whole`, less the blanks."""

    data: Bytes
    whole: Sentences
    sentences: Sentences
    kept: Ints
    words: Words


class _SplitDocument(NamedTuple):
    """Its part of a `SplitText`, counted from its own start."""

    # The rows are starts and ends; for the kept ones, also their numbers and counts of words.
    whole: Ints
    kept: Ints
    ids: Hashes
    # Empty when nothing in it is ignored.
    blanked: Bytes


_documents = Recent[_SplitDocument](128 << 20)
# The first half of a hash says where the second lies. A newcomer overwrites.
_seen = np.zeros(1 << 18, np.uint64)


def split_once(
    split: Callable[[Bytes, Ints], SplitText], rules: Hashable, data: Bytes, offsets: Ints, hashes: Hashes
) -> SplitText:
    """`split(data, offsets)`, whose result for a document must follow from its hash and the `rules`."""
    sizes = np.diff(offsets)
    if sizes.sum() <= _LEAST_MEAN_BYTES * len(sizes) or sizes @ _see(hashes) < _LEAST_RECURRING * sizes.sum():
        return split(data, offsets)
    keys = [(rules, *each) for each in hashes.tolist()]
    found = {key: own for key in keys if (own := _documents.get(key))}
    if new := {key: place for place, key in enumerate(keys) if key not in found}:
        text = arrays.read_only(np.concatenate([data[offsets[at] : offsets[at + 1]] for at in new.values()]))
        edges = arrays.offsets_of(sizes[list(new.values())])
        for key, own in zip(new, _apart(split(text, edges), text, edges), strict=True):
            found[key] = _documents.put(key, own, sum(each.nbytes + _ARRAY_BYTES for each in own))
    return _together([found[key] for key in keys], data, offsets)


def _see(hashes: Hashes) -> Flags:
    """Which of them have been seen before, in another batch or just before them."""
    slots = hashes[:, 0] % len(_seen)
    found, _seen[slots] = _seen[slots] == hashes[:, 1], hashes[:, 1]
    found[1:] |= slots[1:] == slots[:-1]
    return found


def _apart(found: SplitText, data: Bytes, offsets: Ints) -> Iterator[_SplitDocument]:
    """They are copies, so that none holds on to the batch's memory."""
    whole, sentences, words = found.whole, found.sentences, found.words
    all_spans = np.stack(whole[:2]) - offsets[arrays.owners(whole.bounds)]
    kept = np.stack([*sentences[:2], found.kept, np.diff(words.bounds)])
    kept[:3] -= np.stack([offsets, offsets, whole.bounds])[:, arrays.owners(sentences.bounds)]
    edges = np.stack([whole.bounds, sentences.bounds, words.bounds[sentences.bounds], offsets], axis=1)
    for starts, ends in itertools.pairwise(edges.tolist()):
        in_whole, in_kept, in_words, in_data = map(slice, starts, ends)
        is_blanked = found.data is not data and not np.array_equal(found.data[in_data], data[in_data])
        blanked = found.data[in_data if is_blanked else slice(0)]
        yield _SplitDocument(
            all_spans[:, in_whole].copy(), kept[:, in_kept].copy(), words.ids[in_words].copy(), blanked.copy()
        )


def _together(documents: Sequence[_SplitDocument], data: Bytes, offsets: Ints) -> SplitText:
    all_spans, kept, ids, blanked = zip(*documents, strict=True)
    all_bounds, bounds = (arrays.offsets_of([each.shape[1] for each in own]) for own in (all_spans, kept))
    whole = np.ascontiguousarray(np.concatenate(all_spans, axis=1))
    whole += offsets[arrays.owners(all_bounds)]
    starts, ends, numbers, counts = np.ascontiguousarray(np.concatenate(kept, axis=1))
    owners = arrays.owners(bounds)
    if any(map(len, blanked)):
        data = data.copy()
        for start, own in zip(offsets.tolist(), blanked, strict=False):
            data[start : start + len(own)] = own
    return SplitText(
        arrays.read_only(data),
        Sentences(whole[0], whole[1], all_bounds),
        Sentences(starts + offsets[owners], ends + offsets[owners], bounds),
        numbers + all_bounds[owners],
        Words(np.concatenate(ids), arrays.offsets_of(counts)),
    )
