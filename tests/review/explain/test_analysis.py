import numpy as np
import pytest
from click.testing import CliRunner

from opt_prep.base.arrays import to_dense
from opt_prep.base.read_options import ReadOptions
from opt_prep.base.settings import Settings
from opt_prep.commands.main import main
from opt_prep.corpus.discovery import open_inputs
from opt_prep.corpus.pair_input import single_pair
from opt_prep.matching.engine import Engine
from opt_prep.matching.selectors import SELECTORS
from opt_prep.review import explain
from opt_prep.review.explain import analyse, find_pair, shared_words, split_at


@pytest.fixture(scope="module")
def demo():
    return find_pair(open_inputs([], ReadOptions(dataset="demo")), 1, None)


@pytest.mark.parametrize(
    ("source", "target", "options", "marked"),
    [
        ("🌙 The Tides follow the MOON.", "The moon drives each tide.", {}, ["Tides", "MOON"]),
        ("The tides follow the moon.", "The tide.", {"preset": "authors"}, ["The", "the"]),
        ("A cafe\u0301 closed.", "One CAFÉ.", {}, ["cafe\u0301"]),
        ("今天月亮引起潮汐。", "月亮引力很大。", {}, ["月亮引"]),
    ],
)
def test_marked_words_are_those_that_were_compared(source, target, options, marked):
    scanner = analyse(single_pair([source], [target]), Settings(**options)).scanner
    pieces = split_at(source, shared_words([source, target], scanner)[0])
    assert pieces[1::2] == marked and "".join(pieces) == source


@pytest.mark.parametrize(
    "options", [{}, {"preset": "paper"}, {"preset": "authors"}, {"selector": "ot"}, {"selector": "sot"}]
)
def test_the_heat_map_is_the_whole_plan_and_shrinks_by_maxima(demo, options, monkeypatch):
    settings = Settings(**options)
    engine = Engine(settings)
    with engine.compare(demo) as comparison:
        scores = SELECTORS[settings.selector](comparison, engine.settings)
    cells = analyse(demo, settings).heat.cells
    assert cells.sum(axis=1) == pytest.approx(scores.plans.row_masses)
    assert cells.sum(axis=0) == pytest.approx(scores.plans.column_masses)
    monkeypatch.setattr(explain, "_MOST_CELLS", 7)
    assert analyse(demo, settings).heat.cells == pytest.approx(cells.reshape(7, 4, 7, 4).max(axis=(1, 3)))


def test_without_a_plan_partners_and_heat_follow_the_similarities(demo):
    settings = Settings(selector="greedy", k=1)
    with Engine(settings).compare(demo) as comparison:
        matrix = to_dense(comparison.similarities, 0)
    found = analyse(demo, settings)
    assert np.array_equal(found.heat.cells, matrix) and not found.heat.of_plan
    assert found.partners == {row: (own.argmax(), own.max()) for row, own in enumerate(matrix) if own.any()}


def test_two_files_in_the_terminal(cli, tmp_path):
    source, target = tmp_path / "a\x1b[2J.txt", tmp_path / "b.txt"
    source.write_text("Bees dance. Tides \x1b]0;title\x07follow \u202ethe moon.", "utf-8")
    target.write_bytes("The moon drives tides, André says. Owls hunt.".encode("cp1252"))
    result = cli("explain", source, target, "--k", 1, color=True)
    assert "\x1b[36m\x1b[1mTides\x1b[0m" in result.stdout and "André" in result.stdout
    assert "source 1 " in result.stdout and "Bees" not in result.stdout
    assert not any(raw in result.stdout for raw in ("\x1b[2J", "\x1b]", "\x07", "\u202e"))
    assert "\x1b" not in cli("explain", source, target).stdout


def test_a_terminal_that_lacks_a_character_gets_its_code(jsonl):
    path = jsonl([{"source": "The moon, 月.", "target": "A moon."}])
    result = CliRunner(charset="cp1252").invoke(main, ["explain", str(path), "--row", "1"])
    assert "The moon, \\u6708." in result.stdout


def test_a_row_is_found_by_number_or_id_past_bad_ones(cli, jsonl):
    path = jsonl([{"source": "no target"}, {"id": "007", "source": "Owls hunt.", "target": "Owls sleep."}])
    by_row, by_id = cli("explain", path, "--row", 2), cli("explain", path, "--id", "007")
    assert "Owls sleep." in by_row.stdout and by_row.stdout == by_id.stdout
    for args, code, message in [
        (["--row", 1], 1, "row 1"),
        (["--row", 3], 1, "the input has 2 rows"),
        (["--id", "7"], 1, "no pair with the id '7'"),
        ([], 2, "--row or --id"),
        (["--row", 2, "--html", path], 2, "is an input"),
        ([path.with_name("missing.txt")], 1, "missing.txt"),
    ]:
        result = cli("explain", path, *args)
        assert result.exit_code == code and message in result.stderr
