"""Many threads commit several shards at once. Nothing that a user sees may change."""

import csv
import threading

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import opt_prep
from opt_prep.files.folder import FolderStore
from opt_prep.runs import description
from opt_prep.runs.shard_folder import ShardWriter
from tests.runs.support import make_pairs, rows_in, run_python, shards_in, write_lines

PAIRS = make_pairs(300)


def write_input(kind, folder):
    if kind == "jsonl":
        write_lines(folder / "pairs.jsonl", PAIRS)
    elif kind == "files":
        for number in range(30):
            write_lines(folder / f"{number:02}.jsonl", PAIRS[10 * number : 10 * number + 10])
    elif kind == "parquet":
        pq.write_table(pa.Table.from_pylist(PAIRS), folder / "pairs.parquet", row_group_size=17)
    else:
        with (folder / "pairs.csv").open("w", newline="") as file:
            csv.writer(file).writerows([PAIRS[0].keys(), *(pair.values() for pair in PAIRS)])


@pytest.mark.parametrize("kind", ["jsonl", "csv", "parquet", "files"])
def test_rows_are_those_of_one_thread_and_a_lost_shard_is_made_again(tmp_path, kind):
    (tmp_path / "in").mkdir()
    write_input(kind, tmp_path / "in")
    opt_prep.select_files(tmp_path / "in", out=tmp_path / "one", shard_size=40, jobs=1)
    expected = rows_in(tmp_path / "one")
    assert [row["id"] for row in expected] == [pair["id"] for pair in PAIRS]
    for _ in range(2):
        opt_prep.select_files(tmp_path / "in", out=tmp_path / "many", shard_size=40, jobs=32)
        assert rows_in(tmp_path / "many") == expected
        shards_in(tmp_path / "many")[3].unlink()


def test_the_first_bad_row_is_the_one_named_and_the_units_before_it_are_kept(tmp_path):
    write_input("files", tmp_path / "in")
    for number in (12, 13):
        write_lines(tmp_path / "in" / f"{number}.jsonl", [*PAIRS[:3], "{"])
    with pytest.raises(opt_prep.InputError, match=r"12\.jsonl, row 4"):
        opt_prep.select_files(tmp_path / "in", out=tmp_path / "out", jobs=32)
    assert [row["id"] for row in rows_in(tmp_path / "out")] == [pair["id"] for pair in PAIRS[:120]]


def test_shards_are_encoded_side_by_side(tmp_path, monkeypatch):
    barrier, close = threading.Barrier(3, timeout=30), ShardWriter.close

    def close_together(shard):
        if threading.current_thread() is not threading.main_thread():
            barrier.wait()
        threads.add(threading.get_ident())
        return close(shard)

    threads = set()
    monkeypatch.setattr(ShardWriter, "close", close_together)
    opt_prep.select_files(
        write_lines(tmp_path / "in.jsonl", PAIRS[:4]), out=tmp_path / "out", shard_size=1, jobs=3
    )
    assert len(threads) == 4


def test_the_list_of_inputs_is_not_read_again_at_each_commit(tmp_path, monkeypatch):
    names, read = [], FolderStore.read
    monkeypatch.setattr(FolderStore, "read", lambda store, name: names.append(name) or read(store, name))
    write_input("files", tmp_path / "in")
    opt_prep.select_files(tmp_path / "in", out=tmp_path / "out")
    assert 0 < names.count(description.RUN) < 10


def test_no_thread_opens_a_draft_once_they_have_been_removed(tmp_path):
    script = """
    import os, pathlib, sys, threading
    from opt_prep.files.backends import Draft, remove_open_drafts

    folder = pathlib.Path(sys.argv[1])
    Draft(folder)
    remove_open_drafts()
    late = threading.Thread(target=Draft, args=[folder])
    late.start()
    late.join(0.5)
    os._exit(0)
    """
    run_python(script, tmp_path)
    assert not list(tmp_path.iterdir())
