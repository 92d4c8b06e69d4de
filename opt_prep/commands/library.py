"""`prepare` and its `Library`: documents that are scanned once, and held for many queries.

This module imports Arrow and Numba, so the modules of commands import it late.
"""

import collections
import contextlib
import itertools
import json
import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from opt_prep.base import arrays
from opt_prep.base.arrays import Ints
from opt_prep.base.batch import Documents, LoadedPairs, PairBatch, Reject
from opt_prep.base.errors import InputError, OptPrepError, PairError, UsageError
from opt_prep.base.messages import shortened
from opt_prep.base.options import Paths, listed, same_as
from opt_prep.base.read_options import DocumentOptions, ReadOptions
from opt_prep.base.schema import METADATA_KEY, optional_fields, row_schema
from opt_prep.base.settings import LoadedTokenizer, SentenceCount, Settings
from opt_prep.commands.calls import Request, in_keywords, library_call
from opt_prep.commands.compress import Compressed, CompressOptions, compress_pairs
from opt_prep.corpus.document import UNREAD, Text, as_columns, as_text, as_texts
from opt_prep.corpus.fingerprints import document_ids
from opt_prep.corpus.in_memory import with_tables_named
from opt_prep.corpus.listing import refusal_of
from opt_prep.corpus.pair_input import pairs_of_texts, single_pair
from opt_prep.matching.choice import name_of_loaded
from opt_prep.matching.engine import Engine, PreparedBatch, PreparedTargets
from opt_prep.matching.presets import with_files_read
from opt_prep.mining.library import LibraryPostings, LibraryWindows
from opt_prep.mining.options import MiningOptions
from opt_prep.mining.pool import document_pool
from opt_prep.mining.search import Collections, Search, plan_search
from opt_prep.mining.segments import in_segments, languages_of
from opt_prep.mining.survey import find_common_text
from opt_prep.mining.windows import NEIGHBOUR
from opt_prep.runs.options import RunOptions
from opt_prep.runs.stages import run_stage
from opt_prep.text.detection import AUTO, detect_languages
from opt_prep.text.pair_languages import languages_of_pair, positions_by

_log = logging.getLogger(__name__)
# A shelf holds about so much text.
_SHELF_BYTES = 16 << 20
# Each pair of a batch has its own copy of the query, and together they have about so many bytes at most.
_QUERY_BYTES = 1 << 20
# No system takes a longer path.
_LONGEST_PATH = 4096
# A search needs a source. This one stands in for the texts that `Library.mine` will get.
_STAND_IN = {"id": ["text"], "text": ["Text."]}


@dataclass(frozen=True)
class _WithDocuments:
    """Listed last among a request's bases, it makes `documents` the first argument."""

    documents: "Mapping[Any, Any] | pa.Table | Paths | Any"


@dataclass(frozen=True, kw_only=True)
class PrepareRequest(Request, DocumentOptions, Settings, MiningOptions, _WithDocuments):
    jobs: int | None = same_as(RunOptions, "jobs")


class _Shelf(NamedTuple):
    """Documents of one language that are scanned together. They are all texts, or all lists of sentences."""

    language: str
    # Their numbers in the library, which ascend.
    numbers: Ints
    ids: pa.Array
    prepared: PreparedTargets


