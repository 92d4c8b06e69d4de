"""The different documents of some pairs, numbered, and kept on disk for as long as a command needs them."""

import collections
import contextlib
import functools
import os
import re
import tempfile
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from opt_prep.base import arrays
from opt_prep.base.arrays import Flags, Floats, Hashes, Ints
from opt_prep.base.batch import Documents, PairBatch
from opt_prep.base.cache import digest
from opt_prep.base.resources import ordered_map
from opt_prep.base.schema import MATCHED, SIDES, Row
from opt_prep.base.settings import Settings
from opt_prep.corpus.corpus import Corpus
from opt_prep.corpus.document import Document, as_text, as_texts, document_ids, fingerprints
from opt_prep.files.backends import passing_folder, using_temporary_folder
from opt_prep.files.folder import FolderStore
from opt_prep.files.table import CHUNK_BYTES
from opt_prep.files.values import joined
from opt_prep.matching.passages.equal_runs import equal_runs
from opt_prep.matching.passages.finder import PassageFinder
from opt_prep.matching.rows import gold_sentences
from opt_prep.mining.cleaning.words import split_words
from opt_prep.mining.options import MiningOptions
from opt_prep.mining.run import find_candidates
from opt_prep.mining.search import CANDIDATE, Search
from opt_prep.mining.segments import Indexer, in_segments
from opt_prep.mining.splitting import components
from opt_prep.runs.options import RunOptions
from opt_prep.text.pair_languages import by_languages, scan_pairs
from opt_prep.text.scanner import scanner_for

# Mined pairs that share only a site's banner, which too few pages had for `mine` to ignore it.

# In code points: a banner is no longer, and lies no further from the start or the end.
_LONGEST, _MARGIN = 600, 200


def share_only_banners(rows: pa.RecordBatch, batch: PairBatch) -> Flags:
    """Whether all passages are short copies at the same end of both documents, and under half of each."""
    if "passages" not in rows.schema.names or any(
        pa.types.is_nested(each.text.type) for each in (batch.source, batch.target)
    ):
        return np.zeros(len(rows), np.bool_)
    lengths = zip(
        *(pc.utf8_length(each.text).to_pylist() for each in (batch.source, batch.target)), strict=True
    )
    pairs = zip(rows["passages"].to_pylist(), lengths, strict=True)
    return np.array(
        [bool(own) and all(_is_banner(each, sizes) for each in own) for own, sizes in pairs], np.bool_
    )


def _is_banner(passage: Row, lengths: tuple[int, ...]) -> bool:
    starts, ends = (np.array([passage[f"{side}_{edge}"] for side in SIDES]) for edge in ("start", "end"))
    is_short = (ends - starts <= np.minimum(np.array(lengths) / 2, _LONGEST)).all()
    is_outermost = min(starts.max(), (np.array(lengths) - ends).max()) <= _MARGIN
    return bool(passage["similarity"] >= 0.9 and is_short and is_outermost)


# Near copies have so much of one document, and so much of the other, in runs of so many equal words.
_COPY_OF_ONE = 0.8
_COPY_OF_OTHER = 0.5
_SHORTEST_RUN = 3
# No near copy has a lower score as a candidate, unless it is very short.
_COPY_SCORE = 15.0
_WORDS_BYTES = 8000
_NO_LETTERS = re.compile(r"[\W_]+")


@contextlib.contextmanager
def document_pool(settings: Settings, jobs: int | None) -> Iterator["DocumentPool"]:
    with using_temporary_folder():
        folder = Path(tempfile.gettempdir(), f"opt-prep-{os.urandom(8).hex()}")
        with passing_folder(folder, 0o700):
            yield DocumentPool(str(folder), settings, jobs)


