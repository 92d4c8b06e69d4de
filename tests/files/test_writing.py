import os
from pathlib import Path

import pytest

from opt_prep.files.writing import write_whole


def test_a_failed_write_leaves_the_old_file_and_nothing_else():
    def blocks():
        yield b"new"
        raise RuntimeError

    write_whole("a.txt", [b"o", b"ld"])
    with pytest.raises(RuntimeError):
        write_whole("a.txt", blocks())
    assert (os.listdir(), Path("a.txt").read_bytes()) == (["a.txt"], b"old")
