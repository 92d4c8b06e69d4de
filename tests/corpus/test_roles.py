"""Which column is which, and what its values mean."""

import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from opt_prep.base.errors import InputError, UsageError
from opt_prep.base.read_options import ReadOptions
from opt_prep.corpus.pair_files import FileInput
from opt_prep.corpus.pair_input import single_pair
from opt_prep.corpus.pair_tables import TableInput
from opt_prep.files.arrow_tables import MemoryTable
from opt_prep.files.table import CHUNK_BYTES


@pytest.fixture
def read_table(reading):
    def read(columns, **options):
        table = MemoryTable(pa.table(columns), how := ReadOptions(**options))
        return reading([TableInput("the table", "table", None, how, table)])

    return read


@pytest.mark.parametrize(
    "names",
    ["text1 text2", "sentence1 sentence2", "doc1 doc2", "text_a text_b", "query document", "Text-A TEXT_B"],
)
def test_common_names_are_recognised_in_any_order(names, save, read):
    source, target = names.split()
    found = read(save("a.csv", [{target: "t", "note": "n", source: "s"}]))
    assert found.pairs == [{"id": "a.csv:1", "source": "s", "target": "t", "label": None}]


def test_options_override(save, read):
    save("a.csv", [{"source": "wiki", "target": "t", "Body": "s", "y": 1, "key": "k", "label": "x"}])
    found = read("a.csv", source_col="body", label_col="y", id_col="key")
    assert found.pairs == [{"id": "k", "source": "s", "target": "t", "label": 1}]
    assert read("a.csv", label_col="").column("label") == [None]
    assert read("a.csv", source_col="target", label_col="").column("target") == ["wiki"]


@pytest.mark.parametrize(
    ("header", "options", "message"),
    [
        ("left,right", {}, "cannot tell .* Columns found: 'left', 'right'.* --source-col"),
        ("text1,text2,doc1,doc2", {}, "could be 'text1' and 'text2' or 'doc1' and 'doc2'"),
        ("source,target,source", {}, "2 columns are called 'source'"),
        ("source_id,target_id", {}, "--docs"),
        ("source,target", {"label_col": "y"}, "no column 'y' for --label-col"),
        ("source,target", {"source_col": "y"}, "no column 'y' for --source-col"),
        ("source,target", {"keep": "y"}, "no column 'y' for --keep"),
        ("source,target", {"source_col": "target", "target_col": "target"}, "both source and target"),
    ],
)
def test_when_unsure_it_stops(header, options, message, save, read):
    with pytest.raises(InputError, match=f"a.csv: .*{message}"):
        read(save("a.csv", f"{header}\n"), **options)


@pytest.mark.parametrize(
    ("cells", "label_type", "expected"),
    [
        (
            ["1", " 0 ", "1.0", "TRUE", "no", "-1", "", "NA", "1e2"],
            "int",
            [1, 0, 1, 1, 0, -1, None, None, 100],
        ),
        (["9007199254740993"], "int", [2**53 + 1]),
        (["0.25", "0,5", "3", ""], "float", [0.25, 0.5, 3.0, None]),
        (["NA", "01", ""], "string", ["NA", "01", None]),
        ([True, False, None], "int", [1, 0, None]),
        ([1.0, float("nan"), None], "int", [1, None, None]),
        ([0.5, float("nan")], "float", [0.5, None]),
        (pa.array([1, None], pa.int8()), "int", [1, None]),
        (pa.array(["b", "a"]).dictionary_encode(), "string", ["b", "a"]),
        ([1, 2], "string", ["1", "2"]),
    ],
)
def test_labels(cells, label_type, expected, read_table):
    texts = ["a"] * len(cells)
    found = read_table({"source": texts, "target": texts, "label": cells}, label_type=label_type)
    assert found.column("label") == expected


@pytest.mark.parametrize("cell", ["1,000", "inf", "1e999", float("inf"), [1], "1 or 2"])
def test_labels_that_are_no_numbers(cell, read_table):
    assert list(
        read_table({"source": ["a"], "target": ["b"], "label": [cell]}, label_type="float").rejects
    ) == [0]


@pytest.mark.parametrize(
    ("kind", "cell"),
    [
        *((kind, "é") for kind in (pa.string(), pa.large_string(), pa.string_view(), pa.binary())),
        (pa.dictionary(pa.int32(), pa.string()), "é"),
        *((kind, ["é"]) for kind in (pa.list_(pa.string()), pa.large_list(pa.large_string()))),
        (pa.list_(pa.string(), 1), ["é"]),
        (pa.list_(pa.null()), []),
    ],
)
def test_documents_of_any_storage_in_a_slice(kind, cell, read_table):
    column = pa.array([None, cell, None, cell], kind)[1:]
    found = read_table({"source": column, "target": ["", "", ""]})
    assert (found.column("source"), list(found.rejects)) == ([cell, cell], [1])