class DocumentPool:
    """Equal texts are one document, under the first id that it had. Memory holds some bytes for each."""

    def __init__(self, folder: str, settings: Settings, jobs: int | None) -> None:
        self.store, self._settings, self._jobs = FolderStore(folder), settings, jobs
        self._numbers: dict[bytes, int] = {}
        self.corpus = Corpus()
        self.filled: list[bool] = []
        self.has_lists = False
        # For each document: the first that differs from it only in case, spaces or punctuation.
        self._alike: list[int] = []
        self._by_letters: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self.corpus)

    def add(self, side: Documents) -> Ints:
        """The numbers of these documents."""
        hashes = fingerprints(*side.content())
        found = np.array(
            [self._numbers.setdefault(bytes(key), len(self._numbers)) for key in hashes], np.int64
        )
        numbers, firsts = np.unique(found, return_index=True)
        new = arrays.numbers(firsts[numbers >= len(self)])
        names = document_ids(side, hashes).take(new).to_pylist()
        for name, text in zip(names, as_texts(side.text.take(new)), strict=True):
            whole = as_text(text)
            self._alike.append(self._first_alike(whole))
            self.corpus.add(Document(name, text=text))
            self.filled.append(bool(whole.strip()))
            self.has_lists |= isinstance(text, list)
        return found

    def gold(self, batch: PairBatch) -> list[tuple[list[int] | None, ...]]:
        """Each pair's labelled sentences on each side, which its input may give as spans."""
        found: list[tuple[list[int] | None, ...]] = [(None, None)] * len(batch)
        if any(each.gold is not None or each.gold_spans is not None for each in (batch.source, batch.target)):
            for part in by_languages(replace(batch, records=np.arange(len(batch)))):
                scanned = scan_pairs(
                    part, self._settings.lang, functools.partial(scanner_for, self._settings)
                )
                sides = map(gold_sentences, (part.source, part.target), scanned, SIDES)
                for place, *own in zip(part.records, *(each.to_pylist() for each in sides), strict=True):
                    found[place] = tuple(own)
        return found

    def words(self, numbers: Ints) -> tuple[Ints, Hashes]:
        """The different stems at the start of these documents, each with its document's place among them."""
        scanner, owners, words, first = scanner_for(self._settings), [], [], 0
        for part in in_segments(((each, self.corpus.sizes[each]) for each in numbers.tolist()), CHUNK_BYTES):
            scanned = scanner.scan(
                joined(
                    [
                        as_text(self.corpus.text(each))[:_WORDS_BYTES].decode(errors="ignore").encode()
                        for each in part
                    ]
                ),
                "document",
            )
            places = arrays.owners(scanned.words.bounds[scanned.sentences.bounds]).astype(np.uint64)
            keys = np.unique(places << np.uint64(32) | scanned.words.ids & np.uint64(2**32 - 1))
            owners.append((keys >> np.uint64(32)).astype(np.int64) + first)
            words.append(keys & np.uint64(2**32 - 1))
            first += len(part)
        return np.concatenate(owners), np.concatenate(words)

    def candidates(
        self, members: Ints, least: float, settings: Settings | None = None
    ) -> tuple[Ints, Ints, Floats]:
        """As `mine` finds them among these documents, each pair once, with their scores."""
        settings = settings or self._settings
        with tempfile.TemporaryDirectory(dir=self.store.location) as folder:
            store, indexer = FolderStore(folder), Indexer(settings, keeps_texts=False)
            search = Search(
                store=store,
                indexer=indexer,
                sources=indexer.plan(self.corpus, store, "documents", members.tolist()),
                settings=settings,
                options=MiningOptions(keep_common=True),
                least=least,
            )
            find_candidates(search, RunOptions(jobs=self._jobs), lambda noun: None)
            found = np.concatenate(
                [np.empty(0, CANDIDATE), *(file.pairs() for file in search.candidate_files())]
            )
        return members[found["source"]], members[found["target"]], found["score"].astype(np.float64)

    def near_copies(self) -> Ints:
        """For each document, the first of those that are linked to it by a chain of near copies."""
        everyone = np.arange(len(self))
        links = [(everyone, np.array(self._alike, np.int64))]
        # A set does not record what was ignored, so its copies must also be apart in the whole text.
        for settings in dict.fromkeys([self._settings, replace(self._settings, ignore_text=())]):
            sources, targets, _ = self.candidates(everyone, _COPY_SCORE, settings)
            copies = self._judged(sources, targets, functools.partial(_are_copies, settings))
            links.append((sources[copies], targets[copies]))
        return components(len(self), *np.concatenate(links, axis=1))

    def share_a_passage(self, sources: Ints, targets: Ints) -> Flags:
        return self._judged(sources, targets, functools.partial(_have_passages, self._settings))

    def _first_alike(self, text: bytes) -> int:
        """A long text has words enough to be found by its passages."""
        if len(text) > _WORDS_BYTES:
            return len(self)
        folded = unicodedata.normalize("NFKC", text.decode()).casefold()
        return self._by_letters.setdefault(digest([_NO_LETTERS.sub("", folded) or folded.split()]), len(self))

    def _judged(
        self, sources: Ints, targets: Ints, judge: Callable[[list[bytes], list[bytes]], Flags]
    ) -> Flags:
        def judged(pairs: list[tuple[int, int]]) -> Flags:
            source_texts = [as_text(self.corpus.text(source)) for source, _ in pairs]
            target_texts = [as_text(self.corpus.text(target)) for _, target in pairs]
            return judge(source_texts, target_texts)

        pairs = zip(sources.tolist(), targets.tolist(), strict=True)
        parts = in_segments(
            ((pair, self.corpus.sizes[pair[0]] + self.corpus.sizes[pair[1]]) for pair in pairs), CHUNK_BYTES
        )
        return np.concatenate([np.empty(0, np.bool_), *ordered_map(judged, parts, self._jobs)])


