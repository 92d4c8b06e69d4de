from pathlib import Path

import pandas
import pytest

import opt_prep
from opt_prep.base.read_options import ReadOptions
from opt_prep.corpus.listing import open_corpus

ROWS = pandas.DataFrame({"id": ["a", "b"], "text": ["Owls hunt at dusk.", "Cats nap at noon."]})


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data/train").mkdir(parents=True)


def ids_in(location):
    return list(open_corpus([location], ReadOptions()).ids())


@pytest.mark.parametrize("given", ["data", "data/*"])
@pytest.mark.parametrize("beside", [None, "README.md", "LICENSE", "essay.txt"])
def test_a_folder_gives_its_tables_of_documents_and_no_other_table(given, beside):
    ROWS.to_parquet("data/train/docs.parquet")
    Path("data/marks.csv").write_text("id,mark\na,3\nb,5\n")
    if beside:
        Path("data", beside).write_text("Some words.")
    assert ids_in(given) == [*([f"data/{beside}"] if beside else []), "a", "b"]


@pytest.mark.parametrize("has_a_good_part", [False, True])
def test_a_readme_does_not_hide_a_table_that_will_not_do(has_a_good_part):
    if has_a_good_part:
        ROWS.to_json("data/all.jsonl", orient="records", lines=True)
    Path("data/README.md").write_text("Some words.")
    ROWS[["text"]].to_json("data/docs.jsonl", orient="records", lines=True)
    with pytest.raises(opt_prep.InputError, match=r"docs\.jsonl.*needs the columns 'id' and 'text'"):
        ids_in("data")


def test_what_extract_wrote_beside_its_files_is_passed_over():
    for name in ("ann", "bob"):
        Path(f"data/{name}.txt").write_text(f"The essay of {name}.")
    opt_prep.extract("data", out="data/texts.jsonl")
    Path("data/ann.txt").unlink()
    assert ids_in("data") == ["data/bob.txt"]
