"""Benchmarks as they are published, and which documents hold their items."""

import json
import textwrap
from pathlib import Path

import pandas as pd
import pytest

import opt_prep
from tests.mining.cleaning.support import changed, edited, log, new_text, new_words, removed, write_rows

QUESTIONS = [
    "Which metal, once mined in Cornwall, is mixed with copper to make bronze?",
    "How many legs does an adult spider have after its final moult?",
    "In which century did the first printed newspaper appear in Strasbourg?",
]
OPTIONS = [
    ["A soft grey metal that is also used to coat cans of food", "Lead", "Zinc", "Iron"],
    ["Six", "Eight", "Ten", "Twelve"],
    ["The 15th", "The 16th", "The 17th", "The 18th"],
]
ROWS = list(zip(QUESTIONS, OPTIONS, strict=True))
SYSTEM = {"role": "system", "content": "You are a careful tutor who answers in one short sentence."}


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def csv_of(rows, **options):
    return pd.DataFrame(rows).to_csv(index=False, **options)


def labelled(options):
    return [{"text": option, "label": label} for option, label in zip(options, "ABCD", strict=True)]


LAYOUTS = {
    "no-header.csv": csv_of([[question, *options, "B"] for question, options in ROWS], header=False),
    "no-header.tsv": csv_of(list(enumerate(QUESTIONS)), header=False, sep="\t"),
    "one-column.csv": csv_of(QUESTIONS, header=False),
    "semicolons.csv": csv_of({"Frage": QUESTIONS, "Antwort": ["Tin", "8", "17"]}, sep=";"),
    "title.csv": "Quiz night,,\n,,\n" + csv_of({"no": [1, 2, 3], "question": QUESTIONS, "points": [1, 1, 2]}),
    "title-only.csv": "Quiz night\n" + csv_of(list(enumerate(QUESTIONS)), header=False),
    "letters.csv": csv_of([{"question": q} | dict(zip("ABCD", o, strict=True)) for q, o in ROWS]),
    "lists.csv": csv_of({"question": QUESTIONS, "choices": OPTIONS}),
    "stem.jsonl": lines({"question": {"stem": q, "choices": labelled(o)}, "answerKey": "A"} for q, o in ROWS),
    "labels.jsonl": lines({"question": q, "choices": {"text": o, "label": list("ABCD")}} for q, o in ROWS),
    "turns.jsonl": lines(
        {"turns": [question, "Now say it again, but as a rhyming couplet."]} for question in QUESTIONS
    ),
    "messages.jsonl": lines({"messages": [SYSTEM, {"role": "user", "content": q}]} for q in QUESTIONS),
    "late-key.jsonl": lines([*({"note": "none"} for _ in range(9000)), *({"q": q} for q in QUESTIONS)]),
    "articles.json": json.dumps(
        {"version": "2", "data": [{"paragraphs": [{"qas": [{"question": q, "id": "x"} for q in QUESTIONS]}]}]}
    ),
    "task.json": json.dumps(
        {
            "keywords": ["quiz"],
            "examples": [{"input": q, "target_scores": dict.fromkeys(o, 0)} for q, o in ROWS],
        },
        indent=2,
    ),
    "lines.txt": "\r\n".join(QUESTIONS),
    "some-stops.txt": "\n".join([QUESTIONS[0].rstrip("?"), *QUESTIONS[1:]]),
    "lower-case.txt": "\n".join(question.lower().rstrip("?") for question in QUESTIONS),
    "wrapped.txt": "\n\n".join(textwrap.fill(question, 30) for question in QUESTIONS),
    "lettered.txt": "\n".join(f"{q}\nA) {o[0]}\nB) {o[1]}" for q, o in ROWS),
}


def page(text):
    return f"{new_text(30)}. {text} {new_text(30)}."


def holds(text, items, **options):
    write_rows("bench.jsonl", (item if isinstance(item, dict) else {"question": item} for item in items))
    return bool(removed([page(text)], against="bench.jsonl", **options))


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_question_is_found_and_no_option_or_instruction(name):
    Path(name).write_text(LAYOUTS[name])
    innocent = [OPTIONS[0][0], SYSTEM["content"], "Now say it again, but as a rhyming couplet."]
    assert set(removed(map(page, [*QUESTIONS, *innocent]), against=name)) == {0, 1, 2}


@pytest.mark.parametrize("name", ["bench.parquet", "bench.xlsx"])
def test_other_formats(name):
    frame = pd.DataFrame({"question": QUESTIONS, "choices": OPTIONS, "answer": [0, 1, 2]})
    frame.to_parquet(name) if name.endswith("parquet") else frame.to_excel(name, header=False, index=False)
    assert set(removed(map(page, QUESTIONS), against=name)) == {0, 1, 2}


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("stem.jsonl", "question.stem"),
        ("no-header.csv", "1"),
        ("turns.jsonl", "turns.0"),
        ("title.csv", "Question"),
        ("messages.jsonl", "messages.content"),
        ("articles.json", "paragraphs.qas.question"),
    ],
)
def test_a_column_is_named_by_its_path_or_number(name, column):
    Path(name).write_text(LAYOUTS[name])
    assert set(removed(map(page, QUESTIONS), against=name, against_col=column)) == {0, 1, 2}


