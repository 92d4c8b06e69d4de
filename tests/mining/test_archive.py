"""An index over many weeks: no copy is missed, and what is forgotten is gone."""

import json
import logging
import os
import re
import shutil
import subprocess
import sys
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import opt_prep
from opt_prep.corpus.index import KeptIndex
from opt_prep.files.folder import FolderStore
from opt_prep.mining import keeping
from tests.mining.support import pairs_in, write_documents
from tests.prose import Writer
from tests.runs.support import environment

TEXTS = [Writer(seed).text(8) for seed in range(12)]


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_table(name, texts):
    Path(name).parent.mkdir(exist_ok=True)
    rows = [json.dumps({"id": number, "text": text}) + "\n" for number, text in enumerate(texts)]
    Path(name).write_text("".join(rows))


def write_zip(name, texts):
    with zipfile.ZipFile(name, "w") as archive:
        for number, text in enumerate(texts):
            archive.writestr(f"{number}.txt", text)


def write_folder(name, texts):
    write_documents(name, dict(enumerate(texts)))


def add(inputs, index="archive"):
    opt_prep.mine(inputs, index=index, candidates="likely.csv")


def held(index="archive"):
    """The numbers of the `TEXTS` that any file of the index has."""
    content = b"".join(path.read_bytes() for path in Path(index).rglob("*") if path.is_file())
    return [number for number, text in enumerate(TEXTS) if text.encode() in content]


def choices_for(name, index="archive"):
    with pytest.raises(opt_prep.InputError, match="may mean") as refusal:
        opt_prep.forget(index, name)
    return re.findall(r"^  (\S+@\w{8})", str(refusal.value), re.MULTILINE)


def test_a_finished_run_fills_each_new_index_that_it_is_given():
    write_folder("week", TEXTS[:2])
    opt_prep.mine("week", out="found")
    for index in ("archive", "other"):
        opt_prep.mine("week", index=index, out="found")
        assert held(index) == [0, 1]
    shutil.rmtree("archive")
    opt_prep.mine("week", index="archive", out="found")
    assert held() == [0, 1]
    assert not list(Path("found").rglob("*.segment"))


@pytest.mark.parametrize(
    ("write", "name", "pattern"),
    [
        (write_table, "all.jsonl", "{}"),
        (write_zip, "all.zip", "all.zip/{}.txt"),
        (write_folder, "all", "all/{}.txt"),
    ],
)
def test_unrelated_texts_under_old_names_replace_nothing(write, name, pattern, caplog):
    caplog.set_level(logging.INFO, "opt_prep")
    write(name, TEXTS[:3])
    add(name)
    write(name, [f"{TEXTS[2]} Indeed.", f"{TEXTS[1]} {TEXTS[4][:200]}", TEXTS[5]])
    assert opt_prep.mine(name, index="archive", out="found").documents == 5
    pair = pattern.format(0), pattern.format(2) + " (earlier text)"
    assert pairs_in("found") == [pair]
    assert set(pair) < set(opt_prep.open_results("found").documents()["id"].to_pylist())
    assert opt_prep.export("found", rows="passages", out="passages.csv") == 1
    assert TEXTS[2][:50] in Path("passages.csv").read_text("utf-8")
    assert "replaced the earlier version of 1 document," in caplog.text
    assert "unrelated text under the name of 2 documents" in caplog.text


@pytest.mark.parametrize(("kept_sentences", "documents"), [(9, 2), (11, 1)])
def test_a_version_keeps_half_of_the_old_text(kept_sentences, documents):
    writer = Writer(vocabulary=100_000)
    sentences = [writer.sentence(12) for _ in range(20)]
    write_folder("week", [" ".join(sentences)])
    add("week")
    write_folder("week", [" ".join([*sentences[:kept_sentences], writer.text(30)])])
    assert opt_prep.mine("week", index="archive", out="found").documents == documents


def test_a_text_that_comes_back_is_no_copy_of_itself():
    for text in (TEXTS[0], TEXTS[1], f"{TEXTS[0]} Indeed.", TEXTS[2]):
        write_table("all.jsonl", [text])
        summary = opt_prep.mine("all.jsonl", index="archive", out="found", overwrite=True)
    assert (summary.documents, summary.rows, summary.groups) == (3, 0, [])
    second, _, _ = choices_for("0")
    assert opt_prep.forget("archive", second) == 1
    assert opt_prep.forget("archive", choices_for("0")[0]) == 2
    assert held() == [2]


@pytest.mark.parametrize("name", ["week/0.txt", "./week/0.txt", "week/../week/0.txt", "link/0.txt"])
def test_forget_finds_the_versions_in_a_course_that_moved_with_its_index(name, tmp_path):
    os.mkdir("course")
    write_folder("course/week", TEXTS[:2])
    add(tmp_path / "course/week", "course/archive")
    os.rename("course", "moved")
    os.chdir("moved")
    os.symlink("week", "link")
    write_folder("week", [TEXTS[2]])
    add("./week")
    assert opt_prep.forget("archive", name) == 2
    assert held() == [1]


@pytest.mark.parametrize("name", ["old/week/0.txt", "new/week/0.txt"])
def test_forget_finds_the_versions_in_a_folder_that_moved_alone(name):
    os.mkdir("old")
    write_folder("old/week", TEXTS[:2])
    add("old/week")
    os.rename("old", "new")
    write_folder("new/week", [f"{TEXTS[0]} {TEXTS[2]}"])
    add("new/week")
    assert opt_prep.forget("archive", name) == 2
    assert held() == [1]


