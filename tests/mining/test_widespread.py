"""However many documents have a copy, it is found. However a template is spread, it makes no pair."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import opt_prep
from opt_prep.mining.survey import holders_shares
from tests.mining.support import NOTICE, pairs_in
from tests.prose import Writer


@pytest.fixture
def writer(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Writer(vocabulary=60_000)


def table(texts, prefix=""):
    return {"id": [f"{prefix}{number}" for number in range(len(texts))], "text": list(texts)}


def mined(documents, **options):
    opt_prep.mine(documents, out="found", overwrite=True, **options)
    return set(pairs_in("found"))


@pytest.mark.parametrize("option", ["against", "originals"])
@pytest.mark.parametrize(("size", "copiers", "sentences"), [(20, 8, 12), (20, 20, 3), (300, 200, 3)])
def test_each_copier_is_paired_with_the_library(writer, option, size, copiers, sentences):
    article = writer.sentences(12)
    essays = [
        " ".join([NOTICE.format(n), writer.text(9), *article[: sentences * (n < copiers)]])
        for n in range(size)
    ]
    found = mined(table(essays), **{option: table([" ".join(article), writer.text(9)], "library-")})
    assert {source for source, target in found if target == "library-0"} == set(map(str, range(copiers)))
    assert not {source for source, _ in found} - set(map(str, range(copiers)))


def test_an_item_is_paired_with_each_of_its_holders_on_either_side(writer):
    item = writer.text(2)
    corpus = table([f"{writer.text(12)} {item}" for _ in range(150)] + [item] * 20 + [writer.text(9)])
    holders = set(map(str, range(170)))
    assert {source for source, _ in mined(corpus, against=table([item], "q"))} == holders
    assert {target for _, target in mined(table([item], "q"), against=corpus)} == holders


@pytest.mark.parametrize(("copies", "sentences"), [(6, 15), (10, 1), (40, 15), (400, 1)])
def test_near_duplicates_are_all_paired_and_their_pairs_grow_no_faster_than_they(writer, copies, sentences):
    shared = writer.text(sentences)
    texts = [f"{shared} Student {n}" for n in range(copies)] + [writer.text(15) for _ in range(6)]
    found = mined(table(texts))
    assert {name for pair in found for name in pair} == set(map(str, range(copies)))
    assert len(found) <= 5 * copies


def test_a_blank_cover_sheet_or_a_template_in_the_library_makes_no_pair(writer):
    essays = [f"{NOTICE.format(n)}\n\n{writer.text(12)}" for n in range(33)]
    assert not mined(table([*essays[:30], NOTICE.format("X")]))
    assert not mined(table(essays[:30]), against=table(essays[30:], "old-"))


def test_the_shares_of_holders_equal_their_twin():
    random = np.random.default_rng(0)
    holders = [random.permutation(30)[: random.integers(2, 30)] for _ in range(40)]
    sizes, totals = [random.integers(1, 99, len(each)) for each in holders], np.full(30, 5000.0)
    for own, shares in zip(holders, holders_shares(holders, sizes, totals), strict=True):
        wide = [(each, size) for each, size in zip(holders, sizes, strict=True) if 2 * len(each) >= len(own)]
        assert list(shares * 5000) == pytest.approx(
            [sum(size[each == one].sum() for each, size in wide) for one in own]
        )


def test_frames_and_tables_are_documents(writer):
    shared = writer.text(5)
    columns = table([shared, writer.text(5), f"{writer.text(2)} {shared}"])
    assert mined(pa.table(columns)) == mined(pd.DataFrame(columns)) == {("2", "0")}


def test_the_same_id_in_another_table_is_another_document(writer):
    shared = writer.text(5)
    for name in "ab":
        pd.DataFrame(table([writer.text(5), shared])).to_csv(f"{name}.csv", index=False)
    assert mined(["a.csv", "b.csv"]) == mined("a.csv", against="b.csv") == {("1", "1")}


def test_skipped_rows_are_in_the_summary_and_no_error_names_a_flag_of_select(cli, writer):
    rows = [{"id": 1, "text": "Owls."}, {"id": 2}, {"id": 1, "text": "Bats."}]
    Path("docs.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    message = cli("mine", "docs.jsonl", "--out", "found", "--on-error", "skip").stderr
    assert "skipped 2 documents" in message
    assert "two different documents have the id '1'" in message
    assert "-docs" not in message


def test_a_short_english_copy_in_a_german_document(writer):
    english = (
        "The harbour silted up within forty years of its opening, and the larger ships moved to the deep "
        "water of the bay while the merchants waited for the end of their leases."
    )
    german = (
        "Die Kinder spielten am Nachmittag mit den Hunden im Garten, bis es dunkel wurde. "
        "Der Zug nach Hamburg fährt wegen eines Sturms heute nicht. "
    )
    texts = [f"{german * 4}{english} {german * 5}", f"{writer.text(9)} {english}"]
    assert mined(table(texts)) == {("1", "0")}
    assert opt_prep.open_results("found").documents()["lang"].to_pylist() == ["de", "en"]
