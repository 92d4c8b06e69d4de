"""The rows of `export`: one for each pair, or for each of its alignments, passages or links."""

from collections.abc import Iterator, Sequence
from typing import Any

from opt_prep.core.batch import PairBatch
from opt_prep.core.errors import InputError
from opt_prep.core.schema import SIDES
from opt_prep.core.settings import Settings

Row = dict[str, Any]


def _both(*names: str) -> list[str]:
    return [f"{side}_{name}" for side in SIDES for name in names]


# By `--rows`: the columns that it gives, and those of the shards that it needs.
GIVEN = {
    "alignments": ["similarity", "mass", *_both("sentence"), *_both("index", "start", "end")],
    "passages": ["similarity", *_both("text"), *_both("start", "end"), *_both("first", "last")],
    "links": ["similarity", *_both("sentence"), *_both("index", "start", "end")],
}
NEEDED = {
    "alignments": ["alignments", *_both("indices", "sentences")],
    "passages": ["passages"],
    "links": ["links", *_both("count")],
}


def short(value: float | None) -> float | None:
    """A float32 without the digits that widening it made up. `--min-score` compares what the cell shows."""
    return None if value is None else float(f"{value:.6g}")


def alignment_rows(pair: Row) -> Iterator[Row]:
    for alignment in pair["alignments"]:
        row = {**pair, "similarity": short(alignment["similarity"]), "mass": short(alignment["mass"])}
        for side in SIDES:
            place, spans = pair[f"{side}_indices"].index(alignment[side]), pair.get(f"{side}_spans")
            row[f"{side}_index"], row[f"{side}_sentence"] = alignment[side], pair[f"{side}_sentences"][place]
            row |= {f"{side}_{edge}": spans[place][edge] if spans else None for edge in ("start", "end")}
        yield row


def passage_rows(pairs: Sequence[Row], originals: PairBatch) -> Iterator[Row]:
    texts = zip(originals.source.text.to_pylist(), originals.target.text.to_pylist(), strict=True)
    for pair, documents in zip(pairs, texts, strict=True):
        for passage in pair["passages"]:
            row = {**pair, **passage, "similarity": short(passage["similarity"])}
            for side, document in zip(SIDES, documents, strict=True):
                row[f"{side}_text"] = (
                    document[passage[f"{side}_start"] : passage[f"{side}_end"]]
                    if isinstance(document, str)
                    else " ".join(document[passage[f"{side}_first"] : passage[f"{side}_last"] + 1])
                )
            yield row


class LinkRows:
    """Splits the documents again, as the run did."""

    def __init__(self, settings: Settings) -> None:
        from opt_prep.text.scanner import Scanner

        self._scanner = Scanner(settings, drop_stop_words=True, stem=True)

    def __call__(self, pairs: Sequence[Row], originals: PairBatch) -> Iterator[Row]:
        source, target = (self._sentences(pairs, originals, side) for side in SIDES)
        for pair, sources, targets in zip(pairs, source, target, strict=True):
            for link in pair["links"]:
                similarity = {"similarity": short(link["similarity"])}
                yield pair | sources[link["source"]] | targets[link["target"]] | similarity

    def _sentences(self, pairs: Sequence[Row], originals: PairBatch, side: str) -> Iterator[list[Row]]:
        scanned = self._scanner.scan(getattr(originals, side).text, side)
        texts, bounds = scanned.all_texts().to_pylist(), scanned.whole.given.bounds.tolist()
        spans = scanned.all_spans()
        for pair, first, end in zip(pairs, bounds, bounds[1:], strict=False):
            if end - first != pair[f"{side}_count"]:
                raise InputError(
                    f"the {side} of {pair['id']} now splits into other sentences; select it again"
                )
            yield [
                {
                    f"{side}_sentence": texts[number],
                    f"{side}_index": number - first,
                    f"{side}_start": None if scanned.from_lists else int(spans.starts[number]),
                    f"{side}_end": None if scanned.from_lists else int(spans.ends[number]),
                }
                for number in range(first, end)
            ]
