import multiprocessing
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pyarrow as pa
import pytest

import opt_prep
from opt_prep.commands import library as library_module
from opt_prep.text.scanner import Scanner
from tests.prose import Writer

FOOTER = "This page was printed from the archive of the society and may not be sold to anyone outside it."
GERMAN = (
    "Der Mond zieht das Wasser der Meere an, und so entstehen die Gezeiten. "
    "Die Fischer fahren mit der Flut hinaus, weil der Hafen sonst zu flach für ihre Boote ist."
)
QUERIES = [
    "The moon drives the tides, and the fishermen leave with them.",
    "Warum fahren die Fischer mit der Flut hinaus und nicht erst am Abend?",
    "Gezeiten",
    "",
    ["Owls hunt at night.", "The moon is bright."],
]


@pytest.fixture(scope="module")
def documents():
    writer = Writer()
    texts = {f"page-{number}": f"{writer.text(25)} {FOOTER}" for number in range(12)}
    return texts | {
        "german": GERMAN,
        "marked": "<p>The <b>moon</b> drives ti\u200bdes.</p> Zoë saw the m\u043eon and the fisher-\nmen.",
        "short": "Gezeiten, Flut",
        "empty": "",
        "list": ["The moon drives the tides of all the seas.", "", "Owls <i>hunt</i> in the night."],
        "other list": ["Bees dance in the hive when the moon is down."],
        "twin": texts["page-3"],
    }


@pytest.fixture(scope="module")
def library(documents):
    return opt_prep.prepare(documents)


def rows_of_select_table(query, documents, ids, **settings):
    rows = []
    for place, name in enumerate(ids, 1):
        pair = {"source": [query], "target": [documents[name]], "target_id": [name]}
        rows.append(opt_prep.select_table(pair, **settings).to_pylist()[0] | {"id": f"table:{place}"})
    return rows


@pytest.mark.parametrize(
    "settings",
    [{}, {"passages": True, "ignore_text": FOOTER}, {"preset": "authors", "k": 2}, {"lang": "de"}],
    ids=str,
)
def test_select_gives_the_rows_of_select_table(documents, settings):
    library = opt_prep.prepare(documents, **settings)
    some = ["marked", "other list", "page-7", "german", "page-2", "marked"]
    for query in [*QUERIES, documents["page-2"][200:900] + documents["marked"]]:
        assert library.select(query).to_pylist() == rows_of_select_table(
            query, documents, documents, **settings
        )
        assert library.select(query, some).to_pylist() == rows_of_select_table(
            query, documents, some, **settings
        )


def test_the_table_is_equal_in_ids_types_and_metadata_however_it_is_batched(documents, monkeypatch):
    texts = {name: text for name, text in documents.items() if isinstance(text, str)}
    pairs = {"source": QUERIES[0], "target": list(texts.values()), "target_id": list(texts)}
    monkeypatch.setattr(library_module, "_SHELF_BYTES", 9000)
    monkeypatch.setattr(library_module, "_QUERY_BYTES", 100)
    assert (
        opt_prep.prepare(texts).select(QUERIES[0]).equals(opt_prep.select_table(pairs), check_metadata=True)
    )


def test_a_query_scans_no_document_again(library, monkeypatch):
    library.select(QUERIES[0])
    scanned_sides = set()
    scan = Scanner.scan

    def noting_scan(self, texts, side, *others):
        scanned_sides.add(side)
        return scan(self, texts, side, *others)

    monkeypatch.setattr(Scanner, "scan", noting_scan)
    library.select("Which of the owls hunt when the moon is up?")
    library.compress("Which of the owls hunt when the moon is up?", ["page-1", "marked"])
    assert scanned_sides == {"source"}


@pytest.mark.parametrize("options", [{}, {"min_words": 30}, {"top": 1}, {"keep_common": True}], ids=str)
def test_mine_agrees_with_mine_against(documents, tmp_path, options):
    writer = Writer(1)
    texts = {name: text for name, text in documents.items() if isinstance(text, str)}
    library = opt_prep.prepare(texts, **options)
    essay = " ".join([writer.text(5), texts["page-3"][:700], writer.text(5), texts["page-8"][:160], FOOTER])
    for number, text in enumerate([essay, texts["page-5"], texts["short"], f"{writer.text(3)} {GERMAN}"]):
        out = tmp_path / str(number)
        new = {"id": ["new"], "text": [text]}
        opt_prep.mine(new, against={"id": list(texts), "text": list(texts.values())}, out=out, **options)
        expected = [row for batch in opt_prep.read_shards(out) for row in batch.to_pylist()]
        assert expected or options
        assert library.mine(text, id="new").to_pylist() == expected


def test_a_template_alone_is_no_match(library):
    rows = library.mine(f"{Writer(2).text(10)} {FOOTER}")
    assert rows.num_rows == 0
    assert "passages" in rows.column_names


@pytest.mark.parametrize("tier", ["fast", "full"])
def test_with_meaning_select_and_compress_are_equal_to_the_functions(documents, tier):
    library = opt_prep.prepare(documents, meaning=tier)
    ids = ["marked", "german", "list"]
    for query in QUERIES[:2]:
        expected = rows_of_select_table(query, documents, ids, meaning=tier)
        assert library.select(query, ids).to_pylist() == expected
        compressed = [opt_prep.compress(query, documents[name], k=1, meaning=tier) for name in ids]
        assert library.compress(query, ids, k=1) == compressed