class Library:
    """Documents that are held for many queries. Threads and forked processes may share it.

    `prepare` makes one. In every row the query is the source, and the library's document the target.
    """

    def __init__(self, search: Search, settings: Settings, skip: bool, k: SentenceCount | None) -> None:
        """`k` is None unless the caller chose one, since `compress` has another default than `select`."""
        self._chosen_k = k
        self._engine = Engine(settings)
        self._schema = _schema_of(self._engine)
        self._skip = skip
        self._names = search.catalogue.names(np.arange(search.first_source))
        self._shelves: list[_Shelf] = []
        # By document: its shelf, or -1 for one that was skipped or replaced, and its position there.
        self._shelf_of = np.full(len(self._names), -1)
        self._position_of = np.zeros(len(self._names), np.int64)
        self._shelve(search)
        self._numbers = np.flatnonzero(self._shelf_of >= 0)
        self._numbers_by_id = collections.defaultdict(list)
        for number in self._numbers.tolist():
            self._numbers_by_id[self._names[number]].append(number)

        self._postings = LibraryPostings(search)
        self._windows = (
            None if settings.meaning == "off" else LibraryWindows(search, self._numbers, self._text)
        )
        ignore_text = (*settings.ignore_text, *search.survey().ignored)
        self._mining_engine = Engine(
            replace(settings, lang=search.settings.lang, passages=True, ignore_text=ignore_text)
        )
        self._mining_schema = _schema_of(self._mining_engine)

    def __len__(self) -> int:
        return len(self._numbers)

    def __repr__(self) -> str:
        return f"<Library of {len(self):,} documents, {self.nbytes / 1e6:,.1f} MB>"

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a library cannot be pickled; fork the workers, or call prepare in each")

    @property
    def ids(self) -> list[str]:
        """The documents' ids, in the order of the rows of `select`."""
        return [self._names[number] for number in self._numbers.tolist()]

    @property
    def nbytes(self) -> int:
        """The bytes of the arrays that it holds: the texts, their sentences, words, postings and vectors."""
        on_shelves = sum(shelf.ids.nbytes + shelf.prepared.nbytes() for shelf in self._shelves)
        of_vectors = self._windows.nbytes() if self._windows else 0
        return on_shelves + of_vectors + arrays.bytes_held(vars(self._postings))

    def select(self, query: str | Sequence[str], ids: Iterable[Any] | None = None) -> pa.Table:
        """Return the rows that `select_table` gives for the query against all documents, or against these."""
        with _errors_in_keywords():
            wanted = self._numbers_of(ids)
            batches = []
            done = [np.empty(0, np.int64)]
            for shelf, batch in self._batches(_as_document(query), wanted):
                parts, rejects = self._engine.in_parts(self._select_part, LoadedPairs([batch], []))
                self._check_rejects(rejects, shelf.numbers)
                for records, rows in parts:
                    batches.append(rows)
                    done.append(shelf.numbers[records])
        numbers = np.concatenate(done)
        places = np.flatnonzero(np.isin(wanted, numbers))
        table = pa.Table.from_batches(batches, self._schema)
        if not np.array_equal(numbers, wanted):
            order = np.argsort(numbers)
            table = table.take(order[np.searchsorted(numbers, wanted[places], sorter=order)])
        return table.set_column(0, "id", arrays.strings([f"table:{place + 1}" for place in places.tolist()]))

    def mine(self, text: str | Sequence[str], id: str | None = None) -> pa.Table:
        """Return a row with passages for each document that shares some with the text, the likeliest first.

        `id` names the text in the rows, and is otherwise its hash. The text is not added to the library.
        """
        with _errors_in_keywords():
            source = _as_document(text)
            name = document_ids(source)[0].as_py() if id is None else str(id)
            (content,) = as_texts(source.text)
            neighbours = self._windows.neighbours(content) if self._windows else np.empty(0, NEIGHBOUR)
            candidates, background = self._postings.look_up(content, neighbours)
            batches = [
                replace(batch, background=background)
                for batch in self._candidate_batches(name, content, candidates)
            ]
            parts, rejects = self._mining_engine.in_parts(self._mine_part, LoadedPairs(batches, []))
            self._check_rejects(rejects, candidates)
        matches = [part for part in parts if part]
        table = pa.Table.from_batches([rows for _, rows in matches], self._mining_schema)
        ranks = [rank for records, _ in matches for rank in records.tolist()]
        return table.take(np.argsort(ranks))

    def compress(
        self,
        query: str,
        ids: Iterable[Any] | None = None,
        *,
        max_tokens: int | None = None,
        tokenizer: str | LoadedTokenizer | None = None,
        k: SentenceCount | None = None,
    ) -> list[Compressed]:
        """Return what `opt_prep.compress` gives for each of these documents, or for all.

        The keywords default to those that `prepare` was given.
        """
        if not isinstance(query, str):
            raise InputError("'query' must be a text")
        with _errors_in_keywords():
            settings = self._engine.settings
            if isinstance(tokenizer, LoadedTokenizer):
                tokenizer = name_of_loaded(tokenizer)
            options = CompressOptions(
                max_tokens=settings.max_tokens if max_tokens is None else max_tokens,
                tokenizer=tokenizer or settings.tokenizer,
                k=self._chosen_k if k is None else k,
            )
            wanted = self._numbers_of(ids)
            by_number: dict[int, Compressed] = {}
            for shelf, batch in self._batches(_as_document(query), wanted):
                numbers = shelf.numbers[batch.records].tolist()
                by_number.update(zip(numbers, compress_pairs(self._engine, batch, options), strict=True))
        return [by_number[number] for number in wanted.tolist()]

    def _shelve(self, search: Search) -> None:
        """Read and scan the current documents of a search's library."""
        catalogue = search.catalogue
        for fault in catalogue.faults.values():
            _log.warning("skipped: %s", fault)
        texts: dict[int, Text] = {}
        for number in np.flatnonzero(catalogue.current[: search.first_source]).tolist():
            document = catalogue.corpus.read(number)
            if not document.fault and UNREAD not in document.notes:
                texts[number] = document.text
        numbers = np.array(list(texts), np.int64)
        kinds = (self._kind_of(text) for text in texts.values())
        for (language, _), positions in positions_by(kinds).items():
            sized = ((number, len(as_text(texts[number]))) for number in numbers[positions].tolist())
            for members in in_segments(sized, _SHELF_BYTES):
                self._add_shelf(language, {number: texts.pop(number) for number in members})

    def _kind_of(self, text: Text) -> tuple[str, bool]:
        """Return its language as `select` detects it, and whether it is a list."""
        lang = self._engine.settings.lang
        if isinstance(text, bytes):
            return languages_of([text])[0] if lang == AUTO else lang, False
        return languages_of([b"".join(text)])[0] if lang == AUTO else lang, True

    def _add_shelf(self, language: str, texts: dict[int, Text]) -> None:
        """Scan these documents. If one has too many sentences, halving them finds which."""
        plain, lists = as_columns(list(texts.values()))
        numbers = np.array(list(texts), np.int64)
        ids = arrays.strings([self._names[number] for number in texts])
        shelf = _Shelf(language, numbers, ids, PreparedTargets(plain if lists is None else lists))
        batch = _batch_of(_as_document(""), shelf, np.arange(len(numbers)))
        try:
            self._engine.scan(replace(batch, languages=languages_of_pair(language, language)))
        except PairError as error:
            if len(numbers) == 1:
                self._check_rejects([Reject(0, str(error))], numbers)
                return
            for half in np.array_split(numbers, 2):
                self._add_shelf(language, {number: texts[number] for number in half.tolist()})
            return
        self._shelf_of[numbers] = len(self._shelves)
        self._position_of[numbers] = np.arange(len(numbers))
        self._shelves.append(shelf)

    def _numbers_of(self, ids: Iterable[Any] | None) -> Ints:
        if ids is None:
            return self._numbers
        if isinstance(ids, pa.Array | pa.ChunkedArray):
            ids = ids.to_pylist()
        is_single = isinstance(ids, str) or not isinstance(ids, Iterable)
        numbers = []
        for name in map(str, [ids] if is_single else ids):
            namesakes = self._numbers_by_id.get(name, [])
            if not namesakes:
                raise InputError(f"the library has no document with the id {shortened(name)!r}")
            if len(namesakes) > 1:
                raise InputError(f"{len(namesakes)} documents of the library have the id {shortened(name)!r}")
            numbers += namesakes
        return np.array(numbers, np.int64)

    def _batches(self, query: Documents, numbers: Ints) -> Iterator[tuple[_Shelf, PreparedBatch]]:
        """Pair the query with each of these documents once."""
        settings = self._engine.settings
        # With meaning, the engine also looks for stretches in other languages, and so divides the batch.
        knows_languages = settings.lang == AUTO and settings.meaning == "off"
        (query_language,) = detect_languages(query.text) if knows_languages else [settings.lang]
        most_pairs = _QUERY_BYTES // (int(query.sizes()[0]) + 1) + 1
        numbers = np.unique(numbers)
        shelves = self._shelf_of[numbers]
        for shelf_number in np.unique(shelves).tolist():
            shelf = self._shelves[shelf_number]
            languages = languages_of_pair(query_language, shelf.language) if knows_languages else None
            positions = self._position_of[numbers[shelves == shelf_number]]
            for first in range(0, len(positions), most_pairs):
                batch = _batch_of(query, shelf, positions[first : first + most_pairs])
                yield shelf, replace(batch, languages=languages)

    def _select_part(self, batch: PairBatch) -> tuple[Ints, pa.RecordBatch]:
        return batch.records, self._engine.select(batch, self._schema)

    def _candidate_batches(self, name: str, text: Text, candidates: Ints) -> Iterator[PairBatch]:
        """Pair a text with its candidates. Their records are their ranks."""
        most_pairs = _QUERY_BYTES // (len(as_text(text)) + 1) + 1
        all_ranks = np.flatnonzero(self._shelf_of[candidates] >= 0)
        for first in range(0, len(all_ranks), most_pairs):
            ranks = all_ranks[first : first + most_pairs]
            numbers = candidates[ranks].tolist()
            ids = (
                arrays.repeated(name, len(numbers)),
                arrays.strings([self._names[number] for number in numbers]),
            )
            texts = [text] * len(numbers), [self._text(number) for number in numbers]
            yield from pairs_of_texts(ids, texts, ranks).batches

    def _text(self, number: int) -> Text:
        texts = self._shelves[self._shelf_of[number]].prepared.texts
        return as_texts(texts.take([self._position_of[number]]))[0]

    def _mine_part(self, batch: PairBatch) -> tuple[Ints, pa.RecordBatch] | None:
        matching = self._mining_engine.with_passages(batch)
        if not len(matching):
            return None
        return matching.records, self._mining_engine.select(matching, self._mining_schema)

    def _check_rejects(self, rejects: Sequence[Reject], numbers: Ints) -> None:
        """`numbers` has the document of each record."""
        for reject in rejects:
            fault = f"document {shortened(self._names[numbers[reject.record]])!r}: {reject.cause}"
            if not self._skip:
                raise refusal_of(fault)
            _log.warning("skipped %s", fault)


