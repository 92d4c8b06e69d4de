"""`select_table` in other people's pipelines, as docs/library.md shows it."""

import pytest

import opt_prep
from tests.prose import Writer


@pytest.fixture
def columns():
    writer = Writer()
    return {
        "source": [writer.text(4) for _ in range(7)],
        "target": [writer.text(9) for _ in range(7)],
        "label": [1] * 7,
    }


def test_in_datasets_map(columns):
    pairs = pytest.importorskip("datasets").Dataset.from_dict(columns)
    pairs = pairs.add_column("id", [str(row) for row in range(len(pairs))])
    selected = pairs.map(
        opt_prep.select_table,
        batched=True,
        batch_size=3,
        fn_kwargs={"k": 2},
        remove_columns=pairs.column_names,
    )
    assert selected.to_list() == opt_prep.select_table(columns | {"id": range(7)}, k=2).to_pylist()


def test_in_polars(columns):
    pl = pytest.importorskip("polars")
    selected = pl.from_arrow(opt_prep.select_table(pl.DataFrame(columns).with_row_index("id"), k=2))
    assert selected["id"].to_list() == list("0123456")
    assert selected["source_indices"].list.len().to_list() == [2] * 7


@pytest.mark.parametrize(
    ("options", "counts"),
    [
        ({"source_k": 1}, (1, 5)),
        ({"k": 2, "target_k": "all"}, (2, 9)),
        ({"source_k": 1, "target_k": 3, "invert": True}, (3, 6)),
    ],
)
def test_each_side_has_its_own_k(columns, options, counts):
    found = opt_prep.select(columns["source"][0], columns["target"][0], **options)
    assert (len(found.source_indices), len(found.target_indices)) == counts


def test_recall_counts_each_sides_own_k():
    def recalls(**options):
        metrics = opt_prep.evaluate(dataset="demo", selector="lead", bootstrap=0, **options)["results"][0][
            "metrics"
        ]
        return metrics["source_recall"], metrics["target_recall"]

    assert recalls(source_k=1, target_k=8) == (recalls(k=1)[0], recalls(k=8)[1])


def test_a_loaded_tokenizer_counts_as_its_name_does_and_is_left_unchanged(columns):
    name = "google-bert/bert-base-uncased"
    tokenizer = pytest.importorskip("transformers").AutoTokenizer.from_pretrained(name)
    tokenizer.backend_tokenizer.enable_truncation(8)
    expected = opt_prep.select_table(columns, max_tokens=120, target_k=1, tokenizer=name)
    assert set(map(len, expected["target_indices"])) == {1}
    for loaded in (tokenizer, tokenizer.backend_tokenizer):
        assert (
            opt_prep.select_table(columns, max_tokens=120, target_k=1, tokenizer=loaded).to_pylist()
            == expected.to_pylist()
        )
    assert tokenizer.backend_tokenizer.truncation["max_length"] == 8
