"""Documents named by path, by id, or by their folders."""

import gzip
import os
import pickle

import pytest

from opt_prep.base.errors import InputError, UsageError
from opt_prep.base.read_options import ReadOptions
from opt_prep.corpus import reading as recent
from opt_prep.corpus.reading import DocumentFolder, read_document
from opt_prep.files.table import CHUNK_BYTES

TEXT = "It’s a café.\r\nCome in."


def test_paths_are_relative_to_the_table_and_each_file_has_its_own_encoding(save, read, reading, monkeypatch):
    encodings = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"]
    for encoding in encodings:
        save(f"data/docs/{encoding}.txt", TEXT.encode(encoding))
    save("data/b.txt.gz", gzip.compress(b"word " * 40_000))
    save(
        "data/a.csv", [{"source_path": f"docs\\{name}.txt ", "target_path": "b.txt.gz"} for name in encodings]
    )
    (source,) = read("data/a.csv").inputs
    monkeypatch.chdir("/")
    found = reading([pickle.loads(pickle.dumps(source))])
    assert (found.column("source"), found.column("target")) == ([TEXT] * 5, ["word " * 40_000] * 5)
    assert found.column("target_ids") == ["b.txt.gz"] * 5


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet", "xlsx"])
def test_file_names_are_not_taken_for_texts(suffix, save, read):
    save("my essay.txt", TEXT)
    assert read(save(f"a.{suffix}", [{"doc1": "my essay.txt", "doc2": "my essay.txt"}])).column("source") == [
        TEXT
    ]
    assert read(save(f"b.{suffix}", [{"doc1": "Open a.txt", "doc2": "Open b.txt"}])).column("source") == [
        "Open a.txt"
    ]


def test_a_bad_document_rejects_its_pairs(save, read):
    contents = {"ok": "", "pdf": "%PDF-1.4", "damaged": "луна".encode() + b"\xff", "big": "a" * (2**20 + 1)}
    for name, content in contents.items():
        save(f"docs/{name}", content)
    rows = [
        {"source_path": "docs/ok", "target_path": f"docs/{name}"} for name in (*contents, "gone", "", "a\0b")
    ]
    found = read(save("a.jsonl", [*rows, {"source_path": "docs/ok"}]), max_record_mb=1)
    causes = [
        "is damaged",
        "--encoding",
        "--max-record-mb",
        "gone does not exist",
        "directory",
        "cannot read",
        "missing",
    ]
    assert found.column("target") == [""]
    assert all(cause in found.rejects[row] for row, cause in enumerate(causes, 1)), found.rejects


def test_a_given_encoding_spares_files_that_are_utf8(save):
    options = ReadOptions(encoding="cp1251")
    for encoding in ("cp1251", "utf-8"):
        assert read_document(save("a.txt", "луна".encode(encoding)), options) == "луна"


def test_the_cache_keeps_recent_documents_within_its_bound(save, monkeypatch):
    monkeypatch.setattr(recent, "CACHE_BYTES", 25_000)
    library = DocumentFolder("", ReadOptions())
    for name in "abac":
        library.get(save(name, name * 10_000))
    for name in "abc":
        os.remove(name)
    assert (library.get("a"), library.get("c")) == (b"a" * 10_000, b"c" * 10_000)
    with pytest.raises(InputError, match="does not exist"):
        library.get("b")