@library_call(PrepareRequest)
def prepare(request: PrepareRequest) -> Library:
    """Scan documents once, and hold them in memory for `select`, `mine` and `compress`.

    `documents` is a mapping of id to text, a table of `id` and `text`, paths, or an index of `mine`.

    >>> library = prepare({"moon": "Owls hunt. The moon drives tides.", "bees": "Bees dance."}, k=1)
    >>> library.select("What drives the tides?", ["moon"])["target_text"].to_pylist()
    ['The moon drives tides.']
    """
    settings = with_files_read(request.part(Settings))
    reading = request.part(ReadOptions)
    running = RunOptions(jobs=request.jobs)
    given = Collections([with_tables_named(_STAND_IN)], _as_inputs(request.documents), among=False)
    with document_pool(settings, request.jobs) as pool:
        search = plan_search(pool.store, given, reading, settings, request.part(MiningOptions)).search
        run_stage(search.indexer.stage(), running, lambda noun: None)
        run_stage(find_common_text(search), running, lambda noun: None)
        chosen_k = settings.k if "k" in request.given else None
        return Library(search, settings, skip=reading.on_error == "skip", k=chosen_k)


def _as_inputs(documents: Any) -> list[str]:
    """Return paths and named tables. The values of a mapping are texts, whatever they look like."""
    if isinstance(documents, Mapping) and not _are_columns(documents):
        # A column holds either texts or lists, so each run of one kind is a table.
        runs = itertools.groupby(documents, lambda name: isinstance(documents[name], str))
        documents = [_as_columns({name: documents[name] for name in run}) for _, run in runs]
    named = with_tables_named(documents)
    is_single = isinstance(named, str | os.PathLike) or not isinstance(named, Iterable)
    inputs = [named] if is_single else list(named)
    if not all(map(_may_be_path, inputs)):
        raise UsageError(
            "documents must be a mapping of id to text, a table of id and text, or paths; "
            "for a list of texts, give dict(enumerate(texts))"
        )
    return listed(inputs)


