import csv
import json
import math
import shutil
import statistics

import pyarrow as pa
import pytest

import opt_prep
from opt_prep.review.metrics import tally_passages
from tests.prose import Writer


def values(*inputs, **options):
    metrics = opt_prep.evaluate(inputs, bootstrap=0, **options)["results"][0]["metrics"]
    return {name: each["value"] for name, each in metrics.items()}


def test_the_tallies_of_a_worked_example():
    cases = [[(0, 100), (0, 100)], [(500, 600), (500, 600)]]
    # Two overlap within the first case, and the third meets the second case on one side only.
    detections = [[(0, 50), (0, 50)], [(40, 140), (40, 140)], [(500, 600), (0, 100)]]
    assert tally_passages(cases, detections) == (2, 1.0, 3, 1 + 0.6, 1, 2)


def test_plagdet_by_kind_from_a_corpus_and_from_its_shards(cli, tmp_path):
    writer, corpus = Writer(), tmp_path / "corpus"
    first, second, own = (writer.text(4) for _ in range(3))
    # The first label is exact. The second spans two copies and the text between them.
    pairs = {
        "02-copied": (first, first),
        "03-split": (f"{first} {own} {second}", f"{first} {writer.text(4)} {second}"),
    }
    for kind, texts in pairs.items():
        label = '<feature name="plagiarism" this_offset="0" this_length="{}" '
        label += 'source_offset="0" source_length="{}"/>'
        files = {f"susp/{kind}.txt": texts[0], f"src/{kind}.txt": texts[1]}
        files[f"{kind}/{kind}-{kind}.xml"] = f"<document>{label.format(*map(len, texts))}</document>"
        for name, text in files.items():
            (corpus / name).parent.mkdir(parents=True, exist_ok=True)
            (corpus / name).write_text(text)
    (corpus / "pairs").write_text("".join(f"{kind}.txt {kind}.txt\n" for kind in pairs))
    found = values(corpus, passages=True)
    recall = 2 * len(first + second) / len("".join(pairs["03-split"]))
    assert found["plagdet/copied"] == found["passage_precision"] == 1
    assert found["plagdet/split"] == pytest.approx(2 * recall / (1 + recall) / math.log2(3))
    assert (found["passage_recall"], found["granularity"]) == pytest.approx(((1 + recall) / 2, 1.5))
    opt_prep.select_files(corpus, out=tmp_path / "shards", passages=True)
    assert values(tmp_path / "shards")["plagdet/split"] == found["plagdet/split"]
    assert "granularity" in cli("evaluate", tmp_path / "shards").stdout
    shutil.rmtree(corpus)
    assert "The passages are not scored" in cli("evaluate", tmp_path / "shards").stdout


def test_links_against_gold_links_in_json_and_csv(tmp_path):
    a, b, c = Writer().sentences(3)
    row = {"source": [a, b, c], "target": [a, b], "gold_links": [[0, 0], [2, 0], [2, 1]]}
    (tmp_path / "pairs.jsonl").write_text(f"{json.dumps(row)}\n{json.dumps(row | {'gold_links': None})}")
    with open(tmp_path / "pairs.csv", "w", newline="") as stream:
        csv.writer(stream).writerows([row, row.values()])
    for name in ("pairs.jsonl", "pairs.csv"):
        found = values(tmp_path / name, links=True)
        assert [found[f"link_{each}"] for each in ("precision", "recall", "f1")] == [1 / 2, 1 / 3, 2 / 5]


@pytest.mark.parametrize(
    ("gold", "cause"),
    [([[0, 5]], "names the sentences 0 and 5"), ("x", "must be a list"), ([1], "must be a list")],
)
def test_bad_gold_links_stop_evaluate_but_not_select(tmp_path, gold, cause):
    (path := tmp_path / "pairs.jsonl").write_text(
        json.dumps({"source": "A b.", "target": "A b.", "gold_links": gold})
    )
    with pytest.raises(opt_prep.InputError, match=f"row 1.*{cause}"):
        values(path, links=True)
    assert opt_prep.select_files(path, out=tmp_path / "out", links=True).rows == 1


def test_plagdet_on_pan(corpora):
    found = values(corpora / "pan13", passages=True)
    assert found["plagdet"] >= 0.925
    assert found["plagdet/no-obfuscation"] >= 0.96
    assert found["plagdet/summary-obfuscation"] >= 0.7


@pytest.mark.parametrize(
    ("name", "least"), [("abridged", 0.96), ("simplified-pt", 0.98), ("simplified-de", 0.59)]
)
def test_link_f1_on_aligned_corpora(corpora, name, least):
    assert values(corpora / "aligned" / f"{name}.jsonl", links=True)["link_f1"] >= least


def test_copied_essays_match_more_than_rewritten_ones_and_honest_ones_not_at_all(corpora, tmp_path):
    opt_prep.select_files(
        corpora / "short-answers" / "pairs.csv", out=tmp_path, passages=True, keep="category"
    )
    rows = pa.Table.from_batches(opt_prep.read_shards(tmp_path)).to_pylist()
    cut, light, heavy, honest = (
        [row["source_matched"] for row in rows if row["category"] == name]
        for name in ("cut", "light", "heavy", "non")
    )
    assert min(map(statistics.median, (cut, light))) > statistics.median(heavy) > max(honest) == 0
