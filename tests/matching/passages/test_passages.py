import re

import pyarrow as pa
import pytest

import opt_prep
from opt_prep.commands.memory import selection_of
from tests.prose import Writer


def find(source, target, **options):
    return opt_prep.select(source, target, passages=True, **options)


def texts(source, target, **options):
    return [
        (source[each.source_start : each.source_end], target[each.target_start : each.target_end])
        for each in find(source, target, **options).passages
    ]


@pytest.fixture
def writer():
    return Writer()


def test_sixty_copied_sentences_are_one_passage_with_exact_edges(writer):
    copied = writer.text(60)
    source, target = (
        f"{writer.text(30)} {copied} {writer.text(10)}",
        f"{writer.text(5)} {copied} {writer.text(50)}",
    )
    assert texts(source, target) == [(copied, copied)]
    found = find(source, target)
    assert found.passages[0][4:10] == (30, 89, 5, 64, 1.0, "copied")
    assert found.source_matched == pytest.approx(len(copied) / len(source), abs=0.002)
    assert found.target_matched == pytest.approx(len(copied) / len(target), abs=0.002)


@pytest.mark.parametrize("seed", range(20))
def test_a_copy_cut_inside_sentences_keeps_its_own_edges(seed):
    writer = Writer(seed)
    target = writer.text(12)
    copied = " ".join(target.split()[30 + seed : 110 + seed])
    source = f"{writer.text(4)} Zebras say {copied} quoth yaks. {writer.text(4)}"
    # A stop word that opens the next sentence is taken for chance.
    expected = re.sub(r"(?<=\.) \w{1,4}$", "", copied)
    assert texts(source, target) == [(expected, expected)]


def test_offsets_count_code_points_of_the_text_as_given(writer):
    copied = writer.sentences(4)
    marked = " ".join(copied).replace(" the ", " <b>the</b>\n").replace("ak ", "a\u200bk ")
    source = f"Żółć 😀 &amp; naïve. <p>{writer.text(3)}</p><p>{marked}</p> {writer.text(3)}"
    ((ours, theirs),) = texts(source, f"{writer.text(3)} {' '.join(copied)}")
    assert ours.removeprefix("<p>").removesuffix("</p>") == marked
    assert theirs == " ".join(copied)


def test_text_without_spaces(writer):
    def chinese(count):
        letters = [chr(0x4E00 + writer.random.randrange(3000)) for _ in range(20 * count)]
        return "".join("".join(letters[start : start + 20]) + "。" for start in range(0, len(letters), 20))

    copied = chinese(3)[5:-7]
    assert texts(chinese(3) + "一二" + copied + "三。", chinese(2) + "四" + copied + "五六。", lang="zh") == [
        (copied, copied)
    ]


@pytest.mark.parametrize(
    "text",
    [
        "Owls.",
        "It is what it is.",
        "Cats nap here. " * 2000,
        "So. Owls hunt mice. It is.",
        ["a b", "", "cats nap"],
    ],
)
def test_identical_documents_match_wholly(text):
    found = find(text, text)
    assert (found.source_matched, found.target_matched, len(found.passages)) == (1, 1, 1)


def test_a_copy_wrapped_otherwise_matches_wholly(writer):
    text = f"So it is. {'Cats nap here. ' * 500}{writer.text(20)} That is all."
    found = find(text.replace(" the ", "\nthe  ") + "\n", text)
    assert (found.source_matched, found.target_matched) == (1, 1)


def test_nothing_in_unrelated_or_empty_documents(writer):
    for source, target in [
        (writer.text(300), writer.text(300)),
        ("", ""),
        ("Owls hunt.", ""),
        ("Owls hunt.", "Owls nap."),
    ]:
        found = find(source, target)
        assert (found.passages, found.source_matched, found.target_matched) == ([], 0, 0)


def test_a_short_query_that_is_copied_whole(writer):
    sentences = writer.sentences(40)
    query = sentences[20] = writer.sentence(5)
    assert texts(query, " ".join(sentences)) == [(query, query)]


def test_reworded_and_reordered_text_beside_a_second_passage(writer):
    target = writer.sentences(60)
    reworded = [writer.reword(target[number]) for number in (12, 10, 14, 11, 13)]
    source = [*writer.sentences(8), *target[40:44], *writer.sentences(8), *reworded, *writer.sentences(8)]
    copy, rewrite = find(source, target).passages
    assert copy[:10] == (None, None, None, None, 8, 11, 40, 43, 1.0, "copied")
    assert rewrite[4:8] == (20, 24, 10, 14)
    assert 0.5 < rewrite.similarity < 0.9


