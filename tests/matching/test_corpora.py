"""Quality on the real corpora."""

import re

import numpy as np
import pyarrow as pa
import pytest
from scipy.stats import mannwhitneyu

import opt_prep
from opt_prep.base.read_options import ReadOptions
from opt_prep.base.settings import Settings
from opt_prep.commands.select import SelectRequest
from opt_prep.corpus.discovery import open_inputs
from opt_prep.runs.job import Job

FOOTER = "This page is provided for personal study and may not be redistributed without written permission."


def selected(path, **options):
    request = SelectRequest(out="", **options)
    settings, read_options = request.part(Settings), request.part(ReadOptions)
    return pa.Table.from_batches(Job(open_inputs([path], read_options), settings).rows())


def recall(table):
    def side(name):
        columns = zip(table[f"{name}_gold"].to_pylist(), table[f"{name}_indices"].to_pylist(), strict=True)
        return np.mean([len({*gold} & {*kept}) / min(5, len(gold)) for gold, kept in columns if gold])

    return np.array([side("source"), side("target")])


def auc(table):
    labels, scores = table["label"].to_numpy(), table["score"].to_numpy()
    return (
        mannwhitneyu(scores[labels == 1], scores[labels == 0]).statistic / labels.sum() / (1 - labels).sum()
    )


@pytest.fixture(scope="module")
def pan(corpora):
    """PAN as sentence lists with their labels, split once by each segmenter."""

    def split(segmenter):
        table = selected(corpora / "pan13", k="all", selector="lead", segmenter=segmenter)
        names = ["label", "source_sentences", "target_sentences", "source_gold", "target_gold"]
        return table.select(names).rename_columns([name.removesuffix("_sentences") for name in names])

    return {segmenter: split(segmenter) for segmenter in ("fast", "spacy")}


def with_footers(table, copies):
    for side in ("source", "target"):
        longer = pa.array([sentences + [FOOTER] * copies for sentences in table[side].to_pylist()])
        table = table.set_column(table.column_names.index(side), side, longer)
    return opt_prep.select_table(table)


@pytest.mark.parametrize("segmenter", ["fast", "spacy"])
def test_default_on_pan(pan, segmenter):
    table = opt_prep.select_table(pan[segmenter])
    assert (len(table), table["label"].to_numpy().sum()) == (5185, 3238)
    assert (recall(table) >= [0.98, 0.97 if segmenter == "fast" else 0.98]).all()
    assert auc(table) >= 0.995
    assert False not in table["converged"].to_pylist()


def test_boilerplate_on_pan(pan):
    assert (recall(with_footers(pan["fast"], 5)) > 0.90).all()
    assert auc(with_footers(pan["fast"], 1)) >= 0.95


def test_default_on_citations(corpora):
    assert (recall(selected(corpora / "citations/dev.jsonl")) >= [0.35, 0.11]).all()


@pytest.mark.parametrize(
    ("preset", "on_pan", "on_citations"),
    [("paper", (0.876, 0.828), (0.152, 0.059)), ("authors", (0.917, 0.943), (0.114, 0.068))],
)
def test_the_published_presets_match_an_independent_implementation(
    pan, corpora, preset, on_pan, on_citations
):
    assert recall(opt_prep.select_table(pan["spacy"], preset=preset)) == pytest.approx(on_pan, abs=0.02)
    citations = selected(corpora / "citations/dev.jsonl", preset=preset)
    assert recall(citations) == pytest.approx(on_citations, abs=0.02)


@pytest.mark.parametrize("disguise", ["invisible", "look-alikes"])
def test_disguises_do_not_hide_a_copy(pan, disguise):
    table, swaps = pan["fast"].take(np.arange(0, 5185, 5)), str.maketrans("aceopxy", "асеорху")
    change = {
        "invisible": lambda text: re.sub(r"(?<=\b\w)(?=\w)", "\u200b", text),
        "look-alikes": lambda text: text.translate(swaps),
    }[disguise]
    changed = pa.array([list(map(change, sentences)) for sentences in table["source"].to_pylist()])
    disguised = opt_prep.select_table(table.set_column(table.column_names.index("source"), "source", changed))
    assert recall(disguised) == pytest.approx(recall(opt_prep.select_table(table)), abs=0.002)


@pytest.mark.parametrize(("name", "least"), [("reviews", [0.664, 0.506]), ("claims", [1, 0.691])])
def test_default_on_aligned_texts(corpora, name, least):
    assert (recall(selected(corpora / f"aligned/{name}.jsonl")) >= least).all()
