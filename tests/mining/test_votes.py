import collections
import itertools

import pyarrow.parquet as pq
import pytest

import opt_prep
from opt_prep.base.settings import Settings
from opt_prep.mining.segments import scan_documents
from tests.mining.support import write_documents
from tests.prose import Writer


def plain_candidates(texts, first_source):
    """The scores of docs/mining.md. With `first_source` 0, the documents are compared with each other."""
    holders, sizes = collections.defaultdict(dict), []
    for number, text in enumerate(texts):
        pairs = list(
            map(
                frozenset,
                itertools.pairwise(scan_documents([text.encode()], Settings(), "en")[0].words.ids.tolist()),
            )
        )
        sizes.append(len(set(pairs)))
        for place, pair in enumerate(pairs):
            holders[pair].setdefault(number, place // 32)
    windows = collections.Counter()
    for blocks in holders.values():
        targets = [number for number in blocks if not first_source or number < first_source]
        sources = [number for number in blocks if number >= first_source]
        meetings = set(itertools.product(sources, targets if len(targets) <= 64 else targets[:1]))
        meetings |= set(itertools.product(sources[:1] if len(sources) <= 8 else (), targets))
        for source, target in meetings:
            for shift in range(3) if source > target and source >= first_source else ():
                windows[source, target, blocks[target] // 32, blocks[source] + shift] += round(
                    31 * (2 / min(len(blocks), 64)) ** 0.25
                )
    best = collections.Counter()
    for key, weight in windows.items():
        best[key[:2]] = max(best[key[:2]], weight / 31)
    return {
        pair: score
        for pair, score in best.items()
        if score >= min(1.6, 0.3 * sizes[pair[0]], 0.3 * sizes[pair[1]])
    }


@pytest.mark.parametrize("first_source", [0, 70])
def test_candidates_equal_their_twin(tmp_path, monkeypatch, first_source):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("opt_prep.mining.segments.FEWEST_BYTES", 20_000)
    writer = Writer(vocabulary=500)
    # Inside other sentences, so that it is not known as a copied text.
    shared = writer.sentence().lower()
    texts = [f"{writer.text(writer.random.choice([1, 10, 150]))[:-1]} {shared}" for _ in range(90)]
    for folder, numbers in (("targets", range(first_source)), ("sources", range(first_source, 90))):
        write_documents(folder, {f"{number:02}": texts[number] for number in numbers})
    opt_prep.mine(
        "sources",
        against=["targets"] * bool(first_source),
        candidates="found.parquet",
        keep_common=True,
        top=99,
        # With one language for all, there are no phrases.
        lang="en",
    )
    rows = pq.read_table("found.parquet").to_pylist()
    found = {(int(row["source_id"][-6:-4]), int(row["target_id"][-6:-4])): row["score"] for row in rows}
    assert len(rows) == len(found) > 100
    assert found == pytest.approx(plain_candidates(texts, first_source))