def _have_passages(settings: Settings, sources: list[bytes], targets: list[bytes]) -> Flags:
    have_passages = np.empty(len(sources), np.bool_)
    for batch, columns in PassageFinder(settings).of_texts(sources, targets):
        have_passages[batch.records] = np.diff(arrays.offsets_in(columns["passages"])) > 0
    return have_passages


def _are_copies(settings: Settings, sources: list[bytes], targets: list[bytes]) -> Flags:
    """A copy leaks whatever its order, and with `--meaning` whatever its wording."""
    words = split_words([*sources, *targets], settings).words
    boxes = np.stack([words.bounds[:-1], words.bounds[1:]], axis=1).reshape(2, -1, 2).swapaxes(0, 1)
    runs = equal_runs(words.keys, boxes, _SHORTEST_RUN)
    equal_words = np.bincount(runs.boxes, runs.lengths, len(sources))
    are_copies = _are_ample(equal_words / np.maximum(np.diff(words.bounds), 1).reshape(2, -1))
    if settings.meaning != "off":
        for batch, columns in PassageFinder(settings).of_texts(sources, targets):
            shares = np.array([arrays.values_of(columns[name], np.float32) for name in MATCHED])
            are_copies[batch.records] |= _are_ample(shares)
    return are_copies


def _are_ample(shares: Floats) -> Flags:
    """Takes `shares[side, pair]`."""
    return (shares.max(axis=0) >= _COPY_OF_ONE) & (shares.min(axis=0) >= _COPY_OF_OTHER)


# Negative pairs that differ from the positive ones in nothing but being no match.
#
# The positives' targets are dealt out again among their sources. So each document is in as many negatives as
# positives, on the same side, and a source gets targets of about the lengths that it had.

# Targets are grouped by length into at most so many bands, of at least so many different ones.
_MOST_BANDS, _TARGETS_A_BAND = 16, 24
# One shared pair of words makes a hard candidate, and from the second score on it has a passage anyway.
_HARD_SCORES = 0.4, 20.0
# A neighbour by meaning comes with its cosine less 1. A cosine of 1 counts as this score.
_COSINE_SCORE = 8.0
_HARD_ROUNDS, _RANDOM_ROUNDS, _SHUFFLES = 4, 10, 6

Pair = tuple[int, int]