@pytest.mark.parametrize(
    ("cells", "cause"),
    [([b"a", b"\xff"], "not valid UTF-8"), ([["a"], [None]], "a sentence of 'source' is missing")],
)
def test_a_bad_cell_costs_only_its_row(cells, cause, read_table):
    found = read_table({"source": cells, "target": ["", ""]})
    assert len(found.rows) == 1
    assert cause in found.rejects[1]


def test_numbers_are_no_documents(read_table):
    assert "its type is int64" in read_table({"source": [1], "target": ["a"]}).rejects[0]


def test_gold_and_document_ids_in_a_csv(save, read):
    found = read(save("a.csv", 'source,target,source_gold,source_id\na,b,"[3, 1]",007\na,b,,\n'))
    assert (found.column("source_gold"), found.column("source_ids")) == ([[1, 3], None], ["007", None])


@pytest.mark.parametrize("name", ["score", "Label", "source_text"])
def test_keep_refuses_a_name_of_the_schema(name, save, read):
    with pytest.raises(UsageError, match=f"--keep {name}"):
        read(save("a.csv", f"source,target,{name}\n"), keep=name)


def test_kept_columns_keep_their_types(save, read):
    row = {"source": "a", "target": "b", "code": "007", "year": 2020, "seen": True, "tags": ["x"]}
    keep = ("code,year", "seen", "tags")
    for suffix, expected in {
        "parquet": ["007", 2020, True, ["x"]],
        "jsonl": ["007", 2020, True, '["x"]'],
        "csv": ["007", "2020", "True", "['x']"],
    }.items():
        (found,) = read(save(f"a.{suffix}", [row]), keep=keep).rows
        assert [found[name] for name in list(row)[2:]] == expected


def test_inputs_agree_on_one_type_for_a_kept_column(save, read):
    for name, value in {"a.jsonl": 1, "b.parquet": 0.5, "c.parquet": datetime.date(2020, 1, 2)}.items():
        save(name, [{"source": "a", "target": "b", "x": value}])
    assert read("a.jsonl", "b.parquet", keep="x").column("x") == [1.0, 0.5]
    assert read("a.jsonl", "c.parquet", keep="x").column("x") == ["1", "2020-01-02"]


def test_one_giant_row_group_of_repeated_documents_comes_in_small_pieces():
    documents = pa.array(["word " * 20_000, "other " * 20_000])
    column = pa.DictionaryArray.from_arrays(pa.array([0, 1] * 500), documents)
    pq.write_table(pa.table({"source": column, "target": column}), "a.parquet", store_schema=False)
    before, most, count = pa.total_allocated_bytes(), 0, 0
    source = FileInput("a.parquet", "a", None, ReadOptions())
    for chunk in source.chunks(10_000):
        most, count = (
            max(most, pa.total_allocated_bytes() - before),
            count + len(source.load(chunk).batches[0]),
        )
    assert count == 1000
    assert most < 12 * CHUNK_BYTES


def test_a_single_pair_takes_texts_and_any_sequence_of_sentences():
    batch = single_pair("One.", ("Two.", ""))
    assert (batch.source.text.to_pylist(), batch.target.text.to_pylist()) == (["One."], [["Two.", ""]])
    for bad in (None, b"bytes", ["a", 1], "\ud800"):
        with pytest.raises(InputError, match="'target'"):
            single_pair("One.", bad)


def test_an_empty_file_among_others_fits_any_column_options(save, read):
    names = save("a.csv", ""), save("b.jsonl", [{"source": "a", "target": "b", "y": 1, "year": 2020}])
    assert read(*names, label_col="y", keep="year").column("year") == [2020]


def test_a_header_in_another_encoding_names_the_option(save, read):
    with pytest.raises(InputError, match="give --encoding"):
        read(
            save("a.csv", "первый,второй\n".encode("cp1251")),
            source_col="первый",
            target_col="второй",
            encoding="utf-8",
        )


def test_a_null_among_a_dictionarys_values_is_a_missing_document(read_table):
    column = pa.array(["a", None]).dictionary_encode(null_encoding="encode")
    assert list(read_table({"source": column, "target": ["b", "c"]}).rejects) == [1]


def test_view_types_in_every_role(read_table):
    text = pa.array(["x", "Owls hunt at night."], pa.string_view())
    columns = {
        "id": pa.DictionaryArray.from_arrays([0, 1], text),
        "source": pa.LargeListArray.from_arrays([0, 1, 2], text),
        "target": pa.array([["a"], ["b", "c"]], pa.list_view(pa.string())),
        "label": pa.RunEndEncodedArray.from_arrays([2], [1]),
        "extra": pa.StructArray.from_arrays([text], ["note"]),
    }
    (row,) = read_table({name: column[1:] for name, column in columns.items()}, keep="extra").rows
    sentence = "Owls hunt at night."
    assert [row[name] for name in columns] == [sentence, [sentence], ["b", "c"], 1, {"note": sentence}]
