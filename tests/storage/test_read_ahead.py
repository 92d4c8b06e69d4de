import itertools
import random
import threading
import time

import pytest

from opt_prep.storage.read_ahead import chained, in_slices


@pytest.mark.parametrize("readers", [1, 3, 9])
def test_an_error_comes_after_all_the_items_before_it(readers):
    items = chained(((100 // (n - 90) for n in range(at, at + 20)) for at in range(0, 200, 20)), readers)
    assert list(itertools.islice(items, 90)) == [100 // (n - 90) for n in range(90)]
    with pytest.raises(ZeroDivisionError):
        next(items)


def test_parts_are_read_at_once_but_not_far_ahead():
    barrier, sources = threading.Barrier(3, timeout=30), [itertools.count() for _ in range(3)]

    def part(source):
        barrier.wait()
        yield from source

    items = chained(map(part, sources), 3)
    assert next(items) == 0
    time.sleep(0.1)
    items.close()
    assert max(map(next, sources)) < 12


@pytest.mark.parametrize("size", [1, 7, 500, 990, 4096])
def test_reads_in_slices_give_the_files_bytes(tmp_path, size):
    content, buffer, found = random.Random(0).randbytes(1000), memoryview(bytearray(size)), b""
    (tmp_path / "file").write_bytes(content)
    with (tmp_path / "file").open("rb") as file:
        file.read(10)
        with in_slices(file, 4) as stream:
            while count := stream.readinto(buffer):
                found += buffer[:count]
    assert found == content[10:]
