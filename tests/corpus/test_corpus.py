import os
import pickle
import tracemalloc

import pytest

import opt_prep
from opt_prep.base.read_options import ReadOptions
from opt_prep.corpus.corpus import Corpus, SpilledList
from opt_prep.corpus.document import Document
from opt_prep.corpus.in_memory import with_tables_named
from opt_prep.corpus.listing import open_corpus

TEXTS = {"docs/a.txt": "Tides rise.", "docs/deep/b.txt": "Cafés open."}


@pytest.fixture(params=["docs", "docs.csv", "index"])
def corpus(request, save):
    save("docs.csv", [{"id": name, "text": text} for name, text in TEXTS.items()])
    for name, text in (TEXTS | {"docs/.hidden": "x"}).items():
        save(name, text)
    if request.param == "index":
        opt_prep.mine("docs", index="index", candidates="pairs.csv")
    return open_corpus([request.param], ReadOptions())


def texts_of(corpus, name):
    return [document.text.decode() for document in corpus.versions(name)]


def test_a_corpus_is_iterated_and_looked_up(corpus):
    assert list(corpus.ids()) == list(TEXTS)
    assert [corpus.text(number).decode() for number in range(len(corpus))] == list(TEXTS.values())
    assert [texts_of(corpus, name) for name in TEXTS] == [[text] for text in TEXTS.values()]
    assert texts_of(corpus, "c.txt") == []


def test_a_corpus_travels_to_a_process_in_another_folder(corpus):
    sent = pickle.dumps(corpus)
    os.chdir("docs")
    assert texts_of(pickle.loads(sent), "docs/deep/b.txt") == ["Cafés open."]


def test_a_file_that_cannot_be_read_comes_with_its_fault(save):
    corpus = open_corpus([save("a.txt", "Tides rise.")], ReadOptions())
    os.remove("a.txt")
    assert "does not exist" in corpus.read(0).fault
    assert corpus.text(0) == b""


def test_ids_are_found_whether_they_were_added_before_or_after_the_first_question():
    corpus = Corpus()
    corpus.add(Document("a", text=b"Tides rise."))
    corpus.add(Document("a", fault="is cut short"))
    assert corpus.numbers_of("a") == [0]
    corpus.add(Document("a", text=b"Tides fall."))
    assert corpus.numbers_of("a") == [2, 0]


def test_the_documents_of_an_index_keep_their_texts_around_a_removed_one(save):
    texts = {"a": "Tides rise.", "b": "Owls hunt.", "c": "Bees dance."}
    table = save("docs.csv", [{"id": name, "text": text} for name, text in texts.items()])
    opt_prep.mine(table, index="index", candidates="pairs.csv")
    opt_prep.forget("index", "b")
    corpus = open_corpus(["index"], ReadOptions())
    assert [texts_of(corpus, name) for name in texts] == [["Tides rise."], [], ["Bees dance."]]


def test_memory_holds_neither_ids_nor_texts(monkeypatch):
    monkeypatch.setattr("opt_prep.corpus.corpus._MEMORY_BYTES", 0)
    corpus = Corpus()
    tracemalloc.start()
    for number in range(5000):
        corpus.add(Document(f"{number:0200}", text=b"%01000d" % number))
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 100 * len(corpus)
    assert int(corpus.text(4321)) == int(corpus[4321].id) == 4321


@pytest.mark.parametrize("room", [0, 300, 10**6])
def test_a_spilled_list_is_a_list_wherever_its_items_lie(room, monkeypatch):
    monkeypatch.setattr("opt_prep.corpus.corpus._MEMORY_BYTES", room)
    items = ["x" * (number * 37 % 200) for number in range(50)]
    spilled = SpilledList()
    for item in items:
        spilled.append(item)
    assert [spilled[number] for number in range(len(spilled))] == items


def test_an_index_gives_each_version_with_its_language(save):
    for text in ("Tides rise.", "Tides fall again."):
        opt_prep.mine(save("a.txt", text), index="index", candidates="pairs.csv", lang="en")
    versions = open_corpus(["index"], ReadOptions()).versions("a.txt")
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
        assert open_corpus([given], ReadOptions())[0].origin == str(tmp_path.resolve() / "real" / "a.txt")


def test_the_rows_of_a_table_in_memory_do_not_each_carry_the_table():
    texts = [f"Tide number {number} rises." for number in range(300)]
    table = with_tables_named({"id": list(map(str, range(300))), "text": texts})
    document = open_corpus([table], ReadOptions()).read(299)
    assert len(pickle.dumps(document)) < 500
    assert (document.text.decode(), document.origin) == (texts[299], table)
