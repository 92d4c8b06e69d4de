"""The byte helpers against Python's own."""

import numba
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from opt_prep.base import bits
from opt_prep.base.arrays import read_only

bytes_between, find_byte, count_code_points, hash_bytes = (
    numba.njit(step) for step in (bits.bytes_between, bits.find_byte, bits.count_code_points, bits.hash_bytes)
)
data_and_position = st.binary(max_size=200).flatmap(lambda b: st.tuples(st.just(b), st.integers(0, len(b))))


@given(data_and_position, st.integers(0, 255), st.integers(0, 255))
def test_bytes_between_flags_each_byte_in_range(case, one, other):
    (data, position), (low, high) = case, sorted((one, other))
    expected = sum(1 << i for i, byte in enumerate(data[position : position + 64]) if low <= byte <= high)
    assert bytes_between(read_only(data), position, low, high) == expected


@given(data_and_position, st.integers(0, 3))
def test_find_byte_stops_at_the_end(case, byte):
    data, end = case
    assert find_byte(read_only(data), 0, end, byte) == (data[:end] + bytes([byte])).index(byte)


@given(st.text(max_size=100), st.text(max_size=100))
def test_code_points_are_counted(text, rest):
    assert count_code_points(read_only((text + rest).encode()), 0, len(text.encode())) == len(text)


@given(data_and_position)
def test_hash_bytes_equals_its_plain_twin(case):
    (data, end), key = case, 0
    for start in reversed(range(0, end, 8)):
        product = (key ^ int.from_bytes(data[:end][start : start + 8], "little")) * 0x9E3779B97F4A7C15
        key = (product ^ product >> 64) % 2**64
    assert hash_bytes(read_only(data), 0, end) == np.uint64(key)