def test_a_paragraph_pasted_twice_is_found_twice(writer):
    copied = writer.text(4)
    source = f"{copied} {writer.text(9)} {copied}"
    assert texts(source, f"{writer.text(3)} {copied}") == [(copied, copied)] * 2


@pytest.mark.parametrize("step", [1, 7])
def test_sentences_of_ones_own_between_copied_ones_do_not_count(writer, step):
    target = writer.sentences(80)
    copied = target[::step][:11]
    source = " ".join(f"{each} {writer.text(2)}" for each in copied)
    assert find(source, " ".join(target)).source_matched == pytest.approx(
        len("".join(copied)) / len(source), abs=0.01
    )


def test_a_summary_is_one_passage_against_all_that_it_sums_up(writer):
    target = writer.sentences(48)
    phrases = [" ".join(sentence.lower().rstrip(".").split()[2:6]) for sentence in target[::2]]
    summary = [" ".join(phrases[start : start + 4]).capitalize() + "." for start in range(0, 24, 4)]
    essay = [*writer.sentences(10), *summary, *writer.sentences(10)]
    (found,) = find(essay, target).passages
    assert (found.source_first, found.source_last) == (10, 15)
    assert found.target_first <= 1
    assert found.target_last >= 46
    (turned,) = find(target, essay).passages
    assert (turned.target_first, turned.target_last) == (10, 15)
    assert (turned.source_first, turned.source_last) == (found.target_first, found.target_last)


@pytest.mark.parametrize(("meaning", "step"), [("off", 7), ("fast", 70)])
def test_swapping_the_sides_changes_no_passage_and_no_share(corpora, meaning, step):
    folder = corpora / "pan13" / "train"
    names = [line.split() for line in (folder / "pairs").read_text().splitlines()][::-step]
    suspects = [(folder / "susp" / name).read_text("utf-8") for name, _ in names]
    originals = [(folder / "src" / name).read_text("utf-8") for _, name in names]
    forth, back = (
        opt_prep.select_table({"source": one, "target": other}, passages=True, meaning=meaning).to_pylist()
        for one, other in ((suspects, originals), (originals, suspects))
    )

    def spans(row, first, second):
        parts = (part for passage in row["passages"] for part in (passage, *passage["pieces"]))
        edges = [f"{side}_{edge}" for side in (first, second) for edge in ("start", "end")]
        return sorted((part["kind"], *(part[edge] for edge in edges)) for part in parts)

    assert sum(bool(row["passages"]) for row in forth) > len(names) / 2
    for one, other in zip(forth, back, strict=True):
        assert spans(one, "source", "target") == spans(other, "target", "source")
        assert one["source_matched"] == other["target_matched"]
        assert one["target_matched"] == other["source_matched"]


@pytest.mark.parametrize(
    "options", [{"k": 1}, {"selector": "lead"}, {"preset": "authors"}, {"preset": "paper", "eps": 1}]
)
def test_other_settings_change_no_passage_and_no_link(writer, options):
    target = writer.sentences(30)
    source = " ".join([*writer.sentences(5), *map(writer.reword, target[8:15])])
    usual, other = (find(source, " ".join(target), links=True, **each) for each in ({}, options))
    assert usual.passages
    assert (other.passages, other.links, other.source_matched) == (
        usual.passages,
        usual.links,
        usual.source_matched,
    )


def test_a_row_does_not_depend_on_its_batch(writer):
    shared, pairs = writer.sentences(12), [("", ""), ("It is.", "It is.")]
    for count in range(12):
        pairs.append(
            (f"é {writer.text(count % 3)} {' '.join(shared[:count])}", " ".join(shared[count // 3 :]))
        )
    table = pa.table(dict(zip(("source", "target"), zip(*pairs, strict=True), strict=True)))
    rows = opt_prep.select_table(table, passages=True, links=True).to_pylist()
    assert sum(bool(row["passages"]) for row in rows) > 8
    for row, pair in zip(rows, pairs, strict=True):
        alone = find(*pair, links=True)
        assert selection_of(row).passages == alone.passages
        assert row["links"] == [each._asdict() for each in alone.links]
        assert (row["source_matched"], row["target_matched"]) == (alone.source_matched, alone.target_matched)


@pytest.mark.parametrize("most", [9, 99, 999])
def test_tables_of_numbers_match_only_in_order(writer, most):
    def table():
        return "\n".join(" ".join(str(writer.random.randint(0, most)) for _ in range(9)) for _ in range(40))

    own = table()
    assert opt_prep.select(own, table(), passages=True).passages == []
    assert opt_prep.select(own, f"{own}\n{writer.text(3)}", passages=True).source_matched > 0.9