def _are_columns(documents: Mapping[Any, Any]) -> bool:
    """Whether this is a table by its columns, and not two documents that happen to have those names."""
    return all(name in documents and not isinstance(documents[name], str) for name in ("id", "text"))


def _as_columns(texts: Mapping[Any, Any]) -> dict[str, list[Any]]:
    for name, text in texts.items():
        if not isinstance(text, str | list | tuple):
            cause = f"must be a text or a list of sentences, but is {type(text).__name__}"
            raise InputError(f"the document {shortened(str(name))!r} {cause}")
    return {"id": list(map(str, texts)), "text": list(texts.values())}


def _may_be_path(given: object) -> bool:
    """A string that ends as a sentence does, or has several lines, is a text unless there is such a file."""
    if not isinstance(given, str):
        return isinstance(given, os.PathLike)
    is_sentence = " " in given and given.rstrip().endswith((".", "?", "!"))
    return not (is_sentence or "\n" in given or len(given) > _LONGEST_PATH) or os.path.exists(given)


def _as_document(query: str | Sequence[str]) -> Documents:
    return single_pair(query, "").source


def _batch_of(query: Documents, shelf: _Shelf, positions: Ints) -> PreparedBatch:
    """Pair the query with the documents at these positions of a shelf, which ascend."""
    is_whole = len(positions) == len(shelf.numbers)
    texts = shelf.prepared.texts if is_whole else shelf.prepared.texts.take(positions)
    ids = shelf.ids.take(positions)
    return PreparedBatch(
        records=positions,
        ids=ids,
        labels=pa.nulls(len(positions), pa.int64()),
        source=Documents(query.text.take(np.zeros_like(positions))),
        target=Documents(texts, ids),
        prepared=shelf.prepared,
    )


def _schema_of(engine: Engine) -> pa.Schema:
    metadata = {METADATA_KEY: json.dumps(engine.description())}
    return row_schema(kept=optional_fields(engine.settings)).with_metadata(metadata)


@contextlib.contextmanager
def _errors_in_keywords() -> Iterator[None]:
    try:
        yield
    except OptPrepError as error:
        error.args = tuple(in_keywords(line, PrepareRequest.declared()) for line in error.args)
        raise
