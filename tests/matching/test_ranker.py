import json
import math
from pathlib import Path

import numpy as np
import pytest

import opt_prep
from opt_prep.base.arrays import to_dense
from opt_prep.base.settings import Settings
from opt_prep.corpus.pair_input import single_pair
from opt_prep.matching.engine import Engine
from opt_prep.matching.ranker import FEATURES, RARITY_FEATURES
from tests.prose import Writer


def write_pairs(path, count, seed, cue="Crucially"):
    """The labelled source sentence is marked by a cue word, and not by what it shares."""
    writer, lines = Writer(seed), []
    for _ in range(count):
        source, at = writer.sentences(12), writer.random.randrange(12)
        target = [*writer.sentences(3), source[at - 1]]
        source[at] = f"{cue} {source[at].lower()}" if cue else source[at]
        lines.append(
            json.dumps({"source": source, "target": target, "source_gold": [at], "target_gold": [3]})
        )
    Path(path).write_text("\n".join(lines))


def hand_made(weights, **rest):
    settings = {"lang": "en", "preset": "default", "cost": "overlap", "selector": "opt"}
    stored = {
        "format_version": 1,
        "fitted_with": settings,
        "source": {"weights": weights, "cues": {"Hunting": 0.5}},
        "target": None,
    }
    Path("ranker.json").write_text(json.dumps(stored | {"rarity": {"owl": 0.25}} | rest))
    return "ranker.json"


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_it_learns_a_cue_word_that_holds_on_new_pairs_and_leaves_a_side_without_gain_alone(cli):
    write_pairs("old.jsonl", 60, 0)
    write_pairs("new.jsonl", 40, 1)
    source, target = cli("fit", "old.jsonl", "--k", 1, "--out", "ranker.json").stdout.splitlines()[1:]
    assert "from 0.000 to" in source
    assert "There is no gain" in target
    stored = json.loads(Path("ranker.json").read_text())
    assert (next(iter(stored["source"]["cues"])), stored["target"]) == ("Crucially", None)
    metrics = opt_prep.evaluate("new.jsonl", k=1, ranker="ranker.json")["results"][0]["metrics"]
    assert metrics["source_recall"]["value"] > 0.8
    opt_prep.select_files("new.jsonl", k=1, ranker="ranker.json", out="shards")
    Path("ranker.json").rename("moved.json")
    assert opt_prep.select_files("new.jsonl", k=1, ranker="moved.json", out="shards").resumed_rows == 40
    row, first = (
        next(opt_prep.read_shards("shards")).to_pylist()[7],
        json.loads(Path("new.jsonl").read_text().splitlines()[7]),
    )
    assert (
        row["source_scores"]
        == opt_prep.select(first["source"], first["target"], k=1, ranker="moved.json").source_scores
    )
    assert (
        opt_prep.explain("new.jsonl", row=8, k=1, ranker="moved.json").selection.source_indices
        == row["source_indices"]
    )
    assert (
        "the content of --ranker has changed"
        in cli("select", "new.jsonl", "--k", 1, "--out", "shards").stderr
    )


def test_labels_that_nothing_predicts_show_no_gain():
    writer = Writer()
    rows = (
        {
            "source": writer.sentences(30),
            "target": writer.sentences(5),
            "source_gold": [writer.random.randrange(30)],
        }
        for _ in range(80)
    )
    Path("pairs.jsonl").write_text("\n".join(map(json.dumps, rows)))
    found = opt_prep.fit("pairs.jsonl", out="ranker.json")
    assert found.source.low < 0 < found.source.high
    assert found.target is None