@pytest.mark.parametrize(
    ("content", "column", "message"),
    [
        ('{"n": 1}\n', None, "has no text"),
        (LAYOUTS["stem.jsonl"], "question.body", "no text under"),
        (LAYOUTS["stem.jsonl"], "prompt", "no column 'prompt'"),
        ('{"q": "Why?"}\n{"q": \n', None, "row 2"),
    ],
)
def test_a_benchmark_that_gives_nothing_is_refused(content, column, message):
    Path("bench.jsonl").write_text(content)
    with pytest.raises(opt_prep.InputError, match=message):
        removed(["Owls hunt."], against="bench.jsonl", against_col=column)
    assert not Path("out").exists()


def test_items_are_found_however_they_are_written_and_each_column_by_itself(cli, writer):
    question = "What is it that you would like me to do?"
    answer = writer.text(2)
    Path("bench.csv").write_text(
        csv_of({"question": [question, "Why so?"], "answer": [answer, writer.text(2)]})
    )
    forms = [
        textwrap.fill(question.upper(), 9),
        "what is it, that YOU would <b>like</b> me to do",
        edited(writer, answer),
    ]
    texts = [*(page(forms[number % 3]) for number in range(90)), page("Why so?")]
    assert set(removed(texts, against="bench.csv")) == set(range(90))
    assert log()[1] == {
        "id": "1",
        "reason": "contaminated",
        "match_id": "bench.csv:1:question",
        "share": 1,
        "excerpt": "what is it, that YOU would like me to do",
        "kind": "exact",
        "lost": None,
        "file": "docs.jsonl",
        "row": 2,
        "match_file": "bench.csv",
        "match_row": 1,
    }
    said = cli("clean", "docs.jsonl", "--against", "bench.csv", "--out", "out").stderr
    assert "found 2 of 4 items; 1 too short" in said
    assert "sought: question (1), answer (2)" in said
    assert len(removed(texts, against="bench.csv", against_col="answer")) == 30


@pytest.mark.parametrize(
    ("column", "words", "is_sought"),
    [("question", 7, False), ("question", 8, True), ("answer", 19, False), ("answer", 20, True)],
)
def test_an_item_needs_eight_words_and_an_answer_twenty(column, words, is_sought):
    text = new_text(words)
    assert holds(text, [{column: text}]) == is_sought


def test_an_answer_that_the_user_names_is_sought_like_a_question():
    text = new_text(8)
    assert holds(text, [{"answer": text}], against_col="answer")


def test_an_item_does_not_end_inside_a_number():
    question = "Write down the number that comes just after 12"
    assert holds(f"{question}.", [question])
    assert not holds(f"{question}5.", [question])


@pytest.mark.parametrize(("there", "goes"), [(29, False), (30, True)])
def test_an_edited_item_needs_three_fifths_of_its_words(there, goes):
    words = new_words(50)
    assert holds(" ".join(words[:there]), [" ".join(words)]) == goes


@pytest.mark.parametrize(("run", "goes"), [(2, False), (3, True)])
def test_those_stand_in_runs_of_three(run, goes):
    words = new_words(60)
    assert holds(changed(words, range(12, 60, run + 1)), [" ".join(words)]) == goes


@pytest.mark.parametrize(("size", "goes"), [(11, False), (12, True)])
def test_an_item_of_under_80_bytes_must_be_whole(size, goes):
    words = new_words(size)
    assert holds(changed(words, [5]), [" ".join(words)]) == goes


@pytest.mark.parametrize(("numbers", "goes"), [("2 3 9", True), ("2 3 8/9", False), ("2 8 9", False)])
def test_a_problem_with_other_numbers_is_another_problem(numbers, goes):
    words = new_words(50)
    item, text = (
        changed(words, dict(zip([10, 20, 30], given.split(), strict=True))) for given in ("2 3 4", numbers)
    )
    assert holds(text, [item]) == goes


@pytest.mark.parametrize("rows", [2, 30])
def test_an_instruction_is_not_the_item(rows):
    instruction = new_text(60)
    questions = [new_text(9) for _ in range(rows)]
    joined = [f"{instruction} {question}" for question in questions]
    for items in (joined, [{"task": instruction, "input": question} for question in questions]):
        assert not holds(f"{instruction} {new_text(9)}", items)
        assert holds(questions[1], items)


def test_an_instruction_beside_short_inputs_is_counted_as_shared():
    instruction = new_text(12)
    write_rows("bench.jsonl", ({"prompt": instruction, "word": new_text(1)} for _ in range(5)))
    summary = opt_prep.clean({"text": [page(instruction)]}, against="bench.jsonl", out="out")
    assert (summary.kept, summary.items, summary.items_shared, summary.items_too_short) == (1, 10, 5, 5)


