"""The benchmark inputs, built once from the corpora in OPT_PREP_DATA."""

import csv
import functools
import json
import os
import re
import string
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

Row = tuple[int, str, str]
_WORD = re.compile(rb"[A-Za-z]{3,}")
_BAND = 64
csv.field_size_limit(2**31 - 1)


def path_of(name: str, folder: Path) -> Path:
    """A workload's file, such as `pan.csv` or `distinct.parquet`. Built if it is not there."""
    path = folder / name
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".draft")
        rows = (
            _WORKLOADS[path.stem]()
            if path.suffix == ".csv"
            else read_rows(path_of(f"{path.stem}.csv", folder))
        )
        _WRITERS[path.suffix](rows, draft)
        draft.rename(path)
    return path


def read_rows(path: Path) -> Iterator[Row]:
    with path.open(newline="", encoding="utf-8") as stream:
        yield from ((int(label), source, target) for label, source, target in csv.reader(stream))


def pan() -> Iterator[Row]:
    """The PAN 2013 training pairs, with a mark before each plagiarised passage."""
    folder = data_folder() / "pan13" / "train"
    annotations = {path.stem: path for path in folder.glob("*/*.xml")}
    for suspicious, origin in map(str.split, (folder / "pairs").read_text().splitlines()):
        source, target = _plain(folder / "susp" / suspicious), _plain(folder / "src" / origin)
        annotation = ElementTree.parse(annotations[f"{suspicious[:-4]}-{origin[:-4]}"])
        starts = [int(each.attrib["this_offset"]) for each in annotation.findall("*[@name='plagiarism']")]
        for start in sorted(starts, reverse=True):
            source = f"{source[:start]}\x01{source[start:]}"
        yield int(bool(starts)), source, target


def distinct() -> Iterator[Row]:
    """Ten copies of PAN in which no document recurs, with ten times its vocabulary.

    Each pair swaps every content word for another of the same length and similar frequency, on both sides
    alike, and each copy then writes those words in a cipher of its own.
    """
    from spacy.lang.en.stop_words import STOP_WORDS

    pairs, rng = list(pan()), np.random.default_rng(0)
    texts = {text: text.encode() for _, *both in pairs for text in both}
    counts = Counter(word.lower() for data in texts.values() for word in _WORD.findall(data))
    words = sorted((w for w in counts if w.decode() not in STOP_WORDS), key=lambda w: (len(w), -counts[w], w))
    numbers, lengths = {word: n for n, word in enumerate(words)}, np.array(list(map(len, words)))
    letters, starts = np.frombuffer(b"".join(words), np.uint8), np.cumsum(lengths) - lengths
    first, last = np.searchsorted(lengths, lengths), np.searchsorted(lengths, lengths, "right")
    band = first + (np.arange(len(words)) - first) // _BAND * _BAND
    band_size = np.minimum(band + _BAND, last) - band

    def locate(data: bytes) -> np.ndarray:
        found = [(m.start(), numbers[w]) for m in _WORD.finditer(data) if (w := m[0].lower()) in numbers]
        return np.array(found, np.int64).reshape(-1, 2).T

    located = {text: locate(data) for text, data in texts.items()}

    def rewrite(text: str, turns: np.ndarray, alphabet: np.ndarray) -> str:
        data, (places, old) = np.frombuffer(texts[text], np.uint8).copy(), located[text]
        new = band[old] + (old - band[old] + turns[band[old] % len(turns)]) % band_size[old]
        sizes = lengths[old]
        within = np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        at = np.repeat(places, sizes) + within
        data[at] = alphabet[letters[np.repeat(starts[new], sizes) + within] - ord("a")] & (data[at] | 0xDF)
        return data.tobytes().decode()

    for _ in range(10):
        alphabet = rng.permutation(np.frombuffer(string.ascii_lowercase.encode(), np.uint8))
        for label, source, target in pairs:
            turns = rng.integers(_BAND, size=101)
            yield label, rewrite(source, turns, alphabet), rewrite(target, turns, alphabet)


