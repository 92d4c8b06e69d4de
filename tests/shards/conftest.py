import shutil

import pytest

import opt_prep
from tests.execution.support import make_pairs, write_lines


@pytest.fixture(scope="session")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    for seed, (name, count) in enumerate([("dev", 4), ("test", 6), ("train", 23)]):
        write_lines(folder / f"{name}.jsonl", make_pairs(count, seed))
    return folder


@pytest.fixture(scope="session")
def pristine(inputs, tmp_path_factory):
    out = tmp_path_factory.mktemp("pristine")
    opt_prep.select_files(inputs, out=out, shard_size=5)
    return out


@pytest.fixture
def folder(pristine, tmp_path):
    """A finished folder of 8 shards that the test may damage."""
    return shutil.copytree(pristine, tmp_path / "shards")


@pytest.fixture
def select_again(cli, inputs):
    return lambda out, *more: cli("select", inputs, "--out", out, "--shard-size", 5, *more)
