"""What holds for every format."""

import bz2
import gzip
import io
import lzma
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import opt_prep
from opt_prep.base.errors import InputError
from opt_prep.base.read_options import ReadOptions
from opt_prep.corpus.discovery import open_inputs
from opt_prep.files import text_files

SUFFIXES = ["csv", "tsv", "jsonl", "json", "parquet", "arrow", "feather", "xlsx"]
COMPRESSORS = {
    "gz": gzip.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    "bz2": bz2.compress,
    "xz": lzma.compress,
}
every_format = pytest.mark.parametrize("suffix", SUFFIXES)


@every_format
def test_values_arrive_as_typed(suffix, pairs, save, read):
    assert read(save(f"a.{suffix}", pairs)).pairs == pairs


@every_format
@pytest.mark.parametrize("compression", COMPRESSORS)
def test_compressed_files(suffix, compression, pairs, save, read):
    packed = COMPRESSORS[compression](Path(save(f"a.{suffix}", pairs)).read_bytes())
    assert read(save(f"folder/a.{suffix}.{compression}", packed)).pairs == read("folder").pairs == pairs


@pytest.mark.parametrize("compression", COMPRESSORS)
def test_a_compressed_file_that_is_cut_short_is_an_error(compression, pairs, save, read):
    packed = COMPRESSORS[compression](Path(save("a.csv", pairs)).read_bytes())
    with pytest.raises(InputError, match="cannot read cut"):
        read(save("cut", packed[:-9]))


@every_format
@pytest.mark.parametrize("pack", [bytes, gzip.compress, COMPRESSORS["zst"]])
def test_standard_input_is_known_by_its_content(suffix, pack, pairs, save, read, monkeypatch):
    data = pack(Path(save(f"a.{suffix}", pairs)).read_bytes())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    found = read("-")
    assert found.pairs == pairs
    assert found.inputs[0].fingerprint() is None


@every_format
def test_a_remote_store(suffix, pairs, save, read, tmp_path):
    fsspec = pytest.importorskip("fsspec")

    folder = f"memory://{tmp_path.name}"
    fsspec.filesystem("memory").pipe(f"{folder}/dev.{suffix}", Path(save(f"a.{suffix}", pairs)).read_bytes())
    for location in (folder, f"{folder}/dev.{suffix}", f"{folder}/*.{suffix}"):
        found = read(location)
        assert (found.pairs, found.inputs[0].split) == (pairs, "validation")


@pytest.mark.parametrize("suffix", [*SUFFIXES, "gzip", "utf-16"])
def test_a_pickled_source_restarts_at_any_chunk(suffix, save, reading, monkeypatch):
    monkeypatch.setattr(text_files, "CHUNK_BYTES", 300)
    rows = [{"source": f"Tür {n},\nzu." * (n % 5), "target": "b", "label": n % 2} for n in range(40)]
    name = save(f"a.{suffix if suffix in SUFFIXES else 'csv'}", rows)
    if suffix not in SUFFIXES:
        data = Path(name).read_bytes()
        save(name, gzip.compress(data) if suffix == "gzip" else data.decode().encode(suffix))
    (source,) = open_inputs([name], ReadOptions())
    whole = reading([source], unit_size=9)
    assert whole.column("source") == [row["source"] for row in rows]
    monkeypatch.chdir("/")
    for chunk in source.chunks(9):
        assert chunk.position.record // 9 == (chunk.position.record + chunk.count - 1) // 9
        rest = reading([])
        copy = pickle.loads(pickle.dumps(source))
        for later in copy.chunks(9, chunk.position):
            rest.add(copy, later)
        assert rest.rows == whole.rows[chunk.position.record :]


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "json", "parquet", "arrow"])
def test_a_row_larger_than_a_block_and_its_limit(suffix, save, read):
    rows = [{"source": "word " * count, "target": "b"} for count in (1, 600_000, 2)]
    name = save(f"a.{suffix}", rows)
    assert read(name).column("source") == [row["source"] for row in rows]
    limited = read(name, max_record_mb=1, on_error="skip")
    assert limited.rejects == {1: "it is over the limit of 1 MB; --max-record-mb raises it"}
    assert len(limited.rows) == 2


