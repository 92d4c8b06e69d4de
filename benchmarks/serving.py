"""What `compress` keeps of labelled evidence, and what it is worth before a reranker."""

import functools
import json
import random
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import bm25s
import click
import numpy as np
import Stemmer
from scipy import stats
from tokenizers import Tokenizer

import opt_prep
from benchmarks.timing import print_table
from benchmarks.workloads import data_folder

WINDOW = 256
# It has the vocabulary of `bert-base-uncased`.
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
CANDIDATES = 10
_STEMMER = Stemmer.Stemmer("english")


class Example(NamedTuple):
    query: str
    sentences: list[str]
    labelled: set[int]


def read_examples(name: str) -> list[Example]:
    with (data_folder() / f"{name}.jsonl").open(encoding="utf-8") as lines:
        rows = [json.loads(line) for line in lines]
    return [Example(" ".join(row["source"]), row["target"], set(row["target_gold"])) for row in rows]


@functools.cache
def tokenizer() -> Tokenizer:
    loaded = Tokenizer.from_pretrained(RERANKER)
    loaded.no_truncation()
    loaded.no_padding()
    return loaded


def size_of(sentence: str) -> int:
    return len(tokenizer().encode(sentence, add_special_tokens=False))


def room_beside(query: str) -> int:
    return WINDOW - len(tokenizer().encode(query, ""))


def fill(query: str, sentences: list[str], ranking: Iterable[int]) -> list[int]:
    """Take every sentence of a ranking that still fits."""
    room = room_beside(query)
    kept = []
    for number in ranking:
        size = size_of(sentences[number])
        if size <= room:
            kept.append(number)
            room -= size
    return sorted(kept)


def windows(query: str, sentences: list[str]) -> list[list[int]]:
    """Divide all sentences into runs that fit beside the query. One that is too long stands alone."""
    full_room = room_beside(query)
    runs: list[list[int]] = []
    room = -1
    for number, sentence in enumerate(sentences):
        size = size_of(sentence)
        if size > room:
            runs.append([])
            room = full_room
        runs[-1].append(number)
        room -= size
    return runs


def bm25_rankings(queries: list[str], texts: list[str]) -> list[list[int]]:
    """Rank all texts for each query, with English stems and without stop words."""
    words_of = functools.partial(
        bm25s.tokenize, stopwords="en", stemmer=_STEMMER, return_ids=False, show_progress=False
    )
    index = bm25s.BM25()
    index.index(words_of(texts), show_progress=False)
    return [np.argsort(-index.get_scores(words), kind="stable").tolist() for words in words_of(queries)]


def by_start(query: str, sentences: list[str]) -> list[int]:
    return windows(query, sentences)[0]


def by_bm25(query: str, sentences: list[str]) -> list[int]:
    return fill(query, sentences, bm25_rankings([query], sentences)[0])


def by_select(query: str, sentences: list[str]) -> list[int]:
    return opt_prep.select([query], sentences, k="all", max_tokens=WINDOW, tokenizer=RERANKER).target_indices


def compressed(query: str, sentences: list[str], **options: Any) -> opt_prep.Compressed:
    return opt_prep.compress(query, sentences, max_tokens=WINDOW, tokenizer=RERANKER, **options)


def by_compress(query: str, sentences: list[str], meaning: str = "off") -> list[int]:
    return compressed(query, sentences, meaning=meaning).indices


def mean_with_interval(values: Sequence[float] | np.ndarray, sign: str = "") -> str:
    """The mean, with its 95% bootstrap interval."""
    resamples = np.random.default_rng(0).choice(values, (10_000, len(values)))
    low, high = np.percentile(resamples.mean(axis=1), [2.5, 97.5])
    return f"{np.mean(values):{sign}.3f} [{low:{sign}.3f}, {high:{sign}.3f}]"


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@click.option("--full", is_flag=True, help="Also measure meaning=full, which takes some minutes.")
def evidence(full: bool) -> None:
    """The share of labelled sentences that are kept, on the rows that took no part in any choice."""
    methods: dict[str, Callable[[str, list[str]], list[int]]] = {
        "the start": by_start,
        "BM25": by_bm25,
        "select": by_select,
        "compress": by_compress,
    }
    if full:
        methods["compress, full"] = functools.partial(by_compress, meaning="full")
    for name in ("aligned/claims", "meaning/evidence"):
        examples = read_examples(name)[1::2]
        shares = {}
        for method, keep in methods.items():
            found = [len(labelled & set(keep(query, sentences))) for query, sentences, labelled in examples]
            shares[method] = np.divide(found, [len(example.labelled) for example in examples])
        rows = [
            {
                "method": method,
                "kept": mean_with_interval(shares[method]),
                "less that of compress": mean_with_interval(shares[method] - shares["compress"], "+"),
            }
            for method in methods
        ]
        print_table(f"{name}, {len(examples)} rows", rows)


@main.command()
def matched() -> None:
    """How often a claim matches its cited page, and the page of the next claim."""
    examples = read_examples("aligned/claims")[1::2]
    rows = []
    for name, pages in (("cited", examples), ("another claim's", examples[1:] + examples[:1])):
        results = [
            opt_prep.compress(claim.query, page.sentences)
            for claim, page in zip(examples, pages, strict=True)
        ]
        row = {"page": name, "matched": f"{np.mean([result.matched for result in results]):.0%}"}
        for least in (0.1, 0.15):
            share = np.mean([result.similarity >= least for result in results])
            row[f"similarity of {least} or more"] = f"{share:.0%}"
        rows.append(row)
    print_table(f"{len(examples)} claims", rows)


