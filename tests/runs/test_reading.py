import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import opt_prep
from opt_prep.runs import shard_folder
from opt_prep.runs.shards import open_shards
from tests.runs.support import flip_a_byte, make_pairs, rows_in, shards_in, write_lines


def read(*args, **options):
    return [row for batch in opt_prep.read_shards(*args, **options) for row in batch.to_pylist()]


def test_splits_and_columns(pristine):
    rows = rows_in(pristine)
    assert read(pristine) == rows
    assert read(pristine, "test", columns=["label", "id"]) == [
        {"label": row["label"], "id": row["id"]} for row in rows if row["split"] == "test"
    ]


@settings(max_examples=15)
@given(st.integers(1, 7), st.integers(1, 6), st.integers(1, 40))
def test_ranks_and_workers_get_even_parts_that_make_the_whole(pristine, world_size, num_workers, batch_size):
    ids, per_rank = [], []
    for rank in range(world_size):
        for worker in range(num_workers):
            place = {"rank": rank, "world_size": world_size, "worker": worker, "num_workers": num_workers}
            batches = list(opt_prep.read_shards(pristine, columns=["id"], batch_size=batch_size, **place))
            assert all(len(batch) == batch_size for batch in batches[:-1])
            assert all(0 < len(batch) <= batch_size for batch in batches)
            ids += [each for batch in batches for each in batch["id"].to_pylist()]
        per_rank.append(len(ids) - sum(per_rank))
    assert ids == [f"{seed}-{n}" for seed, count in enumerate((4, 6, 23)) for n in range(count)]
    assert max(per_rank) - min(per_rank) <= 1


def test_a_unit_is_written_and_read_a_row_group_at_a_time(tmp_path, monkeypatch):
    # Pairs of lists and of texts are selected in separate batches.
    pairs = [pair | {"source": [pair["source"]]} if pair["label"] else pair for pair in make_pairs(11)]
    monkeypatch.setattr(shard_folder, "_ROW_GROUP_BYTES", 1)
    opt_prep.select_files(write_lines(tmp_path / "pairs.jsonl", pairs), out=tmp_path / "out")
    (shard,) = shards_in(tmp_path / "out")
    assert pq.read_metadata(shard).num_row_groups == 11
    parts = [read(tmp_path / "out", rank=rank, world_size=3, batch_size=2) for rank in range(3)]
    assert [row for part in parts for row in part] == rows_in(tmp_path / "out")


def test_an_unfinished_folder_is_refused_unless_asked_for(select_again, tmp_path):
    select_again(tmp_path, "--rank", 0, "--world-size", 2)
    for refusing in (opt_prep.read_shards, open_shards):
        with pytest.raises(opt_prep.InputError, match="is unfinished"):
            refusing(tmp_path)
    assert read(tmp_path, allow_unfinished=True) == rows_in(tmp_path) != []


def test_a_finished_folder_that_lost_a_shard_is_refused(folder):
    shards_in(folder)[3].unlink()
    for refusing in (opt_prep.read_shards, open_shards):
        with pytest.raises(opt_prep.InputError, match=r"part-00002-00000\.parquet is missing"):
            refusing(folder)


def test_a_flipped_bit_in_a_text_is_an_error_and_not_another_text(folder):
    shard = shards_in(folder)[0]
    column = pq.read_metadata(shard).row_group(0).column(5)
    flip_a_byte(shard, column.data_page_offset + column.total_compressed_size - 3)
    with pytest.raises(opt_prep.InputError, match=f"{shard.name} cannot be read"):
        read(folder)


@pytest.mark.parametrize(
    "options",
    [{"split": "dev"}, {"columns": ["txt"]}, {"batch_size": 0}, {"rank": 1}, {"worker": 2, "num_workers": 2}],
)
def test_bad_arguments_are_refused_at_the_call(pristine, options):
    with pytest.raises(opt_prep.UsageError):
        opt_prep.read_shards(pristine, **options)


def test_open_shards(pristine):
    shards = open_shards(pristine)
    assert shards.rows == {"train": 23, "validation": 4, "test": 6}
    assert shards.files["train"] == [f"{pristine}/train/part-00002-0000{n}.parquet" for n in range(5)]
    assert (shards.settings.k, shards.settings.preset) == (5, "default")
