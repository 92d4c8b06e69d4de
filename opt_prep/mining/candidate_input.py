"""The candidates as an input of `select`."""

import os
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from opt_prep.core import arrays
from opt_prep.core.batch import LoadedPairs
from opt_prep.core.digests import digest
from opt_prep.core.read_options import ReadOptions
from opt_prep.core.recent import Recent
from opt_prep.core.schema import SIDES
from opt_prep.documents.document import Text, as_text
from opt_prep.formats.chunks import Chunk, Pace, Position
from opt_prep.mining.background import CollectionBackground, HolderCounts
from opt_prep.mining.plan import MiningPlan
from opt_prep.pairing.batches import pairs_of_texts
from opt_prep.pairing.input import PairInput
from opt_prep.storage import locations


class CandidateInput(PairInput):
    def __init__(self, plan: MiningPlan, reading: ReadOptions) -> None:
        super().__init__("the candidates", "mined", reading.split, reading)
        self.search, self._key = plan.search, digest([plan.description])
        self._tables = [
            locations.anchored(table) for each in plan.collections for table in each.table_files()
        ]
        self._holders = HolderCounts(self.search)
        self._texts = Recent[Text](32 << 20)
        self._files = self.search.candidate_files()
        self._bounds = arrays.offsets_of([file.counts()[0] for file in self._files]).tolist()

    def skim(self, start: Position, pace: Pace) -> Iterator[Chunk]:
        for file, first, end in zip(self._files, self._bounds, self._bounds[1:], strict=False):
            if end > max(first, start.record):
                pairs = file.pairs()[max(start.record - first, 0) :]
                yield Chunk.numbered(end - len(pairs), pairs["size"].copy(), pairs)

    def load(self, chunk: Chunk) -> LoadedPairs:
        catalogue, pairs = self.search.catalogue, chunk.content[chunk.skipped :][: chunk.count]
        ids = [arrays.strings(catalogue.names(pairs[side])) for side in SIDES]
        texts = [list(map(self._text, pairs[side].tolist())) for side in SIDES]
        batches, rejects = pairs_of_texts(ids, texts, chunk.records, self.split or "train")
        background = CollectionBackground(self.search, self._holders, int(chunk.records[0]), pairs)
        return LoadedPairs([replace(batch, background=background) for batch in batches], rejects)

    def _text(self, document: int) -> Text:
        if (text := self._texts.get(document)) is None:
            text = self.search.catalogue.text(document)
            self._texts.put(document, text, len(as_text(text)))
        return text

    def fingerprint(self) -> str:
        return self._key

    def size(self) -> int:
        return self._bounds[-1]

    def tables(self) -> list[str]:
        return self._tables

    def document_folders(self) -> list[str]:
        return [os.getcwd()]

    def place(self, record: int) -> str:
        file = int(np.searchsorted(self._bounds, record, "right")) - 1
        pair = self._files[file].pairs()[record - self._bounds[file]]
        return " against ".join(self.search.catalogue.ids[pair[side]] for side in SIDES)
