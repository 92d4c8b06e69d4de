import json
import shutil
from dataclasses import replace

import pyarrow.parquet as pq
import pytest

import opt_prep
from opt_prep.base.read_options import ReadOptions
from opt_prep.base.settings import Settings
from opt_prep.corpus.discovery import open_inputs
from opt_prep.files.folder import FolderStore
from opt_prep.runs.job import Job
from opt_prep.runs.options import RunOptions
from opt_prep.runs.selecting import write_shards
from tests.runs.support import contents, identities, make_pairs, rows_in, shards_in, write_lines


@pytest.fixture
def pairs(tmp_path):
    return write_lines(tmp_path / "pairs.jsonl", make_pairs(12))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def half_done(cli, pairs, out):
    """The command of a run that has done two of its four units."""
    args = ["select", pairs, "--out", out, "--shard-size", 3]
    cli(*args, "--rank", 0, "--world-size", 2)
    assert len(shards_in(out)) == 2
    return args


@pytest.mark.parametrize(("jobs", "shard_size"), [(1, 1), (2, 7), (5, 3), (3, 43), (2, 10**6)])
def test_rows_are_the_same_for_any_jobs_and_shard_size(corpus, out, jobs, shard_size):
    summary = opt_prep.select_files(corpus.path, out=out, jobs=jobs, shard_size=shard_size)
    assert rows_in(out) == corpus.rows
    assert (summary.rows, summary.resumed_rows, summary.finished) == (60, 0, True)
    assert len(shards_in(out)) == sum(-(-count // shard_size) for count in (7, 10, 43))


def test_real_corpus_gives_the_same_rows_for_any_jobs_and_shard_size(corpora, tmp_path):
    tables = []
    for jobs, shard_size in ((1, 10_000), (3, 777)):
        out = tmp_path / str(jobs)
        opt_prep.select_files(dataset="pan13", data_dir=corpora, out=out, jobs=jobs, shard_size=shard_size)
        tables.append(pq.read_table(shards_in(out)))
    assert len(tables[0]) == 5185
    assert tables[0].equals(tables[1])


def test_resume_keeps_finished_shards_under_another_number_of_workers(cli, half_done, out):
    before = identities(out)
    result = cli(*half_done, "--jobs", 3)
    assert "Wrote 6 pairs" in result.stderr
    assert "6 of 12 pairs were there already" in result.stderr
    assert before.items() <= identities(out).items()
    assert [row["id"] for row in rows_in(out)] == [f"0-{n}" for n in range(12)]
    finished = contents(out), identities(out)
    assert cli(*half_done).exit_code == 0
    assert (contents(out), identities(out)) == finished


def test_resume_does_not_even_skim_what_lies_before_its_last_finished_unit(pairs, out, monkeypatch):
    job, how = Job(open_inputs([pairs], ReadOptions()), Settings(), 2), RunOptions()
    write_shards(job, out, how)
    shards_in(out)[4].unlink()
    kind, skimmed = type(job.inputs[0]), []
    chunks = kind.chunks
    monkeypatch.setattr(
        kind, "chunks", lambda *args: (skimmed.append(each.position.record) or each for each in chunks(*args))
    )
    assert write_shards(job, out, how).resumed_rows == 10
    assert min(skimmed) == 6
    skimmed.clear()
    write_shards(job, out, how)
    assert skimmed == []


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (["--k", 3], "--k was 5 and is now 3"),
        (["--preset", "paper"], "--preset was default and is now paper"),
        (["--shard-size", 4], "--shard-size was 3 and is now 4"),
        (["--columns", "id,label"], "--columns was not set and is now id,label"),
        (["--split", "test"], "the split of pairs.jsonl was train and is now test"),
        (["--label-type", "float"], "--label-type was int and is now float"),
    ],
)
def test_other_settings_are_refused_by_name(cli, half_done, out, options, named):
    before = contents(out)
    result = cli(*half_done, *options)
    assert result.exit_code == 1
    assert named in result.stderr
    assert "--overwrite" in result.stderr
    assert contents(out) == before


def test_other_inputs_are_refused_by_name(cli, half_done, pairs, out):
    before, more = contents(out), shutil.copy(pairs, pairs.with_name("more.jsonl"))
    assert "the input more.jsonl is new" in cli(*half_done, more).stderr
    assert "the input pairs.jsonl is no longer given" in cli("select", more, *half_done[2:]).stderr
    pairs.write_text(pairs.read_text().replace('"label": 1', '"label": 0', 1))
    assert "the input pairs.jsonl has changed" in cli(*half_done).stderr
    assert contents(out) == before


@pytest.mark.parametrize(
    ("key", "value", "named"),
    [
        ("algorithm", 0, "the algorithm revision was 0"),
        ("word_tables", "other", "the word tables changed"),
        ("format_version", 2, "upgrade opt-prep"),
        ("inputs", 7, "run.json is damaged"),
    ],
)
def test_another_revision_is_refused_until_overwritten(cli, half_done, out, key, value, named):
    path = out / ".opt-prep" / "run.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), key: value}))
    assert named in cli(*half_done).stderr
    assert cli(*half_done, "--overwrite").exit_code == 0
    assert len(rows_in(out)) == 12


