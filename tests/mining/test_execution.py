"""However a mining run is carried out or stopped, it gives the same rows."""

import itertools
import json
import os
import random
import signal
import time
from types import SimpleNamespace

import pytest

import opt_prep
from tests.mining.support import NOTICE, pairs_in, rows_of
from tests.prose import Writer


@pytest.fixture(scope="module")
def pile(tmp_path_factory):
    """Enough documents for three segments, of which every 200th copies."""
    folder, writer = tmp_path_factory.mktemp("pile"), Writer(vocabulary=100_000)
    texts = writer.sentences(8500)
    for number in range(200, 8500, 200):
        texts[number // 2 + 1] += f" {writer.text(2)}"
        texts[number] = f"{NOTICE.format(number)} {texts[number // 2 + 1]}"
    path = folder / "docs.jsonl"
    path.write_text(
        "".join(json.dumps({"id": number, "text": text}) + "\n" for number, text in enumerate(texts))
    )
    assert opt_prep.mine(path, out=folder / "shards", min_docs=20, jobs=1).rows == 42
    return SimpleNamespace(
        args=["mine", path, "--min-docs", 20, "--shard-size", 20], rows=rows_of(folder / "shards")
    )


def test_fifty_random_kills(launch, pile, tmp_path):
    rng, kills = random.Random(0), 0
    started = time.perf_counter()
    launch({"args": [*pile.args, "--out", tmp_path / "undisturbed"]})
    duration = time.perf_counter() - started
    attempt = 0
    while kills < 50:
        attempt += 1
        out = tmp_path / str(attempt)
        args = [
            *pile.args,
            "--out",
            out,
            *(["--index", tmp_path / f"index-{attempt}"] if attempt % 2 else []),
        ]
        for tries in itertools.count():
            moment = rng.uniform(0, duration * (0.6 + 0.05 * tries))
            [(code, messages)] = launch({"args": args, "signal": signal.SIGKILL, "after": moment})
            assert code in (0, -signal.SIGKILL), messages
            if code == 0:
                break
            kills += 1
        assert rows_of(out) == pile.rows
        assert opt_prep.verify(out).sound
        assert len((out / "_common.txt").read_text().splitlines()) == 3


def test_a_resumed_run_keeps_the_segments_that_it_has(launch, pile, tmp_path):
    args = [*pile.args, "--out", tmp_path, "--jobs", 1]
    for step in itertools.count(4, 2):
        launch({"args": args, "signal": signal.SIGKILL, "at_step": step})
        if kept := {path: path.stat().st_ino for path in tmp_path.rglob("*.segment")}:
            break
    while not list(tmp_path.rglob("*.votes")):
        launch({"args": args, "signal": signal.SIGKILL, "at_step": 6})
    assert {path: path.stat().st_ino for path in kept} == kept


def test_ranks_at_once_or_one_after_another(launch, pile, tmp_path):
    def ranks(out):
        return [
            {"args": [*pile.args, "--out", tmp_path / out, "--rank", rank, "--world-size", 3]}
            for rank in (2, 0, 1)
        ]

    outcomes = launch(*ranks("together")) + [launch(each)[0] for each in ranks("in turn")]
    assert [code for code, _ in outcomes] == [0] * 6, outcomes
    assert "unfinished until" in outcomes[3][1]
    assert rows_of(tmp_path / "together") == rows_of(tmp_path / "in turn") == pile.rows
    assert not list(tmp_path.rglob("*.votes"))


def test_dask_workers_in_another_directory(cli, pile, essays):
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        cluster.get_client() as client,
    ):
        client.run(os.chdir, "/")
        assert cli(*pile.args, "--out", "table", "--scheduler", cluster.scheduler_address).exit_code == 0
        opt_prep.mine("essays", out="files", index="archive", scheduler=cluster.scheduler_address)
    assert rows_of("table") == pile.rows
    assert pairs_in("files") == essays.pairs


def test_an_index_and_shards_on_another_store(essays):
    pytest.importorskip("fsspec")
    opt_prep.mine("essays", index="memory://mining/index", out="memory://mining/shards")
    assert pairs_in("memory://mining/shards") == essays.pairs
