import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import opt_prep
from opt_prep.pairing import bundles
from tests.execution.support import make_pairs, rows_in, shards_in, write_lines


@pytest.fixture
def folder(tmp_path):
    """Files of no to three pairs, in four formats. `17.csv` has a blank row, and a bad second one."""
    pairs = iter(
        [
            {"source": each["source"], "target": each["target"], "n": n}
            for n, each in enumerate(make_pairs(90))
        ]
    )
    for number in range(44):
        own, path = [next(pairs) for _ in range(number % 4)], tmp_path / "in" / f"{number:02}"
        lines = write_lines(path.with_suffix(".jsonl"), own)
        if own and number % 3 == 1:
            pq.write_table(pa.Table.from_pylist(own), path.with_suffix(".parquet"))
            lines.unlink()
        elif own and number % 5 == 0:
            lists = (json.dumps(each | {"source": [each["source"]], "id": f"own{each['n']}"}) for each in own)
            path.with_suffix(".jsonl.gz").write_bytes(gzip.compress("\n".join(lists).encode()))
            lines.unlink()
    (tmp_path / "in" / "17.jsonl").unlink()
    (tmp_path / "in" / "17.csv").write_text("source,target,n\nOwls hunt.,Owls sleep.,1\n,,\na,b,c,d\n")
    return tmp_path / "in"


@pytest.mark.parametrize("chunk_bytes", [1, 1 << 20])
def test_small_files_share_shards_and_give_the_same_rows(folder, tmp_path, monkeypatch, chunk_bytes):
    monkeypatch.setattr(bundles, "CHUNK_BYTES", chunk_bytes)
    options = {"on_error": "skip", "keep": "n", "shard_size": 25}
    out, apart = tmp_path / "out", tmp_path / "apart"
    opt_prep.select_files(folder, out=out, rank=0, world_size=2, **options)
    summary = opt_prep.select_files(folder, out=out, **options)
    assert (len(shards_in(out)), summary.rejected, summary.blank_rows) == (3, 1, 1)
    (listed,) = (json.loads(each.read_text()) for each in (out / ".opt-prep" / "rejects").iterdir())
    assert (listed["file"], listed["row"]) == (str(folder / "17.csv"), 2)
    with monkeypatch.context() as patched:
        patched.setattr(bundles, "_FEWEST_FILES", 100)
        opt_prep.select_files(folder, out=apart, **options)
    assert rows_in(out) == rows_in(apart)
    for each in (out, apart):
        assert sum(len(pairs) for _, pairs in opt_prep.open_results(each).with_texts()) == summary.rows


def test_a_bad_row_names_its_file_and_a_changed_file_is_noticed(folder, tmp_path):
    with pytest.raises(opt_prep.InputError, match=r"17\.csv, row 2"):
        opt_prep.select_files(folder, out=tmp_path / "out")
    opt_prep.select_files(folder, out=tmp_path / "out", on_error="skip")
    (folder / "17.csv").write_text("source,target\nOwls hunt.,Owls sleep.\n")
    with pytest.raises(opt_prep.OptPrepError, match="and 43 more has changed"):
        opt_prep.select_files(folder, out=tmp_path / "out", on_error="skip")