def test_a_folder_from_before_an_option_existed_resumes(cli, half_done, out):
    path = out / ".opt-prep" / "run.json"
    run = json.loads(path.read_text())
    del run["settings"]["invert"], run["reading"]["keep"]
    path.write_text(json.dumps(run))
    assert cli(*half_done).exit_code == 0


@pytest.mark.parametrize("repairing", [False, True])
def test_an_input_that_changes_during_the_run_is_never_finished(pairs, out, repairing):
    def append(records, fraction):
        with pairs.open("a") as stream:
            stream.write("\n")

    job = Job(open_inputs([pairs], ReadOptions()), Settings(), 2)
    if repairing:
        write_shards(job, out, RunOptions())
        for shard in shards_in(out)[:4]:
            shard.unlink()
    with pytest.raises(opt_prep.InputError, match="changed during the run"):
        write_shards(job, out, RunOptions(jobs=1), append)
    assert not (out / "_SUCCESS").exists()


def test_a_run_stops_when_another_overwrites_its_folder(pairs, out):
    job = Job(open_inputs([pairs], ReadOptions()), Settings(), 2)

    def overwrite(records, fraction):
        if len(shards_in(out)) == 2:
            other = Job(job.inputs, replace(Settings(), k=1))
            write_shards(other, out, RunOptions(overwrite=True))

    with pytest.raises(opt_prep.OptPrepError, match="--k was 1 and is now 5"):
        write_shards(job, out, RunOptions(jobs=1), overwrite)
    assert [len(row["source_indices"]) for row in rows_in(out)] == [1] * 12


@pytest.mark.parametrize("extra", [[], ["--overwrite"]])
@pytest.mark.parametrize("name", ["thesis.tex", "train/part-00000-00000.parquet", "_SUCCESS", ".git/HEAD"])
def test_a_foreign_folder_is_refused_and_never_wiped(cli, pairs, out, name, extra):
    write_lines(out / name, ["mine"])
    result = cli("select", pairs, "--out", out, *extra)
    assert result.exit_code == 1
    assert "opt-prep did not write" in result.stderr
    assert contents(out) == {out / name: b"mine\n"}


def test_a_file_is_refused_as_out(cli, pairs):
    before = pairs.read_bytes()
    assert "is a file" in cli("select", pairs, "--out", pairs, "--overwrite").stderr
    assert pairs.read_bytes() == before


def test_overwrite_replaces_only_what_opt_prep_wrote(cli, half_done, pairs, out):
    own = [write_lines(out / name, ["mine"]) for name in ("notes.txt", "train/mine.txt", "plots/a.parquet")]
    assert cli("select", pairs, "--out", out, "--overwrite", "--split", "test", "--k", 1).exit_code == 0
    assert all(path.read_text() == "mine\n" for path in own)
    own[2].unlink()
    assert shards_in(out) == [out / "test" / "part-00000-00000.parquet"]
    assert cli("verify", out).exit_code == 0


def test_overwrite_erases_nothing_for_a_command_that_cannot_start(cli, half_done, out):
    before = contents(out)
    assert cli("select", "absent.jsonl", "--out", out, "--overwrite").exit_code == 1
    assert cli(*half_done, "--overwrite", "--columns", "typo").exit_code == 2
    assert contents(out) == before


def test_shards_without_their_state_are_not_mixed_with_new_ones(cli, half_done, out):
    (out / ".opt-prep" / "run.json").unlink()
    assert "run.json is missing" in cli(*half_done, "--k", 1).stderr
    assert cli(*half_done, "--k", 1, "--overwrite").exit_code == 0


def test_an_empty_input_among_others_has_no_shard(cli, pairs, out):
    empty = write_lines(pairs.with_name("empty.jsonl"), [])
    assert cli("select", empty, pairs, "--out", out).exit_code == 0
    assert [path.name for path in shards_in(out)] == ["part-00001-00000.parquet"]
    assert cli("verify", out).exit_code == 0


def test_select_files_checks_its_options(pairs, out):
    for options in (
        {"shard_size": 0},
        {"jobs": 0},
        {"rank": 1},
        {"shard_size": 1.5},
        {"out": "-"},
        {"out": ""},
    ):
        with pytest.raises(opt_prep.UsageError):
            opt_prep.select_files(pairs, **{"out": out, **options})
    assert not out.exists()


def test_a_commit_does_not_read_the_whole_list_of_inputs(tmp_path, monkeypatch):
    for number in range(30):
        write_lines(tmp_path / "pairs" / f"{number}.jsonl", make_pairs(1, number))
    names, read = [], FolderStore.read
    monkeypatch.setattr(FolderStore, "read", lambda store, name: names.append(name) or read(store, name))
    assert opt_prep.select_files(tmp_path / "pairs", out=tmp_path / "out").rows == 30
    assert 0 < names.count(".opt-prep/run.json") < 10