def test_chunks_are_bounded_by_the_size_of_the_documents(save, read):
    # Two such documents make a row of just over half a chunk.
    save("big.txt", "word " * (CHUNK_BYTES // 19))
    (source,) = read(save("a.csv", "source_path,target_path\n")).inputs
    save("a.csv", "source_path,target_path\n" + "big.txt,big.txt\n" * 50)
    assert max(chunk.count for chunk in source.chunks(1000)) == 2


def test_the_fingerprint_covers_named_documents(save, read):
    save("a.txt", "One.")
    save("docs.csv", "id,text\na,One.\n")
    sources = [
        *read(save("paths.csv", "source_path,target_path\na.txt,a.txt\n")).inputs,
        *read(save("ids.csv", "source_id,target_id\na,a\n"), docs="docs.csv").inputs,
        *read("a.txt", "docs.csv", cross=True).inputs,
    ]
    before = [source.fingerprint() for source in sources]
    assert [source.fingerprint() for source in sources] == before
    save("a.txt", "Other.")
    save("docs.csv", "id,text\na,Two.\n")
    assert all(source.fingerprint() != old for source, old in zip(sources, before, strict=True))


def test_documents_on_a_remote_store(read, tmp_path):
    fsspec = pytest.importorskip("fsspec")

    store, folder = fsspec.filesystem("memory"), f"memory://{tmp_path.name}"
    table = b"source_path,target_path\n../a/x.txt,../b/y.txt\n"
    store.pipe({f"{folder}/t/a.csv": table, f"{folder}/a/x.txt": b"One.", f"{folder}/b/y.txt": b"Two."})
    found = [read(f"{folder}/t/a.csv", allow_paths=folder), read(f"{folder}/a", f"{folder}/b/*", cross=True)]
    assert [(each.column("source"), each.column("target")) for each in found] == [(["One."], ["Two."])] * 2
    before = found[0].inputs[0].fingerprint()
    store.pipe(f"{folder}/b/y.txt", b"Other.")
    assert found[0].inputs[0].fingerprint() != before


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet", "xlsx"])
def test_ids_with_a_table_of_documents(suffix, save, read):
    save(f"data/docs.{suffix}", [{"doc_id": "007", "Text": "Bond."}, {"doc_id": "7", "Text": "Seven."}])
    save("data/a.jsonl", [{"source_id": "007", "target_id": 7}, {"source_id": "8", "target_id": "7"}])
    found = read("data", docs=f"data/docs.{suffix}")
    assert [found.rows[0][key] for key in ("source", "target", "source_ids")] == ["Bond.", "Seven.", "007"]
    assert "has the id '8'" in found.rejects[1]


def test_a_table_of_documents_may_mix_texts_and_sentence_lists(save, read):
    save("docs.jsonl", [{"id": "a", "text": ["One.", "Two."]}, {"id": "b", "text": "Three."}])
    found = read(save("a.csv", "doc1,doc2\na,b\nb,a\n"), docs="docs.jsonl")
    assert found.column("source") == [["One.", "Two."], "Three."] == found.column("target")[::-1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,text\na,One.\na,Two.\n", "two different documents have the id 'a'"),
        ("key,words\na,One.\n", "needs the columns 'id' and 'text'. Columns found: 'key', 'words'"),
        ("id,text\na,One.\nb\n", "docs.csv, row 2: it has 1 field"),
    ],
)
def test_a_bad_table_of_documents(content, message, save, read):
    with pytest.raises(InputError, match=message):
        read(save("a.csv", "source_id,target_id\na,a\n"), docs=save("docs.csv", content))


def test_cross_pairs_every_file_with_every_file(save, read, reading):
    for name in ("new/a.txt", "new/deep/b.md", "new/.DS_Store", "old/x.txt", "old/y.txt", "old/z.txt"):
        save(name, name)
    found = read("new", "old", cross=True)
    assert found.column("id") == [f"{a}:{b}.txt" for a in ("a.txt", "deep/b.md") for b in "xyz"]
    assert (found.rows[4]["source"], found.rows[4]["target"]) == ("new/deep/b.md", "old/y.txt")
    rest = reading([])
    for chunk in found.inputs[0].chunks(4, list(found.inputs[0].chunks(4))[1].position):
        rest.add(found.inputs[0], chunk)
    assert rest.rows == found.rows[4:]


def test_cross_does_not_pair_a_file_with_itself(save, read):
    for name in "abc":
        save(f"docs/{name}", name)
    assert read("docs", "./docs/", cross=True).column("id") == ["a:b", "a:c", "b:a", "b:c", "c:a", "c:b"]
    assert read("docs/b", "docs/*", cross=True).column("id") == ["b:a", "b:c"]


def test_cross_needs_two_folders(save, read):
    with pytest.raises(UsageError, match="two folders"):
        read(save("a.txt", ""), cross=True)
    with pytest.raises(InputError, match="gone does not exist"):
        read("a.txt", "gone", cross=True)