@pytest.mark.parametrize(("rows", "goes"), [(5, True), (6, False)])
def test_a_phrase_of_six_items_is_shared(rows, goes):
    opening = new_text(40)
    items = [f"{opening} {new_text(9)}" for _ in range(rows)] + [new_text(9) for _ in range(20)]
    assert holds(opening, items) == goes


@pytest.mark.parametrize(
    ("column", "rows", "goes"), [("hint", 2, True), ("hint", 3, False), ("question", 4, True)]
)
def test_a_cell_of_three_rows_is_shared_unless_it_is_their_question(column, rows, goes):
    cell = new_text(12)
    items = [{column: cell if row < rows else new_text(12), "body": new_text(12)} for row in range(10)]
    assert holds(cell, items) == goes


@pytest.mark.parametrize(
    ("stem", "is_stock"),
    [
        ("Which of the following statements is most likely to be correct?", True),
        ("Which of the following is true of young river otters?", True),
        ("Which of the following is true of young river otters in Wales?", False),
    ],
)
def test_a_stock_stem_needs_its_options(stem, is_stock):
    options = [new_text(3) for _ in range(4)]
    items = [{"question": stem, "choices": options}]
    assert holds(f"{stem} A. {new_text(3)} B. {new_text(3)}", items) != is_stock
    assert holds(f"{stem} (a) {' (x) '.join(reversed(options))}", items)


def test_a_stem_with_two_sets_of_options_is_stock_in_any_language():
    stem = "Welche der folgenden Aussagen trifft nach dem heutigen Stand zu?"
    assert not holds(stem, [{"question": stem, "options": new_words(4)} for _ in range(2)])


@pytest.mark.parametrize(
    ("text", "goes"),
    [
        ("Who painted it?<li>Edgar Degas<li>Claude Monet<li>Paul Klee<li>Joan Miró", True),
        ("Who painted it? 1. Edgar Degas 2. Claude Monet 3. Paul Klee 4. Nobody", True),
        ("Who painted it? 1. Edgar Degas 2. Claude Monet 3. Otto Dix 4. Nobody", False),
        ("Who sold it? 1. Edgar Degas 2. Claude Monet 3. Paul Klee 4. Joan Miró", False),
        (f"Who painted it? {'Dots. ' * 200} Edgar Degas, Claude Monet, Paul Klee, Joan Miró", False),
    ],
)
def test_a_short_question_is_found_with_three_of_its_four_options(text, goes):
    item = {
        "question": "Who painted it?",
        "options": ["Edgar Degas", "Claude Monet", "Paul Klee", "Joan Miró"],
    }
    assert holds(text, [item]) == goes


def test_a_contaminated_document_stands_for_no_other():
    text = new_text(200)
    assert removed([f"{text} {QUESTIONS[0]}", text], against={"question": QUESTIONS}).keys() == {0}


def test_an_index_is_a_benchmark_too():
    write_rows("bench.jsonl", ({"id": number, "text": text} for number, text in enumerate(QUESTIONS)))
    opt_prep.mine("bench.jsonl", index="index", out="found")
    assert removed([page(QUESTIONS[1]), page("")], against="index") == {0: "1"}


def test_the_readme_of_a_benchmark_is_no_item():
    notice = "These questions may be used freely for teaching and for research."
    write_rows("bench/test.jsonl", [{"question": QUESTIONS[0]}])
    Path("bench/README.md").write_text(notice)
    assert removed([page(notice), page(QUESTIONS[0])], against="bench") == {1: "test.jsonl:1"}


@pytest.mark.parametrize(
    ("numbers", "changes", "goes"),
    [({2: "12", 4: "30"}, 20, True), ({2: "12", 4: "30"}, 21, False), ({2: "12"}, 20, False)],
)
def test_half_of_its_words_show_an_item_whose_two_numbers_are_there(numbers, changes, goes):
    words = changed(new_words(40), numbers).split()
    places = [place for place in range(7, 40) if place % 3][:changes]
    assert holds(changed(words, places), [" ".join(words)]) == goes
    assert not holds(changed(words, places).replace("12", "13"), [" ".join(words)])


def test_two_of_three_options_are_too_few():
    item = {"question": "Who painted it?", "options": ["Edgar Degas", "Claude Monet", "Paul Klee"]}
    assert not holds("Who painted it? Edgar Degas, Claude Monet or Otto Dix", [item])


@pytest.mark.parametrize(("phrases", "goes"), [(9, False), (10, True)])
def test_a_document_is_compared_with_an_item_of_whose_phrases_it_has_a_twentieth(phrases, goes):
    words = new_words(200)
    assert holds(changed(words, range(phrases + 3, 200, 4)), [" ".join(words)]) == goes
