import gzip
import io
import json
import textwrap
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import opt_prep
from opt_prep.cleaning.items import find_items, item_table
from opt_prep.core.settings import Settings
from tests.mining.support import NOTICE, write_documents
from tests.prose import Writer


@pytest.fixture
def writer(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Writer(vocabulary=60_000)


def log(folder="out"):
    return list(map(json.loads, Path(folder, "log.jsonl").read_text().splitlines()))


def removed(texts, **options):
    """The place of each removed text, with that of what it matched."""
    Path("docs.jsonl").write_text(
        "".join(json.dumps({"id": n, "text": text}) + "\n" for n, text in enumerate(texts))
    )
    opt_prep.clean("docs.jsonl", out="out", overwrite=True, **options)
    return {int(entry["id"]): entry["match_id"] for entry in log()}


def edited(writer, text, share=0.05):
    return " ".join(
        writer.random.choice(writer.words) if writer.random.random() < share else each
        for each in text.split()
    )


def test_the_first_of_equals_stays_and_a_part_goes_for_its_whole(writer):
    one, other = writer.text(12), writer.text(6)
    texts = [other, one, edited(writer, one), one, f"{writer.text(9)} {other}", writer.text(9), "", other]
    assert removed(texts) == {0: "4", 2: "1", 3: "1", 7: "4"}


def test_a_chain_does_not_vanish(writer):
    sentences = writer.sentences(60)
    gone = removed([" ".join(sentences[start : start + 20]) for start in range(0, 40, 2)])
    assert 4 <= 20 - len(gone) <= 11
    assert not gone.keys() & set(map(int, gone.values()))
    assert min(entry["share"] for entry in log()) >= 0.8


def test_a_large_group_leaves_one_and_a_template_none(writer):
    shared = " ".join(writer.sentence(25) for _ in range(8))
    others = [f"{NOTICE.format(n)} {writer.text(4)}" for n in range(60)]
    assert set(removed([edited(writer, shared) for _ in range(150)] + others)) == set(range(1, 150))


def test_items_are_found_however_they_are_written_and_each_column_by_itself(cli, writer):
    question, answer = "What is it that you would like me to do?", writer.text(2)
    pd.DataFrame({"question": [question, "Why so?"], "answer": [answer, writer.text(2)]}).to_csv(
        "bench.csv", index=False
    )
    forms = [
        textwrap.fill(question.upper(), 9),
        "what is it, that YOU would <b>like</b> me to do",
        edited(writer, answer),
    ]
    texts = [f"{writer.text(5)} {forms[n % 3]} {writer.text(5)}" for n in range(90)] + [
        f"Why so? {writer.text(9)}"
    ]
    assert set(removed(texts, against="bench.csv")) == set(range(90))
    assert log()[1] == {
        "id": "1",
        "reason": "contaminated",
        "match_id": "bench.csv:1:question",
        "share": 1,
        "excerpt": "what is it, that YOU would like me to do",
    }
    assert (
        "found 2 of 4 items; 1 too short"
        in cli("clean", "docs.jsonl", "--against", "bench.csv", "--out", "out").stderr
    )
    assert len(removed(texts, against="bench.csv", against_col="answer")) == 30


def test_the_search_for_items_equals_its_twin(writer):
    def letters(text):
        return "".join(filter(str.isalnum, text.lower()))

    texts = [writer.text(3) for _ in range(40)]
    items = {
        n: writer.random.choice(texts)[n : n + 30 + 3 * n].upper() + "x" * (n % 4 == 0) for n in range(40)
    }
    table = item_table({n: item.encode() for n, item in items.items()}, Settings())
    expected = {
        (t, n) for t, text in enumerate(texts) for n, item in items.items() if letters(item) in letters(text)
    }
    assert set(find_items([text.encode() for text in texts], table, Settings())) == expected != set()


@pytest.fixture
def frame(writer):
    texts = [f"Café {writer.text(4)}\n{writer.text(2)}" for _ in range(3)]
    return pd.DataFrame({"words": [texts[0], texts[1], texts[0], texts[2]], "year": [1.10, 2, 3, 4]})


def test_json_lines_stay_byte_for_byte(frame):
    lines = [f' {{"year": 1.10,  "words": {json.dumps(text)}}} \r\n'.encode() for text in frame["words"]]
    lines[-1] = lines[-1].rstrip()
    Path("a.jsonl.gz").write_bytes(stored := gzip.compress(b"".join(lines)))
    opt_prep.clean("a.jsonl.gz", text_col="words", out="out")
    kept, gone = (
        gzip.decompress(Path("out", each, "a.jsonl.gz").read_bytes()) for each in ("kept", "removed")
    )
    assert (kept, gone) == (lines[0] + lines[1] + lines[3], lines[2])
    assert (log()[0]["id"], Path("a.jsonl.gz").read_bytes()) == ("a.jsonl.gz:3", stored)


FORMATS = {
    "a.csv": (lambda rows, to: rows.to_csv(to, index=False, sep=";"), lambda at: pd.read_csv(at, sep=";")),
    "a.tsv.xz": (
        lambda rows, to: rows.to_csv(to, index=False, sep="\t"),
        lambda at: pd.read_table(at),
    ),
    "b.csv": (
        lambda rows, to: rows.to_csv(to, index=False, encoding="utf-16"),
        lambda at: pd.read_csv(at, encoding="utf-16"),
    ),
    "a.json": (lambda rows, to: rows.to_json(to, orient="records", indent=2), pd.read_json),
    "a.jsonl.zst": (
        lambda rows, to: Path(to).write_bytes(
            pa.compress(rows.to_json(orient="records", lines=True).encode(), "zstd")
        ),
        lambda at: pd.read_json(io.BytesIO(pa.input_stream(at).read()), lines=True),
    ),
    "a.parquet": (lambda rows, to: rows.to_parquet(to, compression="zstd"), pd.read_parquet),
    "a.arrow": (pd.DataFrame.to_feather, pd.read_feather),
}


@pytest.mark.parametrize("name", FORMATS)
def test_rows_keep_their_format(frame, name):
    write, read = FORMATS[name]
    write(frame, name)
    opt_prep.clean(name, text_col="words", out="out")
    assert read(f"out/kept/{name}").values.tolist() == frame.drop(2).values.tolist()
    assert read(f"out/removed/{name}").values.tolist() == frame[2:3].values.tolist()
    if name.endswith("parquet"):
        assert pq.read_metadata(f"out/kept/{name}").row_group(0).column(0).compression == "ZSTD"


def test_files_are_copied_and_ranks_give_the_same(writer):
    text = writer.text(6)
    write_documents("docs", {"a": text})
    write_documents("docs/more", {"a": edited(writer, text), "b": writer.text(6)})
    assert opt_prep.clean("docs", out="out").duplicates == 1
    assert Path("out/removed/more/a.txt").read_bytes() == Path("docs/more/a.txt").read_bytes()
    assert sorted(str(each) for each in Path("out/kept").rglob("*.txt")) == [
        "out/kept/a.txt",
        "out/kept/more/b.txt",
    ]
    assert [opt_prep.clean("docs", out="ranked", rank=rank, world_size=2).finished for rank in (1, 0)][-1]
    assert log("ranked") == log()
    with pytest.raises(opt_prep.OptPrepError, match="threshold was 0"):
        opt_prep.clean("docs", out="out", threshold=0.5)
    with pytest.raises(opt_prep.UsageError, match="is an input"):
        opt_prep.clean("out/kept", out="out", overwrite=True)


def test_a_bad_row_stops_it_or_is_kept(writer):
    Path("a.jsonl").write_text('{"text": "Owls hunt."}\n{"text": 5\n{"text": "Owls hunt."}\n')
    with pytest.raises(opt_prep.InputError, match="row 2"):
        opt_prep.clean("a.jsonl", out="out")
    assert opt_prep.clean("a.jsonl", out="out", on_error="skip").skipped == 1
    assert Path("out/kept/a.jsonl").read_text() == '{"text": "Owls hunt."}\n{"text": 5\n'


@pytest.mark.parametrize("kind", [dict, pd.DataFrame, pa.table])
def test_a_table_in_memory_is_cleaned_into_parquet(writer, kind):
    one, other, item = writer.text(8), writer.text(8), writer.sentence(12)
    table = kind({"text": [one, other, one, f"{writer.text(5)} {item}"], "year": [1, 2, 3, 4]})
    summary = opt_prep.clean(table, against=kind({"question": [item]}), out="out")
    assert (summary.kept, summary.duplicates, summary.contaminated) == (2, 1, 1)
    assert pd.read_parquet("out/kept").to_dict("list") == {"text": [one, other], "year": [1, 2]}
    assert list(pd.read_parquet("out/removed").year) == [3, 4]


def test_a_table_in_memory_changes_no_name_of_a_file_beside_it(writer):
    Path("deep").mkdir()
    Path("deep/a.txt").write_text(text := writer.text(8))
    opt_prep.clean(["deep/a.txt", {"text": [text]}], out="out")
    assert Path("out/kept/a.txt").read_text() == text
    assert list(pd.read_parquet("out/removed").text) == [text]