def test_a_record_without_end_is_refused_before_it_is_all_read(save, read):
    with pytest.raises(InputError, match=r"a\.csv, row 2: .*--max-record-mb"):
        read(save("a.csv", 'source,target\na,b\nc,"' + "word " * 2_000_000), max_record_mb=1)


@every_format
def test_the_fingerprint_follows_the_content_not_the_place(suffix, pairs, save, read):
    first = read(save(f"a.{suffix}", pairs)).inputs[0]
    before = first.fingerprint()
    assert read(save(f"moved/a.{suffix}", Path(f"a.{suffix}").read_bytes())).inputs[0].fingerprint() == before
    save(f"a.{suffix}", pairs[::-1])
    assert first.fingerprint() != before


@every_format
@settings(max_examples=40)
@given(st.lists(st.tuples(st.floats(0, 1), st.integers(0, 3), st.binary(max_size=3)), min_size=1, max_size=3))
def test_a_damaged_file_gives_rows_rejects_or_an_input_error(suffix, save, read, edits):
    rows = [{"id": str(n), "source": 'Ä "b",\nc.', "target": "d", "label": n} for n in range(3)]
    data = bytearray(Path(save(f"a.{suffix}", rows)).read_bytes())
    for place, removed, added in edits:
        data[int(place * len(data)) : int(place * len(data)) + removed] = added
    try:
        found = read(save(f"a.{suffix}", bytes(data)), on_error="skip")
    except InputError as error:
        assert f"a.{suffix}" in str(error)
    else:
        assert all(isinstance(row["source"], str) for row in found.rows)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", b"%PDF-1.7", "is a PDF"),
        ("a.xls", b"\xd0\xcf\x11\xe0", "old or encrypted Office file"),
        ("a.parquet", b"source,target", "does not begin as parquet files do"),
        ("a.parquet", b"PAR1 and no more", "cannot read a.parquet"),
    ],
)
def test_what_is_no_table_is_named(name, content, cause, save, read):
    with pytest.raises(InputError, match=cause):
        read(save(name, content))


def test_plain_files_and_a_real_pipe_import_nothing_heavy(pairs, save):
    names = [save(f"a.{suffix}", pairs) for suffix in ("csv", "jsonl", "parquet")]
    script = f"""
import sys
from opt_prep.corpus.discovery import open_inputs
from opt_prep.base.read_options import ReadOptions
sources = open_inputs({names} + ["-"], ReadOptions()) + open_inputs([], ReadOptions(dataset="demo"))
counts = [sum(len(each.load(chunk).batches[0]) for chunk in each.chunks(10**6)) for each in sources]
print(counts[:4], *{{"pandas", "fsspec", "openpyxl", "requests", "pyarrow.compute"}} & set(sys.modules))
"""
    environment = {**os.environ, "PYTHONPATH": str(Path(opt_prep.__file__).parents[1])}
    piped = "1,a b c,d e f\n" * 20_000
    done = subprocess.run(
        [sys.executable, "-c", script], input=piped, text=True, capture_output=True, env=environment
    )
    assert done.stdout == "[3, 3, 3, 20000]\n", done.stderr


def test_no_wrong_byte_in_a_parquet_file_ends_in_a_traceback_or_a_crash(save, read):
    columns = {"source": [["a"], ["b"], ["c"]], "target": pa.array(["x", "y", "z"]).dictionary_encode()}
    pq.write_table(pa.table(columns), out := io.BytesIO(), compression="none")
    data, refused = out.getvalue(), 0
    for place in range(len(data)):
        try:
            read(save("a.parquet", data[:place] + b"\x07" + data[place + 1 :]))
        except InputError:
            refused += 1
    assert 0 < refused < len(data)
