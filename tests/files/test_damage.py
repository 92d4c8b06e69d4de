"""A damaged file gives the same rows or an error, and never fewer rows in silence."""

import bz2
import gzip
import io
import lzma
import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from opt_prep.base.errors import InputError

ROWS = [{"id": str(n), "source": f"Owl {n} hunts.", "target": "Owls nap."} for n in range(60)]
COMPRESSORS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}


def in_streams(data, suffix):
    return [COMPRESSORS[suffix](data[start : start + 900]) for start in range(0, len(data), 900)]


def flipped(data, chance):
    changed = bytearray(data)
    changed[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
    return bytes(changed)


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_joined_streams_are_read_whole_and_a_cut_one_is_an_error(suffix, save, read):
    streams = in_streams(Path(save("a.jsonl", ROWS)).read_bytes(), suffix)
    padding = b"" if suffix == "zst" else b"\0" * 4
    assert len(read(save("b.jsonl", b"".join([COMPRESSORS[suffix](b""), *streams, padding]))).rows) == 60
    for kept in (1, 5, len(streams[-1]) - 1):
        with pytest.raises(InputError, match="cannot read"):
            read(save("b.jsonl", b"".join(streams[:-1]) + streams[-1][:kept]), on_error="skip")


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz"])
def test_one_wrong_bit_in_a_later_stream(suffix, save, read):
    first, *others = in_streams(Path(save("a.jsonl", ROWS)).read_bytes(), suffix)
    right, chance, errors = read("a.jsonl").rows, random.Random(0), 0
    for _ in range(60):
        try:
            assert (
                read(save("a.jsonl", first + flipped(b"".join(others), chance)), on_error="skip").rows
                == right
            )
        except InputError:
            errors += 1
    assert errors > 40


@pytest.mark.parametrize("suffix", ["parquet", "feather", "xlsx", "json"])
def test_formats_that_know_their_end_lose_no_row(suffix, save, read):
    whole, chance = Path(save(f"a.{suffix}", ROWS)).read_bytes(), random.Random(1)
    for _ in range(15):
        with pytest.raises(InputError):
            read(save(f"a.{suffix}", whole[: chance.randrange(8, len(whole))]))
    for _ in range(100):
        try:
            found = read(save(f"a.{suffix}", flipped(whole, chance)))
        except InputError:
            continue
        assert found.rejects or len(found.rows) == 60


@pytest.mark.parametrize("declared", [13, 7])
def test_parquet_rows_are_counted_against_the_footer(declared, save, read):
    pq.write_table(pa.Table.from_pylist(ROWS[:10]), out := io.BytesIO(), write_statistics=False)
    data = out.getvalue()
    footer = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    # Thrift writes a count as twice its value, after a byte that says "the next field, 64 bits".
    changed = data[:footer] + data[footer:].replace(bytes([0x16, 20]), bytes([0x16, 2 * declared]))
    assert pq.read_metadata(io.BytesIO(changed)).num_rows == declared
    try:
        assert len(read(save("a.parquet", changed)).rows) == declared
    except InputError as error:
        assert "a.parquet" in str(error)
    else:
        assert declared < 10


def test_an_arrow_stream_without_its_end_marker_is_reported(save, read, caplog):
    whole = Path(save("a.arrow", ROWS)).read_bytes()
    assert len(read("a.arrow").rows) == 60
    assert not caplog.text
    read(save("a.arrow", whole[:-8]))
    assert "may be cut short" in caplog.text