def test_compress_gives_what_the_function_does(library, documents):
    ids = ["list", "page-4", "german", "empty", "marked", "page-4"]
    expected = [opt_prep.compress(QUERIES[0], documents[name], k=2) for name in ids]
    assert library.compress(QUERIES[0], ids, k=2) == expected
    assert opt_prep.prepare(documents, k=2).compress(QUERIES[0], ids) == expected


def test_compress_fits_a_window(documents):
    tokenizers = pytest.importorskip("tokenizers")
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0}, "?"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    window = {"max_tokens": 60, "tokenizer": tokenizer}
    expected = [opt_prep.compress(QUERIES[0], documents["page-1"], **window)]
    assert opt_prep.prepare(documents).compress(QUERIES[0], ["page-1"], **window) == expected
    assert opt_prep.prepare(documents, **window).compress(QUERIES[0], "page-1") == expected


def test_tables_files_and_an_index_give_one_library(documents, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    texts = {f"{number}.txt": documents[f"page-{number}"] for number in range(3)}
    for name, text in texts.items():
        (tmp_path / name).write_text(text + " An earlier ending.")
    opt_prep.mine(list(texts), index="index", out="first")
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    opt_prep.mine(list(texts), index="index", out="second")
    columns = {"id": list(texts), "text": list(texts.values())}
    query = texts["1.txt"][:400]
    expected = opt_prep.prepare(texts)
    for given in (
        columns,
        pa.table(columns),
        pd.DataFrame(columns),
        list(texts),
        "*.txt",
        tmp_path / "index",
    ):
        library = opt_prep.prepare(given)
        assert library.select(query) == expected.select(query)
        assert library.mine(query) == expected.mine(query)
    assert expected.mine(query)["target_id"].to_pylist() == ["1.txt"]


def test_a_text_is_never_taken_for_a_path(tmp_path):
    path = tmp_path / "secret.txt"
    path.write_text("Nobody may read this.")
    library = opt_prep.prepare({"id": str(path), "text": "Owls hunt.", 3: "*"})
    assert library.ids == ["id", "text", "3"]
    assert library.select(str(path))["target_text"].to_pylist() == [str(path), "Owls hunt.", "*"]
    assert library.select("Owls", [3])["target_id"].to_pylist() == ["3"]
    assert library.mine(str(path))["source_text"].to_pylist() == [str(path)]
    for texts in ("Owls hunt at night.", ["Two\nlines"], [["A sentence"]], None):
        with pytest.raises(opt_prep.UsageError, match="mapping of id to text"):
            opt_prep.prepare(texts)


def test_nothing_gives_empty_tables(library):
    empty = opt_prep.prepare({})
    assert len(empty) == 0
    assert empty.select("Owls hunt.") == library.select("Owls hunt.", [])
    assert empty.mine("Owls hunt.") == library.mine("")
    assert empty.compress("Owls hunt.") == []


def test_bad_input_is_named(library):
    with pytest.raises(opt_prep.InputError, match="no document with the id 'page-99'"):
        library.select("Owls", ["page-99"])
    with pytest.raises(opt_prep.InputError, match="'a' must be a text"):
        opt_prep.prepare({"a": None})
    with pytest.raises(opt_prep.InputError, match="2 documents"):
        opt_prep.prepare([{"id": ["a"], "text": [text]} for text in ("Owls.", "Bees.")]).select("Owls", ["a"])
    with pytest.raises(TypeError, match="fork"):
        pickle.dumps(library)
    texts = {"a": "Owls hunt.", "long": "Bees dance. " * 9, "b": "Tides turn."}
    with pytest.raises(opt_prep.InputError, match=r"'long'.*9 sentences.*max_sentences"):
        opt_prep.prepare(texts, max_sentences=5)
    skipping = opt_prep.prepare(texts, max_sentences=5, on_error="skip")
    assert skipping.select("Owls")["target_id"].to_pylist() == ["a", "b"]
    assert skipping.mine(texts["long"][:36]).num_rows == 0


def test_nbytes_is_near_the_memory_that_a_library_keeps():
    writer = Writer(3)
    texts = {number: writer.text(300) for number in range(40)}
    opt_prep.prepare({number: texts[number][::-1] for number in texts})
    tracemalloc.start()
    in_arrow = pa.total_allocated_bytes()
    library = opt_prep.prepare(texts)
    kept = tracemalloc.get_traced_memory()[0] + pa.total_allocated_bytes() - in_arrow
    tracemalloc.stop()
    assert 0.6 * kept < library.nbytes < 1.2 * kept
    assert repr(library) == f"<Library of 40 documents, {library.nbytes / 1e6:.1f} MB>"


def answers(library, query):
    return library.select(query), library.mine(query), library.compress(query)


def test_threads_share_a_library(documents, library):
    queries = [*QUERIES[:4], documents["page-1"]] * 4
    fresh = opt_prep.prepare(documents)
    with ThreadPoolExecutor(4) as pool:
        in_threads = list(pool.map(lambda query: answers(fresh, query), queries))
    assert in_threads == [answers(library, query) for query in queries]


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="there is no fork")
def test_a_worker_may_be_forked_while_another_thread_is_inside(documents, library):
    query = documents["page-1"]
    expected = answers(library, query)

    def work():
        assert answers(library, query) == expected

    worker = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    with library._engine._budget.hold(1 << 40), library._engine.times._lock:
        worker.start()
    worker.join(60)
    assert worker.exitcode == 0