class NegativeDraw:
    """For one split. `copies` gives each document's group of near copies.

    `barred` holds the pairs of groups that may not be drawn, and grows with each one that is.
    """

    def __init__(
        self,
        pool: DocumentPool,
        positives: Ints,
        each: int,
        copies: Ints,
        barred: set[frozenset[int]],
        rng: np.random.Generator,
    ) -> None:
        self._pool, self._copies, self._barred, self._rng = pool, copies.tolist(), barred, rng
        self._members, targets = np.unique(positives), np.unique(positives[:, 1])
        by_length = targets[np.argsort(np.take(pool.corpus.sizes, targets), kind="stable")]
        count = min(max(len(targets) // _TARGETS_A_BAND, 1), _MOST_BANDS)
        self._bands = {
            target: place * count // len(targets) for place, target in enumerate(by_length.tolist())
        }
        # What is still to be dealt: each source's places by band, and each target's.
        self._places = collections.Counter(
            [(source, self._bands[target]) for source, target in positives.tolist()] * each
        )
        self._stock = collections.Counter(positives[:, 1].tolist() * each)
        self.wanted = len(positives) * each

    def hard(self, count: int) -> list[Pair]:
        """Up to so many of the pairs that the index ranks highest."""
        if not count:
            return []
        first, second, scores = self._pool.candidates(self._members, _HARD_SCORES[0])
        scores = np.where(scores < 0, _COSINE_SCORE * (scores + 1), scores)
        sources, targets, scores = np.append(first, second), np.append(second, first), np.tile(scores, 2)
        order = np.lexsort((self._rng.random(len(scores)), -scores))
        order = order[scores[order] < _HARD_SCORES[1]]
        found: list[Pair] = []
        for _ in range(_HARD_ROUNDS):
            offers = zip(sources[order].tolist(), targets[order].tolist(), strict=True)
            found += self._checked(self._take(offers, count - len(found)))
        return found

    def random(self) -> list[Pair]:
        """All that is left, as far as it can be dealt."""
        found: list[Pair] = []
        best = found
        for _ in range(_RANDOM_ROUNDS):
            found = found + self._checked(
                [pair for _ in range(_SHUFFLES) for pair in self._take(self._shuffled())]
            )
            best = max(best, found, key=len)
            if not (left := self._stock.total()):
                break
            # What is left fits nothing that is left, so as many pairs are undone to give it partners.
            found = [found[at] for at in self._rng.permutation(len(found))]
            for source, target in found[:left]:
                self._barred.remove(frozenset((self._copies[source], self._copies[target])))
                self._move(source, target, 1)
            found = found[left:]
        return best

    def _shuffled(self) -> Iterable[Pair]:
        """A band has as many places as targets, so sorting both by band pairs them within it."""
        places, stock = list(self._places.elements()), list(self._stock.elements())
        self._rng.shuffle(stock)
        order = self._rng.permutation(len(places))
        places.sort(key=lambda place: place[1])
        stock.sort(key=self._bands.__getitem__)
        return ((places[at][0], stock[at]) for at in order.tolist())

    def _take(self, offers: Iterable[Pair], most: float = np.inf) -> list[Pair]:
        taken: list[Pair] = []
        for source, target in offers:
            if len(taken) >= most:
                break
            if self._stock[target] and self._places[source, self._bands[target]]:
                groups = frozenset((self._copies[source], self._copies[target]))
                if len(groups) == 2 and groups not in self._barred:
                    self._barred.add(groups)
                    self._move(source, target, -1)
                    taken.append((source, target))
        return taken

    def _checked(self, pairs: list[Pair]) -> list[Pair]:
        """A pair that shares a passage stays barred, and gives its documents back."""
        sources, targets = np.array(pairs, np.int64).reshape(-1, 2).T
        sharing = self._pool.share_a_passage(sources, targets)
        for at in np.flatnonzero(sharing):
            self._move(*pairs[at], 1)
        return [pair for pair, shares in zip(pairs, sharing, strict=True) if not shares]

    def _move(self, source: int, target: int, step: int) -> None:
        self._places[source, self._bands[target]] += step
        self._stock[target] += step
