"""Corpora as people have them, and the folder that `clean` writes."""

import datetime
import gzip
import io
import json
import shutil
import zipfile
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import opt_prep
from opt_prep.files import table as chunks
from opt_prep.files import text_files
from opt_prep.mining.cleaning import run, scan
from tests.mining.cleaning.support import edited, log, new_text, removed, write_rows
from tests.mining.support import write_documents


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


def chat(texts, column="messages", who="role", what="content", roles=("user", "assistant")):
    return {column: [{who: role, what: text} for role, text in zip(roles, texts, strict=True)]}


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet", "a.csv"])
@pytest.mark.parametrize("layout", [(), ("conversations", "from", "value", ("human", "gpt"))])
def test_chats_are_cleaned_without_naming_their_column(name, layout):
    question = new_text(10)
    first = (new_text(10), new_text(60))
    frame = pd.DataFrame(
        [chat(turns, *layout) for turns in (first, (first[0], "No."), first, (question, "Yes."))]
    )
    writers = {
        "a.jsonl": lambda to: frame.to_json(to, orient="records", lines=True),
        "a.parquet": frame.to_parquet,
    }
    writers.get(name, frame.to_csv)(name)
    opt_prep.clean(name, against={"question": [question]}, out="out")
    assert [(entry["row"], entry["reason"]) for entry in log()] == [(3, "duplicate"), (4, "contaminated")]


def test_a_call_of_a_tool_is_part_of_its_chat():
    calls = [{"role": "assistant", "content": None, "tool_calls": [{"arguments": {key: 1}}]} for key in "xyx"]
    assert removed([{"messages": [call]} for call in calls]) == {2: "0"}


def test_several_and_nested_columns_are_all_read():
    question = new_text(10)
    rows = [
        {"meta": {"title": "One"}, "body": "Two three"},
        {"meta": {"title": "One Two"}, "body": "three"},
        {"meta": {"title": question}, "body": "Four"},
        {"meta": None, "body": question},
        {"meta": {"title": "One", "year": 1990}, "body": "Two three"},
    ]
    options = {"text_col": ["meta.title", "body"], "against": {"q": [question]}, "duplicates": "exact"}
    assert removed(rows, **options).keys() == {2, 3, 4}
    with pytest.raises(opt_prep.InputError, match=r"row 1: 'meta\.name' is missing"):
        removed(rows, text_col="meta.name")


@pytest.mark.parametrize("header", ["", "key,body\n"])
def test_a_column_may_be_given_by_its_number(header):
    rows = [f"{number},{text}\n" for number, text in enumerate([new_text(9), new_text(9)] * 2)]
    Path("a.csv").write_text(header + "".join(rows))
    assert opt_prep.clean("a.csv", text_col="2", out="out").documents == 4
    assert Path("out/removed/a.csv").read_text() == header + "".join(rows[2:])


def write_int96(stamps):
    columns = {
        "text": [new_text(5) for _ in stamps],
        "at": stamps,
        "log": [[{"at": stamp}] for stamp in stamps],
    }
    kind = pa.timestamp("ns" if isinstance(stamps[0], int) else "us")
    schema = pa.schema({"text": pa.string(), "at": kind, "log": pa.list_(pa.struct({"at": kind}))})
    pq.write_table(
        pa.table(columns, schema), "a.parquet", use_deprecated_int96_timestamps=True, store_schema=False
    )


@pytest.mark.parametrize(
    ("stamps", "unit"),
    [([datetime.datetime(9999, 12, 31), datetime.datetime(1, 1, 2), None], "us"), ([10**18 + 1], "ns")],
)
def test_timestamps_of_spark_stay_as_they_are(stamps, unit):
    write_int96(stamps)
    opt_prep.clean("a.parquet", out="out")
    given, kept = (
        pq.ParquetFile(name, coerce_int96_timestamp_unit=unit) for name in ("a.parquet", "out/kept/a.parquet")
    )
    assert kept.read().equals(given.read())
    assert kept.schema.column(1).physical_type == "INT96"


def test_what_cannot_be_read_is_kept_and_counted_and_equals_nothing(cli):
    write_documents("docs", {"a": new_text(30)})
    for name, content in {
        "b.tex": "One",
        "c.tex": "Two",
        "d.md": "![](1.png)",
        "e.md": "![](2.png)",
    }.items():
        Path("docs", name).write_text(content)
    assert "skipped 4 documents" in cli("clean", "docs", "--out", "out").stderr
    assert len(list(Path("out/kept").iterdir())) == 5


def test_a_table_in_an_archive_is_refused_with_the_cause():
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("rows.jsonl", '{"text": "Owls hunt."}')
    with pytest.raises(opt_prep.InputError, match="unpack the archive"):
        opt_prep.clean("a.zip", out="out")


