import numpy as np
import pyarrow as pa
import pytest
from sentence_transformers import SentenceTransformer

import opt_prep
from opt_prep.base.settings import DEFAULT_ENCODER
from opt_prep.matching import embedding

SOURCE = ["Taxes are due in April.", "The physician examined the child.", "Glaciers carve valleys."]
TARGET = ["A doctor checked on a young patient.", "Our team lost the final."]


def test_a_paraphrase_without_shared_words_is_found():
    assert opt_prep.select(SOURCE, TARGET, k=1).alignments == []
    found = opt_prep.select(SOURCE, TARGET, k=1, cost="embedding")
    assert (found.source_indices, found.target_indices) == ([1], [0])


def test_the_plan_is_that_of_the_cosine_cost():
    model = SentenceTransformer(DEFAULT_ENCODER)
    cosines = model.similarity(model.encode(SOURCE), model.encode(TARGET)).numpy().astype(float)
    found = opt_prep.select(SOURCE, TARGET, k="all", eps=0.5, reg=0.2, cost="embedding")
    # No cap binds when one unit of mass moves.
    plan = np.exp(cosines / 0.2) / np.exp(cosines / 0.2).sum()
    assert found.source_scores == pytest.approx((plan * cosines).sum(axis=1), abs=1e-5)
    assert found.alignments[0].similarity == pytest.approx(cosines[1, 0], abs=1e-5)


def test_a_row_does_not_depend_on_its_batch_or_the_cache(monkeypatch, tmp_path):
    other = ["A far longer sentence, which would pad every other one in a batch that it shared. " * 3]
    together = pa.table({"source": [other, SOURCE, SOURCE], "target": [SOURCE + other, TARGET, TARGET]})
    found = []
    for name, table in (("together", together), ("alone", together.slice(1, 1))):
        monkeypatch.setattr(embedding, "users_file", lambda model, name=name: tmp_path / name)
        embedding._shared_encoder.cache_clear()
        found += opt_prep.select_table(table, k=1, cost="embedding").drop_columns("id").to_pylist()
    embedding._shared_encoder.cache_clear()
    assert found[1] == found[2]
    assert found[1]["source_text"] == found[3]["source_text"]
    assert found[1]["score"] == pytest.approx(found[3]["score"], abs=1e-5)


@pytest.mark.parametrize("selector", ["opt", "greedy", "ot", "sot"])
def test_sentences_without_letters_match_nothing_and_sides_may_be_empty(selector):
    options = {"k": 1, "cost": "embedding", "selector": selector}
    found = opt_prep.select(["", "---", *SOURCE], ["", "---", *TARGET], **options)
    assert (found.source_indices, found.target_indices) == ([3], [2])
    assert opt_prep.select([], TARGET, **options).target_indices == [0]


def test_a_pair_over_the_link_limit_is_refused():
    with pytest.raises(opt_prep.InputError, match="max_links="):
        opt_prep.select(SOURCE, TARGET, cost="embedding", max_links=5)


def test_a_folder_without_a_model_is_named(cli, tmp_path):
    out = tmp_path / "out"
    result = cli("select", "--dataset", "demo", "--out", out, "--cost", "embedding", "--encoder", tmp_path)
    assert result.exit_code == 1 and f"--encoder {tmp_path} is not" in result.stderr
    assert not out.exists()