@pytest.mark.parametrize("name", [*FEATURES, *RARITY_FEATURES])
def test_each_feature_equals_its_twin(name):
    source, target = (
        ["Owls hunt mice.", "Bees dance 42 times.", "Owls nap.", "Mice hide.", ""],
        "Owls chase mice. Owls.",
    )
    stems = [{"owl", "hunt", "mice"}, {"bee", "danc", "42", "time"}, {"owl", "nap"}, {"mice", "hide"}, set()]
    theirs, plain = {"owl": 2, "mice": 1}, opt_prep.select(source, target, k="all")
    with Engine(Settings()).compare(single_pair(source, target)) as comparison:
        best, squares = (
            comparison.best[0] / comparison.best[0].max(),
            (to_dense(comparison.similarities, 0) ** 2).sum(axis=1),
        )
    scores, around = np.array(plain.source_scores), [0, 0, 0, *best, 0, 0, 0]

    def twin(at):
        own, text, position = stems[at], source[at], (at + 0.5) / 5
        spread = {word: sum(word in each for each in stems) for word in own}
        rarity = {word: 0.25 if word == "owl" else 1 for word in own}
        return {
            "score": math.log(scores[at] / scores.max() + 1e-3),
            "rank": math.log1p(np.argsort(-scores, kind="stable").tolist().index(at)),
            "best_similarity": best[at],
            "all_similarities": math.sqrt(squares[at] / squares.max()),
            "previous": around[at + 2],
            "next": around[at + 4],
            "nearby": sum(around[at + step] for step in (0, 1, 5, 6)),
            "length": math.log1p(len(own)),
            "length_squared": math.log1p(len(own)) ** 2,
            "position": position,
            "off_centre": (position - 0.5) ** 2,
            "sentence_number": math.log1p(at),
            "letters": sum(map(str.isalpha, text)) / (len(text) + 1),
            "digits": sum(map(str.isdigit, text)) / (len(text) + 1),
            "capitals": sum(map(str.isupper, text)) / (len(text) + 1),
            "shared_words": len(own & theirs.keys()) / (len(own) + 1),
            "sole_holder": sum(1 / spread[word] for word in own & theirs.keys()),
            "topic_of_other": sum(math.log1p(theirs.get(word, 0)) for word in own) / (len(own) + 3),
            "topic_of_own": sum(map(math.log, spread.values())) / (len(own) + 3),
            "rarity": sum(rarity.values()) / (len(own) + 1),
            "shared_rarity": math.sqrt(sum(rarity[word] ** 2 for word in own & theirs.keys())),
        }[name] + 0.5 * ("hunt" in own)

    found, expected = (
        opt_prep.select(source, target, k="all", ranker=hand_made({name: 1})),
        np.array(list(map(twin, range(5)))),
    )
    assert found.source_scores == pytest.approx(np.exp(expected - expected.max()), rel=1e-4)
    assert found.target_scores == plain.target_scores


@pytest.mark.parametrize(("name", "value"), [("lang", "de"), ("preset", "paper"), ("selector", "lead")])
def test_other_settings_are_refused_by_name(cli, name, value):
    result = cli(
        "select", "--dataset", "demo", "--ranker", hand_made({}), f"--{name}", value, "--out", "shards"
    )
    assert (result.exit_code, f"--{name} is {value} here" in result.stderr) == (2, True)
    assert (
        cli("evaluate", "--dataset", "demo", "--ranker", "ranker.json", "--selector", "opt,greedy").exit_code
        == 2
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": 2}, "upgrade"),
        ({"rarity": {"a": "x"}}, "not a ranker"),
        ({"rarity": {"a": math.nan}}, "not a ranker"),
        ({"source": {"weights": {"luck": 1}, "cues": {}}}, "not a ranker"),
    ],
)
def test_a_bad_file_is_named(change, cause):
    with pytest.raises(opt_prep.InputError, match=f"ranker.json .*{cause}"):
        opt_prep.select("a", "b", ranker=hand_made({}, **change))


def test_empty_documents_and_too_few_labels():
    assert opt_prep.select("", "", ranker=hand_made({"score": 1})).source_scores == []
    write_pairs("few.jsonl", 3, 0)
    with pytest.raises(opt_prep.InputError, match="needs 5 pairs"):
        opt_prep.fit("few.jsonl", out="ranker.json")


def test_the_gain_on_citations(corpora):
    found = opt_prep.fit(corpora / "citations" / "dev.jsonl", out="ranker.json")
    assert (round(found.source.default, 3), round(found.target.default, 3)) == (0.434, 0.127)
    assert found.source.ranker >= 0.5
    assert found.target.gain > 0
