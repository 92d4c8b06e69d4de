"""From users' files to shards."""

import re

import pyarrow.parquet as pq
import pytest


@pytest.fixture
def select(cli):
    def run(*args):
        result = cli("select", *args, "--out", "out", "--overwrite")
        assert result.exit_code == 0, result.output
        return pq.read_table("out").to_pylist()

    return run


def test_every_format_gives_the_same_shard_rows(pairs, save, select):
    suffixes = ("csv", "jsonl", "parquet", "arrow", "xlsx")
    first, *others = (select(save(f"a.{suffix}", pairs), "--k", 1) for suffix in suffixes)
    assert first[0]["source_text"] == "“Tides” follow the moon, we’re told."
    assert others == [first] * 4


def test_a_bad_row_stops_the_run_or_is_skipped(save, cli, select):
    save("a.csv", "source,target,label,topic\nOne.,Two.,0.5,x\nOne.\nOne.,Two.,1,y\n")
    options = "a.csv", "--label-type", "float", "--keep", "topic"
    result = cli("select", *options, "--out", "stopped")
    assert result.exit_code == 1
    assert "a.csv, row 2 (line 3): it has 1 field" in result.stderr
    rows = select(*options, "--on-error", "skip")
    assert [(row["id"], row["label"], row["topic"]) for row in rows] == [
        ("a.csv:1", 0.5, "x"),
        ("a.csv:3", 1, "y"),
    ]


def test_german_files_from_windows(save, select):
    copied = "Die Brücke über den Fluß wurde aus „grünem“ Stahl gebaut."
    save("neu/a.txt", f"Mein Hund schläft gern.\r\n{copied}\r\nMorgen regnet es.".encode("cp1252"))
    save("alt/b.txt", "Äpfel sind süß. Aus grünem Stahl baute man die Brücken.".encode("utf-16"))
    (row,) = select("--cross", "neu", "alt", "--lang", "de", "--k", 1)
    assert (row["source_text"], row["target_text"]) == (copied, "Aus grünem Stahl baute man die Brücken.")


def test_a_chinese_table_in_gbk(save, select):
    text = "text1,text2\n我的狗喜欢睡觉。月球的引力造成潮汐。明天下雨。,苹果很甜。潮汐是月球引力的结果。\n"
    (row,) = select(save("a.csv", text.encode("gbk")), "--encoding", "gbk", "--lang", "zh", "--k", 1)
    assert (row["source_text"], row["target_text"]) == ("月球的引力造成潮汐。", "潮汐是月球引力的结果。")


def test_short_answers_give_clean_text_and_the_copied_sentences(corpora, select):
    rows = select(corpora / "short-answers" / "pairs.csv", "--keep", "category", "--k", "all")
    text = " ".join(row["source_text"] + row["target_text"] for row in rows)
    assert len(rows) == 95
    assert "’" in text
    assert not re.search("[\ufffd\x80-\x9f]|â€|Ã", text)

    def phrases(text):
        words = re.findall(r"\w+", text.lower())
        return set(zip(words, words[1:], words[2:], words[3:], strict=False))

    best = select(corpora / "short-answers" / "pairs.csv", "--k", 1)
    copied = [
        bool(phrases(top["source_text"]) & phrases(whole["target_text"]))
        for top, whole in zip(best, rows, strict=True)
        if whole["category"] == "cut"
        and len(phrases(whole["source_text"]) & phrases(whole["target_text"])) > 20
    ]
    assert len(copied) > 10
    assert all(copied)
