"""`fit` and `audit` see the pairs in the order of the input, whatever their languages."""

import json

import numpy as np
import pytest

from opt_prep.base.read_options import ReadOptions
from opt_prep.base.settings import Settings
from opt_prep.corpus.discovery import open_inputs
from opt_prep.mining.pool import document_pool
from opt_prep.review.audit import facts_of_inputs
from opt_prep.review.fitting import read_examples
from opt_prep.runs.job import Job

ENGLISH = ["The owls of the north hunt at night.", "They sleep in the old trees.", "Few of us have seen one."]
GERMAN = [
    "Die Eulen des Nordens jagen in der Nacht.",
    "Sie schlafen in alten Bäumen.",
    "Kaum jemand sieht sie.",
]
SOURCES = [ENGLISH[:2], GERMAN, ENGLISH, GERMAN[:1], GERMAN[1:], ENGLISH[1:]]
ROWS = [
    {"id": str(number), "source": source, "target": source[::-1], "source_gold": [len(source) - 1]}
    for number, source in enumerate(SOURCES)
]


@pytest.fixture
def job_of(tmp_path):
    def job_of(rows):
        path = tmp_path / "pairs.jsonl"
        path.write_text("\n".join(map(json.dumps, rows)))
        return Job(open_inputs([path], ReadOptions()), Settings())

    return job_of


def test_the_examples_of_fit_are_those_of_single_pairs_in_their_order(job_of):
    together = read_examples(job_of(ROWS), 1)[0]
    assert together.texts.tolist() == [sentence for source in SOURCES for sentence in source]
    for pair, row in enumerate(ROWS):
        alone = read_examples(job_of([row]), 1)[0]
        sentences = slice(*together.bounds[pair : pair + 2])
        assert together.ids[pair] == alone.ids[0]
        assert together.labelled[sentences].tolist() == alone.labelled.tolist()
        np.testing.assert_allclose(together.features[sentences], alone.features)
        assert (
            together.words[together.holds[sentences].indices].tolist()
            == alone.words[alone.holds.indices].tolist()
        )


def test_the_facts_of_audit_are_in_the_order_of_the_pairs(job_of):
    with document_pool(Settings(), 1) as pool:
        facts = facts_of_inputs(job_of(ROWS), pool, 1)
        sources = [
            [sentence.decode() for sentence in pool.corpus.text(number)] for number in facts.documents[0]
        ]
    assert facts.ids == [row["id"] for row in ROWS]
    assert sources == SOURCES
