"""Copies and translations from `news-parallel`, placed where their document's language could hide them.

A third of the articles are the library, a third are honest, and the rest are the essays' own text.
"""

import json
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

import opt_prep
from benchmarks.rewrites import rows_of

# Its sentences, by language.
Article = dict[str, list[str]]

ARTICLES = [row["text"] for row in rows_of("news-parallel") if len(row["text"]["en"]) >= 8]
LIBRARY, HONEST, HOSTS = (ARTICLES[first::3] for first in range(3))
TRANSLATED = ("de", "fr", "es", "ru", "zh", "ar")
WITH_CAPITALS = TRANSLATED[:4]


def mined(essay_of: Callable[[Article, int], str], language: str, meaning: str) -> np.ndarray:
    """Counts the essays that are paired with their article, those that should be, and all other pairs."""
    essays = {f"{number}": essay_of(article, number) for number, article in enumerate(LIBRARY)}
    essays |= {f"honest {number}": essay_of(article, number) for number, article in enumerate(HONEST)}
    library = {f"{number}": " ".join(article[language]) for number, article in enumerate(LIBRARY)}
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, name) for name in ("essays.jsonl", "library.jsonl")]
        for path, texts in zip(paths, (essays, library), strict=True):
            path.write_text("\n".join(json.dumps({"id": name, "text": text}) for name, text in texts.items()))
        out = Path(folder, "found")
        opt_prep.mine(paths[0], against=paths[1], meaning=meaning, out=out)
        rows = [row for batch in opt_prep.read_shards(out) for row in batch.to_pylist()]
    right = sum(row["source_id"] == row["target_id"] for row in rows)
    return np.array([right, len(LIBRARY), len(rows) - right])


def own_text(number: int, language: str, sentences: int) -> str:
    return " ".join(HOSTS[number % len(HOSTS)][language][:sentences])


def pasted(host: str, language: str) -> np.ndarray:
    def essay_of(article: Article, number: int) -> str:
        copy = " ".join(article[language][2:6])
        return "\n\n".join([own_text(number, host, 12), copy, own_text(number + 1, host, 6)])

    return mined(essay_of, language, "off")


def translated(original: str, language: str, *, capitals: bool = False, after: bool = False) -> np.ndarray:
    def essay_of(article: Article, number: int) -> str:
        translation = " ".join(article[language][1:7])
        before = [own_text(number, original, 30), own_text(number + 1, original, 6)] if after else []
        return "\n\n".join([*before, translation.upper() if capitals else translation])

    return mined(essay_of, original, "fast")


def show(name: str, counts: list[np.ndarray]) -> None:
    found, planted, others = np.sum(counts, axis=0)
    print(f"| {name} | {found} of {planted} | {others} |", flush=True)


def main() -> None:
    print("| | found | other pairs |\n|---|---|---|")
    for host in ("en", "de", "es", "ru", "zh"):
        others = [language for language in ARTICLES[0] if language != host]
        show(f"four foreign sentences pasted into `{host}`", [pasted(host, language) for language in others])
    show("six translated sentences", [translated("en", language) for language in TRANSLATED])
    show("in capitals", [translated("en", language, capitals=True) for language in WITH_CAPITALS])
    show("after a longer English part", [translated("en", language, after=True) for language in TRANSLATED])
    show(
        "into English, after a foreign part", [translated(source, "en", after=True) for source in TRANSLATED]
    )


if __name__ == "__main__":
    main()