@pytest.fixture
def shards(writer, monkeypatch):
    """Two tables of several parts each, whose ids repeat, and the output of one plain run."""
    for module in (chunks, text_files):
        monkeypatch.setattr(module, "CHUNK_BYTES", 4000)
    monkeypatch.setattr(scan, "_LANE_BYTES", 8000)
    texts = [writer.text(8) for _ in range(30)]
    question = writer.sentence(12)
    others = [*(edited(writer, text, 0.02) for text in texts[::2]), texts[1], question, writer.text(8)]
    for name, rows in (("a", texts), ("b", others)):
        write_rows(f"docs/{name}.jsonl", ({"id": number, "text": text} for number, text in enumerate(rows)))
    write_rows("bench.jsonl", [{"question": question}])
    summary = clean_shards("plain")
    assert (summary.kept, summary.duplicates, summary.contaminated) == (31, 16, 1)
    return output_in("plain")


def clean_shards(out="out", **options):
    return opt_prep.clean("docs", against="bench.jsonl", out=out, **options)


def output_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*.jsonl")}


def test_the_log_tells_files_apart(shards):
    places = [log("plain")[1][key] for key in ("file", "row", "match_file", "match_row")]
    assert places == ["docs/b.jsonl", 2, "docs/a.jsonl", 3]


@pytest.mark.parametrize("ranks", [[1, 0], [2, 0, 1]])
def test_any_ranks_give_the_same(shards, ranks):
    assert all(clean_shards(rank=rank, world_size=len(ranks)).finished for rank in ranks)
    assert output_in("out") == shards


def test_dask_gives_the_same(shards):
    distributed = pytest.importorskip("distributed")
    options = {
        "n_workers": 1,
        "processes": False,
        "protocol": "tcp",
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with distributed.LocalCluster(**options) as cluster:
        clean_shards(scheduler=cluster.scheduler_address)
    assert output_in("out") == shards


def test_another_store_gives_the_same(shards):
    memory = pytest.importorskip("fsspec").filesystem("memory")
    for overwrite in (False, True):
        clean_shards("memory://cleaning/out", overwrite=overwrite)
    assert {name: memory.cat(f"cleaning/out/{name}") for name in shards} == shards


def test_a_stopped_run_scans_only_what_is_missing(shards, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(run, "find_duplicates", None)
        with pytest.raises(TypeError):
            clean_shards()
    first, *others = Path("out", scan.SCANS).glob("*-*")
    written = [path.stat().st_ino for path in others]
    first.unlink()
    monkeypatch.setattr(run.CleaningRecord, "finish", lambda *_: None)
    clean_shards()
    assert [path.stat().st_ino for path in others] == written != []
    assert output_in("out") == shards


def test_a_finished_run_writes_again_what_is_gone(shards):
    shutil.rmtree("plain/kept")
    Path("plain/log.jsonl").unlink()
    assert clean_shards("plain").kept == 31
    assert output_in("plain") == shards
    assert not list(Path("plain", scan.SCANS).iterdir())


def test_a_changed_input_is_refused(shards):
    write_rows("bench.jsonl", [{"question": new_text(9)}])
    with pytest.raises(opt_prep.OptPrepError, match="benchmark have changed"):
        clean_shards("plain")


def test_overwriting_removes_only_our_own_files(shards, caplog):
    Path("plain/kept/notes.jsonl").write_text("Mine.")
    opt_prep.clean(["docs/a.jsonl"], out="plain", overwrite=True)
    assert sorted(output_in("plain")) == ["kept/a.jsonl", "kept/notes.jsonl", "log.jsonl", "removed/a.jsonl"]
    assert "neither wrote nor checked" in caplog.text
    Path("plain/kept/b.jsonl").write_text("Mine too.")
    before = output_in("plain")
    with pytest.raises(opt_prep.OptPrepError, match="never replaced"):
        clean_shards("plain", overwrite=True)
    assert output_in("plain") == before


def test_a_wrong_column_is_refused_before_anything_is_overwritten(shards):
    with pytest.raises(opt_prep.InputError, match="no column 'body'"):
        clean_shards("plain", overwrite=True, text_col="body")
    assert output_in("plain") == shards


def test_cells_that_look_like_json_are_not_all_blank():
    pd.DataFrame({"text": ['{"a": null}', '{"b": null}', "[[1], [2, 3]]", "[[1, 2], [3]]"]}).to_csv("a.csv")
    assert opt_prep.clean("a.csv", out="out", duplicates="exact").kept == 4


def test_an_empty_shard_stays_empty():
    write_rows("docs/a.jsonl", [{"body": "Owls hunt."}])
    write_rows("docs/b.jsonl", [])
    assert opt_prep.clean("docs", out="out").documents == 1
    assert Path("out/kept/b.jsonl").read_text() == ""