def recurring() -> Iterator[Row]:
    """Ten copies of PAN as it is."""
    return iter(list(pan()) * 10)


def news(lang: str) -> Iterator[Row]:
    """Documents of 60 random sentences of real news. Every language has the same ones, translated."""
    lines = (data_folder() / "meaning" / "news-parallel.jsonl").read_text("utf-8").splitlines()
    sentences = [each for line in lines for each in json.loads(line)["text"][lang]]
    for sides in np.random.default_rng(0).integers(len(sentences), size=(6000, 2, 60)).tolist():
        source, target = (("" if lang == "zh" else " ").join(sentences[at] for at in own) for own in sides)
        yield 0, source, target


def abstracts() -> Iterator[Row]:
    """300,000 random pairs of the abstracts in aan-small."""
    texts = sorted(
        {text for _, *both in read_rows(data_folder() / "aan-small" / "train_cite.csv") for text in both}
    )
    for source, target in np.random.default_rng(0).integers(len(texts), size=(300_000, 2)):
        yield 0, texts[source], texts[target]


def small(count: int) -> Iterator[Row]:
    """Labelled pairs of a few words, in which no document recurs."""
    rng = np.random.default_rng(0)
    for start in range(0, count, 100_000):
        for row, (label, *words) in enumerate(rng.integers([2] + [6] * 6, size=(100_000, 7)).tolist(), start):
            a, b, c, d, e, f = (f"word{each}" for each in words)
            yield label, f"Source{row} {a} {b}. Then {c}.", f"Target{row} {a if label else d} {e}. Then {f}."


def large() -> Iterator[Row]:
    """One pair of 20,000 by 20,000 sentences, from PAN's documents set end to end."""
    import opt_prep

    def side(name: str) -> str:
        sentences: list[str] = []
        for path in sorted((data_folder() / "pan13" / "train" / name).glob("*.txt")):
            sentences += opt_prep.select(_plain(path), "", k="all").source_sentences
            if len(sentences) >= 20_000:
                break
        return "\n\n".join(sentences[:20_000])

    yield 0, side("susp"), side("src")


def data_folder() -> Path:
    if "OPT_PREP_DATA" not in os.environ:
        raise SystemExit("Set OPT_PREP_DATA to a folder that holds pan13/train and aan-small.")
    return Path(os.environ["OPT_PREP_DATA"])


def _plain(path: Path) -> str:
    return re.sub("[\0\x01]", " ", path.read_bytes().decode())


def write_csv(rows: Iterable[Row], path: Path) -> None:
    with path.open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows(rows)


def _objects(rows: Iterable[Row]) -> Iterator[dict[str, object]]:
    return ({"label": label, "source": a.replace("\x01", " "), "target": b} for label, a, b in rows)


def _write_json_lines(rows: Iterable[Row], path: Path) -> None:
    with path.open("w", encoding="utf-8") as stream:
        stream.writelines(json.dumps(row) + "\n" for row in _objects(rows))


def _write_parquet(rows: Iterable[Row], path: Path) -> None:
    """With Arrow's defaults, so in one row group."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    pq.write_table(pa.Table.from_pylist(list(_objects(rows))), path)


_WORKLOADS: dict[str, Callable[[], Iterator[Row]]] = {
    f.__name__: f for f in (pan, distinct, recurring, abstracts, large)
} | {f"small-{count}": functools.partial(small, count) for count in (500_000, 5_000_000)}
_WORKLOADS |= {f"news-{lang}": functools.partial(news, lang) for lang in ("en", "ru", "zh")}
_WRITERS = {".csv": write_csv, ".jsonl": _write_json_lines, ".parquet": _write_parquet}


if __name__ == "__main__":
    path_of(sys.argv[1], Path(sys.argv[2]))
