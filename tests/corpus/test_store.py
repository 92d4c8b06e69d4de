import os
import pickle

import pytest

import opt_prep
from opt_prep.base.errors import InputError
from opt_prep.base.read_options import ReadOptions
from opt_prep.corpus.in_memory import with_tables_named
from opt_prep.corpus.store import DocumentStore

TEXTS = {"docs/a.txt": "Tides rise.", "docs/deep/b.txt": "Cafés open."}


@pytest.fixture(params=["docs", "docs.csv", "index"])
def store(request, save):
    save("docs.csv", [{"id": name, "text": text} for name, text in TEXTS.items()])
    for name, text in (TEXTS | {"docs/.hidden": "x"}).items():
        save(name, text)
    if request.param == "index":
        opt_prep.mine("docs", index="index", candidates="pairs.csv")
    return DocumentStore([request.param], ReadOptions())


def test_a_store_is_iterated_and_looked_up(store):
    assert {name: store.get(name).decode() for name in store.ids()} == TEXTS
    assert list(store.ids()) == list(TEXTS)
    with pytest.raises(InputError, match=r"c\.txt"):
        store.get("c.txt")


def test_a_store_travels_to_a_process_in_another_folder(store):
    sent = pickle.dumps(store)
    os.chdir("docs")
    assert pickle.loads(sent).get("docs/deep/b.txt") == "Cafés open.".encode()


def test_an_index_gives_each_version_with_its_language(save):
    for text in ("Tides rise.", "Tides fall again."):
        opt_prep.mine(save("a.txt", text), index="index", candidates="pairs.csv", lang="en")
    versions = DocumentStore(["index"], ReadOptions()).versions("a.txt")
    assert [(each.text, each.lang) for each in versions] == [
        (b"Tides fall again.", "en"),
        (b"Tides rise.", "en"),
    ]


def test_a_file_has_one_origin_through_any_link(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("real", "other"):
        (tmp_path / folder).mkdir()
    (tmp_path / "real" / "a.txt").write_text("Owls hunt.")
    (tmp_path / "alias").symlink_to("real")
    (tmp_path / "other" / "b.txt").symlink_to("../alias/a.txt")
    for given in (
        "real",
        "alias",
        "alias/a.txt",
        "other",
        "other/../alias",
        "alias/*.txt",
        f"file://{tmp_path}/alias/a.txt",
    ):
        store = DocumentStore([given], ReadOptions())
        assert store.origin(store.members[0]) == str(tmp_path.resolve() / "real" / "a.txt")


def test_the_rows_of_a_table_in_memory_do_not_each_carry_the_table():
    texts = [f"Tide number {number} rises." for number in range(300)]
    table = with_tables_named({"id": list(map(str, range(300))), "text": texts})
    store = DocumentStore([table], ReadOptions())
    member = store.members[299]
    assert len(pickle.dumps(member)) < 500
    assert (store.load(member).text.decode(), store.origin(member)) == (texts[299], table)