def joined(sentences: list[str], numbers: list[int]) -> str:
    return " ".join(sentences[number] for number in numbers)


# Each gives the texts that the reranker reads of one page. The page gets the best of their scores.
READERS: dict[str, Callable[[str, list[str]], list[str]]] = {
    "truncation": lambda query, sentences: [" ".join(" ".join(sentences).split()[:WINDOW])],
    "BM25's sentences": lambda query, sentences: [joined(sentences, by_bm25(query, sentences))],
    "compress": lambda query, sentences: [compressed(query, sentences).text],
    "compress, k=3": lambda query, sentences: [compressed(query, sentences, k=3).text],
    "MaxP": lambda query, sentences: [joined(sentences, run) for run in windows(query, sentences)],
}


class Outcome(NamedTuple):
    """How one method did on one claim."""

    is_first: bool
    texts: int
    # Both are processor time.
    choosing_seconds: float
    seconds: float


def rerank_pages(model: Any, method: str, query: str, pages: list[list[str]]) -> Outcome:
    """The cited page is the first of `pages`. A tie counts against it."""
    started = time.process_time()
    texts = [READERS[method](query, sentences) for sentences in pages]
    choosing_seconds = time.process_time() - started
    pairs = [(query, text) for page_texts in texts for text in page_texts]
    scores = model.predict(pairs, batch_size=5, show_progress_bar=False)
    page_starts = np.cumsum([0] + [len(page_texts) for page_texts in texts[:-1]])
    cited, *others = np.maximum.reduceat(scores, page_starts)
    return Outcome(cited > max(others), len(pairs), choosing_seconds, time.process_time() - started)


def summary(method: str, outcomes: list[Outcome], reference: list[Outcome]) -> dict[str, str]:
    """One method's row, against the outcomes of `compress` on the same claims."""
    is_first, texts, choosing_seconds, seconds = np.array(outcomes, float).T
    reference_is_first, _, _, reference_seconds = np.array(reference, float).T
    firsts = int(is_first.sum())
    low, high = stats.binomtest(firsts, len(outcomes)).proportion_ci(method="wilson")
    gains = is_first - reference_is_first
    resamples = np.random.default_rng(0).integers(len(outcomes), size=(10_000, len(outcomes)))
    ratios = seconds[resamples].sum(axis=1) / reference_seconds[resamples].sum(axis=1)
    low_ratio, high_ratio = np.percentile(ratios, [2.5, 97.5])
    ratio = seconds.sum() / reference_seconds.sum()
    return {
        "method": method,
        "cited page first": f"{firsts}: {is_first.mean():.2f} [{low:.2f}, {high:.2f}]",
        "wins, losses against compress": f"{np.sum(gains > 0)}, {np.sum(gains < 0)}",
        "texts a claim": f"{texts.mean():.0f}",
        "seconds a claim": f"{seconds.mean():.2f}",
        "of those, choosing": f"{choosing_seconds.mean():.3f}",
        "time over that of compress": f"{ratio:.1f} [{low_ratio:.1f}, {high_ratio:.1f}]",
    }


@main.command()
@click.option("--claims", default=153, help="How many claims to draw.")
@click.option("--maxp-claims", default=153, help="On how many of those to run MaxP, which is slow.")
def rerank(claims: int, maxp_claims: int) -> None:
    """Rank each claim's cited page among the nine other pages that are nearest by BM25."""
    import torch
    from sentence_transformers import CrossEncoder

    torch.set_num_threads(1)
    model = CrossEncoder(RERANKER, max_length=WINDOW, device="cpu")
    examples = read_examples("aligned/claims")
    page_texts = [" ".join(example.sentences) for example in examples]
    nearest = bm25_rankings([example.query for example in examples], page_texts)
    drawn = list(range(1, len(examples), 2))
    random.Random(0).shuffle(drawn)
    drawn = drawn[:claims]
    # Kernels and weights load on first use, which must not be timed.
    rerank_pages(model, "compress", examples[0].query, [examples[0].sentences] * 2)

    outcomes: dict[str, list[Outcome]] = {method: [] for method in READERS}
    for place, cited in enumerate(drawn):
        others = [page for page in nearest[cited] if page != cited][: CANDIDATES - 1]
        pages = [examples[page].sentences for page in (cited, *others)]
        for method in READERS:
            if method != "MaxP" or place < maxp_claims:
                outcomes[method].append(rerank_pages(model, method, examples[cited].query, pages))

    for count in sorted({len(drawn), len(outcomes["MaxP"])} - {0}):
        rows = [
            summary(method, outcomes[method][:count], outcomes["compress"][:count])
            for method in READERS
            if len(outcomes[method]) >= count
        ]
        places = [nearest[cited].index(cited) for cited in drawn[:count]]
        among_ten = sum(place < CANDIDATES for place in places)
        print_table(f"{count} claims. BM25 has {places.count(0)} first and {among_ten} in its ten", rows)


if __name__ == "__main__":
    main()
