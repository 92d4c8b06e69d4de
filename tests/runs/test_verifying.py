import hashlib
import json
import shutil

import pytest

from tests.runs.support import (
    contents,
    flip_a_byte,
    identities,
    make_pairs,
    rows_in,
    shards_in,
    write_lines,
)

_SHARD = "train/part-00002-00001.parquet"


def record_of(folder):
    (path,) = (folder / ".opt-prep" / "units").glob("00002-00001.*")
    return path


def test_a_sound_folder(cli, folder):
    before = contents(folder)
    result = cli("verify", folder)
    assert result.exit_code == 0
    for part in (
        "finished, 8 of 8 units from 3 inputs",
        "--k 5 --eps 0.25 --preset default",
        "--shard-size 5",
        "train: 23 rows in 5 shards",
        "validation: 4 rows in 1 shard\n",
        "in all: 33 rows",
        "All checksums match",
    ):
        assert part in result.stdout
    assert contents(folder) == before


def test_a_record_holds_its_shards_counts_and_checksum(folder):
    record = json.loads(record_of(folder).read_text())
    assert record["sha256"] == hashlib.sha256((folder / _SHARD).read_bytes()).hexdigest()
    assert (record["size"], record["counts"]["rows"]) == ((folder / _SHARD).stat().st_size, 5)


@pytest.mark.parametrize(
    ("damage", "named"),
    [
        (lambda folder: (folder / _SHARD).unlink(), "is missing"),
        (lambda folder: (folder / _SHARD).write_bytes(b""), "is damaged: it has 0 bytes"),
        (lambda folder: flip_a_byte(folder / _SHARD), "is damaged: its checksum differs"),
        (lambda folder: shutil.copy(shards_in(folder)[0], folder / _SHARD), "is damaged"),
        (lambda folder: record_of(folder).unlink(), "is damaged: its commit record"),
        (lambda folder: flip_a_byte(record_of(folder), 23), "is damaged: its commit record"),
        (lambda folder: [record_of(folder).unlink(), (folder / _SHARD).unlink()], "is missing"),
    ],
)
def test_damage_is_named_and_select_repairs_only_that(cli, folder, pristine, select_again, damage, named):
    damage(folder)
    result = cli("verify", folder)
    assert result.exit_code == 1
    assert f"{_SHARD} {named}" in result.stdout
    assert result.stdout.count(".parquet") == 1
    others = {path: each for path, each in identities(folder).items() if path != folder / _SHARD}
    assert f"{_SHARD} {named}" in select_again(folder).stderr
    assert others.items() < identities(folder).items()
    assert rows_in(folder) == rows_in(pristine)
    assert cli("verify", folder).exit_code == 0


def test_every_bad_shard_is_named(cli, folder):
    shards = shards_in(folder)
    shutil.rmtree(folder / "train")
    flip_a_byte(shards[0])
    result = cli("verify", folder)
    assert [shard.name in result.stdout for shard in shards] == [True, False, False, *[True] * 5]
    assert "6 missing or damaged shards" in result.stderr


def test_a_rank_that_cannot_repair_a_folder_takes_its_success_away(folder, select_again):
    shards_in(folder)[-1].unlink()
    select_again(folder, "--rank", 0, "--world-size", 8)
    assert not (folder / "_SUCCESS").exists()


def test_progress_of_an_unfinished_folder(cli, select_again, tmp_path):
    select_again(tmp_path, "--rank", 1, "--world-size", 2)
    result = cli("verify", tmp_path)
    assert result.exit_code == 1
    assert f"unfinished, {len(shards_in(tmp_path))} of at least 5 units" in result.stdout
    assert "is missing: not written yet" in result.stdout
    assert "dev.jsonl has not been read to its end" in result.stdout


def test_a_commit_under_way_is_no_damage(cli, folder):
    (folder / "_SUCCESS").unlink()
    (folder / _SHARD).unlink()
    result = cli("verify", folder)
    assert "unfinished, 7 of 8 units" in result.stdout
    assert f"{_SHARD} is missing: not written yet" in result.stdout
    assert "is unfinished" in result.stderr


@pytest.mark.parametrize("name", ["_SUCCESS", ".opt-prep/lengths/00002-00023"])
def test_a_lost_mark_is_written_again_without_any_shard(cli, folder, select_again, name):
    (folder / name).unlink()
    assert "unfinished" in cli("verify", folder).stderr
    before = identities(folder)
    select_again(folder)
    assert identities(folder) == before
    assert cli("verify", folder).exit_code == 0


@pytest.mark.parametrize("name", ["train/copy.parquet", "train/part-00002-00077.parquet"])
def test_a_stray_shard_is_named_and_left_alone(cli, folder, select_again, name):
    shutil.copy(folder / _SHARD, folder / name)
    result = cli("verify", folder)
    assert result.exit_code == 1
    assert f"{name} is not from this run" in result.stdout
    assert f"{name} is not from this run" in select_again(folder).stderr
    assert (folder / name).exists()


def test_what_is_no_shard_folder(cli, folder, inputs, tmp_path):
    shutil.rmtree(folder / ".opt-prep")
    for path, named in (
        (tmp_path / "absent", "does not exist"),
        (inputs, "is not a folder of shards"),
        (inputs / "dev.jsonl", "is a file"),
        (folder, "was copied without its hidden .opt-prep"),
    ):
        result = cli("verify", path)
        assert result.exit_code == 1
        assert named in result.stderr


def test_progress_is_estimated_before_a_file_is_read_to_its_end(cli, tmp_path):
    pairs = make_pairs(1) * 100
    pairs[30] = "{"
    cli(
        "select",
        write_lines(tmp_path / "pairs.jsonl", pairs),
        "--out",
        tmp_path / "out",
        "--shard-size",
        5,
        "--jobs",
        1,
    )
    result = cli("verify", tmp_path / "out")
    assert "6 of at least 6 units" in result.stdout
    assert "progress: about 30% of the input" in result.stdout
