import json
import shutil
import textwrap
from pathlib import Path

import pytest

import opt_prep
from tests.mining.support import NOTICE


def write_pairs(pairs):
    Path("pairs.jsonl").write_text("".join(json.dumps({"source": a, "target": b}) + "\n" for a, b in pairs))


def test_documents_tables_and_pairs_give_the_notice_in_order(cli, essays):
    expected = NOTICE.format(18).replace(". ", ".\n") + "\n"
    opt_prep.extract("essays", out="docs.parquet")
    texts = list(essays.texts.values())
    write_pairs(zip(texts[::2], texts[1::2], strict=True))
    for inputs in (
        ["essays"],
        ["essays/*.txt"],
        ["docs.parquet"],
        ["pairs.jsonl"],
        ["--cross", "essays", "essays"],
    ):
        assert cli("common", *inputs, "--out", "common.txt").exit_code == 0
        assert Path("common.txt").read_text() == expected
    assert cli("common", "-", input=Path("pairs.jsonl").read_bytes()).stdout == expected
    assert set(opt_prep.common("essays").sentences.values()) == {30}


def test_one_document_in_many_pairs_and_a_passage_in_a_few_are_not_common(essays):
    writer = essays.writer
    popular, passage = writer.text(5), writer.text(3)
    write_pairs([(f"{writer.text(2)} {passage if number < 5 else ''}", popular) for number in range(200)])
    found = opt_prep.common("pairs.jsonl")
    assert (found.sentences, found.documents) == ({}, 201)
    assert " ".join(opt_prep.common("pairs.jsonl", min_docs=5).sentences) == passage


def test_select_warns_of_a_template_until_it_is_ignored(cli, essays):
    texts = list(essays.texts.values())
    write_pairs(zip(texts[::2], texts[1::2], strict=True))
    opt_prep.common("pairs.jsonl", out="common.txt")
    for out in ("-", "shards"):
        assert "'opt-prep common'" in cli("select", "pairs.jsonl", "--out", out).stderr
        assert "Warning" not in cli(
            "select", "pairs.jsonl", "--ignore", "common.txt", "--out", out, "--overwrite"
        ).stderr.replace("Warning: the text does not look", "")
    write_pairs((each, texts[0]) for each in essays.writer.sentences(50))
    assert "'opt-prep common'" not in cli("select", "pairs.jsonl", "--out", "-").stderr


def test_select_on_documents_suggests_mine(cli, essays):
    for inputs in (["essays"], ["essays/00.txt", "essays/01.txt"]):
        assert "'opt-prep mine'" in cli("select", *inputs, "--out", "shards").stderr


def test_it_never_writes_over_a_document(essays):
    with pytest.raises(opt_prep.UsageError, match="is an input"):
        opt_prep.common("essays", out="essays/00.txt")


def test_two_templates_on_pan_cost_nothing_once_they_are_ignored(corpora, tmp_path):
    corpus, other = (
        tmp_path / "train",
        "This page is the property of Firm {} and may not be copied. We accept no liability for its use.",
    )
    shutil.copytree(corpora / "pan13" / "train", corpus)
    for number, path in enumerate(sorted(corpus.glob("s*/*.txt"))):
        with path.open("a") as document:
            document.write(
                "\n\n" + textwrap.fill((NOTICE, other)[number % 2].format(number), 50 + number % 30)
            )
    opt_prep.common(corpus, out=tmp_path / "common.txt")
    plain, ignoring = (
        opt_prep.evaluate(corpus, bootstrap=0, ignore=files)["results"][0]["metrics"]
        for files in ((), tmp_path / "common.txt")
    )
    assert plain["score_auc"]["value"] < 0.9
    assert ignoring["score_auc"]["value"] >= 0.99
    assert ignoring["source_recall"]["value"] >= 0.975
    assert ignoring["target_recall"]["value"] >= 0.97