@pytest.mark.parametrize(("folder", "text"), [("new/week", TEXTS[1]), ("new/renamed", TEXTS[0])])
def test_forget_asks_when_a_file_may_have_moved(folder, text):
    os.mkdir("new")
    write_folder("week", TEXTS[:1])
    add("week")
    os.rename("week", folder)
    write_folder(folder, [text])
    add(folder)
    assert opt_prep.forget("archive", choices_for(f"{folder}/0.txt")) == 2
    assert held() == []


def test_forget_asks_about_a_copy_of_the_folder():
    write_folder("week", TEXTS[:1])
    shutil.copytree("week", "backup/week")
    add(["week", "backup/week"])
    assert len(choices_for("week/0.txt")) == 2


def test_forget_follows_a_moved_table_and_takes_only_the_named_row():
    os.makedirs("old/week")
    rows = [json.dumps({"id": f"https://{site}.example/page", "text": TEXTS[0]}) + "\n" for site in "ab"]
    Path("old/week/all.jsonl").write_text("".join(rows))
    add("old/week/all.jsonl")
    os.rename("old", "new")
    add("new/week/all.jsonl")
    assert opt_prep.forget("archive", "https://a.example/page") == 2
    assert opt_prep.forget("archive", "https://b.example/page", table="new/week/all.jsonl") == 2


def test_forget_spares_a_namesake_that_is_still_there_or_is_unrelated():
    for folder, text in (("gone", TEXTS[1]), ("copier", TEXTS[0]), ("author", TEXTS[0])):
        write_documents(folder, {"essay": text})
        add(folder)
    shutil.rmtree("gone")
    assert opt_prep.forget("archive", "author/essay.txt") == 1
    assert held() == [0, 1]


def test_forget_asks_which_course_a_relative_path_means(tmp_path):
    for number, course in enumerate(["art", "law"]):
        os.mkdir(tmp_path / course)
        os.chdir(tmp_path / course)
        write_folder("week", [TEXTS[number]])
        add("week", "../archive")
    os.chdir(tmp_path)
    assert len(choices_for("week/0.txt")) == 2
    assert opt_prep.forget("archive", "law/week/0.txt") == 1
    assert held() == [0]


def test_forget_asks_which_table_an_id_means(cli):
    for name, texts in (("first.jsonl", TEXTS[:3]), ("second.jsonl", TEXTS[3:5])):
        write_table(name, texts)
        add(name)
    assert cli("forget", "archive", "2", "1").exit_code == 1
    assert held() == [0, 1, 2, 3, 4]
    assert opt_prep.forget("archive", ["2", choices_for("1")[0]]) == 2
    assert cli("forget", "archive", "0", "--table", "./second.jsonl").exit_code == 0
    assert held() == [0, 4]


def test_forgets_at_once_all_take_effect():
    write_table("all.jsonl", TEXTS)
    add("all.jsonl")
    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(lambda number: opt_prep.forget("archive", str(number)), range(8))) == 8
    assert held() == [8, 9, 10, 11]


def mine_two_at_once(index):
    """Each has a copy of the other's text."""

    def mine(name):
        try:
            return opt_prep.mine(name, index=index, out=f"{name}.out").rows
        except opt_prep.OptPrepError as error:
            return str(error)

    write_folder("first", [TEXTS[0]])
    write_folder("second", [f"{TEXTS[0]} {TEXTS[1]}"])
    with ThreadPoolExecutor(2) as pool:
        return dict(zip(pool.map(mine, ["first", "second"]), ["first", "second"], strict=True))


def test_of_two_mines_at_once_the_second_waits_and_finds_the_pair():
    assert mine_two_at_once("archive").keys() == {0, 1}


def test_on_another_store_the_second_is_refused_and_adds_nothing(monkeypatch, tmp_path):
    pytest.importorskip("fsspec")
    index = f"memory://{tmp_path.name}"
    both_planned = threading.Barrier(2, timeout=60)
    one_at_a_time = threading.Lock()
    commit = keeping.Addition.commit

    def late_commit(addition):
        both_planned.wait()
        with one_at_a_time:
            return commit(addition)

    with monkeypatch.context() as patch:
        patch.setattr(keeping.Addition, "commit", late_commit)
        outcomes = mine_two_at_once(index)
    del outcomes[0]
    [(message, refused)] = outcomes.items()
    assert "another command added" in message
    assert len(FolderStore(index).entries("segments")) == 1
    assert opt_prep.mine(refused, index=index, out=f"{refused}.out", overwrite=True).rows == 1
    with keeping.turn_on(KeptIndex(index)), pytest.raises(opt_prep.OptPrepError, match="is changing"):
        opt_prep.forget(index, "first/0.txt")
    assert opt_prep.forget(index, "first/0.txt") == 1


def test_a_killed_command_leaves_no_lock():
    write_folder("week", TEXTS[:1])
    add("week")
    script = "from opt_prep.mining.keeping import *\nwith turn_on(KeptIndex('archive')): input('locked\\n')"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], env=environment(), **pipes) as holder:
        assert holder.stdout.readline().strip() == b"locked"
        holder.kill()
    assert opt_prep.forget("archive", "week/0.txt") == 1


def test_a_folder_that_is_no_index_gets_no_lock():
    write_folder("week", TEXTS[:1])
    with pytest.raises(opt_prep.UsageError, match="is no index"):
        add("week", "week")
    assert os.listdir("week") == ["0.txt"]
