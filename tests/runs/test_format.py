"""The layout and the schema, as other programs and later versions meet them."""

import json
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import opt_prep
from opt_prep.base.schema import ALGORITHM_REVISION, row_schema
from opt_prep.runs.shards import open_shards
from tests.runs.support import make_pairs, run_python, shards_in, write_lines

# Made once, and never again: opt-prep select --dataset demo --shard-size 4 --out tests/runs/version-1
_VERSION_1 = Path(__file__).with_name("version-1")
_IDS = {"train": ["bare-1", "bare-2", "0-0", "0-1"], "validation": ["1-0", "1-1"], "test": ["2-0"]}
_ALL_IDS = sorted(each for ids in _IDS.values() for each in ids)


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    """Its first shard has no label and only empty lists, one unit has no row, and a draft is left over."""
    home = tmp_path_factory.mktemp("awkward")
    bare = [{"id": name, "source": "", "target": ""} for name in _IDS["train"][:2]]
    listed = [pair | {"source": [pair["source"]], "source_gold": [0]} for pair in make_pairs(2)]
    write_lines(home / "in" / "train.jsonl", [*bare, "{", "{", *listed])
    write_lines(home / "in" / "dev.jsonl", make_pairs(2, seed=1))
    write_lines(home / "in" / "test.jsonl", make_pairs(1, seed=2))
    opt_prep.select_files(home / "in", out=home / "out", shard_size=2, on_error="skip")
    (home / "out" / ".opt-prep" / "drafts" / "0123456789abcdef").write_bytes(b"PAR1")
    return home / "out"


def test_the_layout(awkward):
    names = [path.relative_to(awkward).as_posix() for path in awkward.rglob("*") if path.is_file()]
    assert sorted(name for name in names if not name.startswith(".opt-prep/")) == [
        "_SUCCESS",
        "test/part-00001-00000.parquet",
        "train/part-00002-00000.parquet",
        "train/part-00002-00002.parquet",
        "validation/part-00000-00000.parquet",
    ]
    assert not list((awkward / ".opt-prep").rglob("*.parquet"))


def test_every_shard_has_one_schema_and_the_same_metadata(awkward):
    first, *others = map(pq.read_schema, shards_in(awkward))
    assert first.equals(row_schema())
    assert all(first.equals(other, check_metadata=True) for other in others)
    metadata = json.loads(first.metadata[b"opt_prep"])
    assert (metadata["format_version"], metadata["algorithm"]) == (1, ALGORITHM_REVISION)
    assert metadata["word_tables"]
    assert metadata["settings"]["k"] == 5
    assert metadata["settings"]["reg"] > 0


def test_pyarrow_and_pandas_open_it(awkward):
    assert sorted(ds.dataset(awkward).to_table()["id"].to_pylist()) == _ALL_IDS
    assert sorted(pd.read_parquet(awkward)["id"]) == _ALL_IDS
    assert list(pd.read_parquet(awkward / "train")["id"]) == _IDS["train"]


@pytest.mark.parametrize("pattern", ["*/*.parquet", "**/*.parquet"])
def test_duckdb_opens_it(awkward, pattern):
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    query = "select id, len(alignments) from read_parquet(?) order by id"
    assert [row[0] for row in connection.execute(query, [f"{awkward}/{pattern}"]).fetchall()] == _ALL_IDS


def test_datasets_opens_it_with_its_splits(awkward, tmp_path):
    code = """
        import datasets, json, sys
        splits = datasets.load_dataset(sys.argv[1])
        print(json.dumps({name: list(rows["id"]) for name, rows in splits.items()}))
    """
    offline = {"HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1", "HF_HOME": str(tmp_path), "USE_TORCH": "0"}
    assert json.loads(run_python(code, awkward, **offline)) == _IDS


def test_the_committed_version_1_folder_opens_whole(cli):
    """Its rows are not compared with today's selection, which a later algorithm revision may change."""
    assert cli("verify", _VERSION_1).exit_code == 0
    shards = open_shards(_VERSION_1)
    assert (shards.algorithm, shards.settings.k, shards.settings.preset) == (1, 5, "default")
    table = pa.Table.from_batches(opt_prep.read_shards(_VERSION_1))
    assert len(set(table["id"].to_pylist())) == sum(shards.rows.values()) == 9
    assert table.equals(pq.read_table(shards_in(_VERSION_1)))
    assert len(table.schema) == 25
    assert all(field.type == row_schema().field(field.name).type for field in table.schema)
    for row in table.to_pylist():
        assert row["source_text"] == " ".join(row["source_sentences"]) != ""


def test_documents_that_recur_far_apart_take_little_more_room(tmp_path):
    pairs, sizes = make_pairs(1000), []
    for copies in (1, 4):
        opt_prep.select_files(write_lines(tmp_path / "a.jsonl", pairs * copies), out=tmp_path / str(copies))
        group = pq.read_metadata(shards_in(tmp_path / str(copies))[0]).row_group(0).to_dict()
        texts = (each for each in group["columns"] if each["physical_type"] == "BYTE_ARRAY")
        sizes.append(sum(each["total_compressed_size"] for each in texts))
    assert sizes[1] < 1.5 * sizes[0]
