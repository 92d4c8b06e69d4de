"""`--meaning`, with the default models."""

import json
import sys

import pytest
from sentence_transformers import SentenceTransformer

import opt_prep
from opt_prep.base.settings import DEFAULT_ENCODER
from opt_prep.matching import embedding
from opt_prep.runs import description
from tests import languages
from tests.mining.support import pairs_in, rows_of, write_documents
from tests.prose import Writer

ORIGINAL = [
    "The harbour was built in 1820 by merchants who wanted to ship wool to the continent.",
    "Within forty years the river had filled it with so much mud that large ships could not enter.",
    "The town council bought a steam dredger, but the machine broke down in its first winter.",
    "Trade moved to a deeper port in the north, and the warehouses were left empty.",
    "Today the old basin is a nature reserve where herons and otters hunt for fish.",
]
REWRITE = [
    "Traders hoping to export fleece across to Europe constructed the port in 1820.",
    "Four decades later, silt from the river was keeping bigger vessels from coming in.",
    "Councillors purchased a steam-powered dredging boat, which failed before its first spring.",
    "Commerce shifted northwards to deeper docks, leaving the storehouses abandoned.",
    "Now the former dock serves as a wildlife sanctuary, with otters and herons fishing there.",
]
GERMAN = [
    "Der Hafen wurde 1820 von Kaufleuten gebaut, die Wolle auf den Kontinent verschiffen wollten.",
    "Nach vierzig Jahren hatte der Fluss ihn so verschlammt, dass große Schiffe nicht einlaufen konnten.",
    "Der Stadtrat kaufte einen Dampfbagger, aber die Maschine ging im ersten Winter kaputt.",
    "Der Handel zog in einen tieferen Hafen im Norden, und die Lagerhäuser blieben leer.",
    "Heute ist das alte Becken ein Naturschutzgebiet, in dem Reiher und Otter nach Fischen jagen.",
]
SAME_SUBJECT = (
    "A modern harbour handles containers around the clock. Cranes lift them onto hourly trains. "
    "Pilots board each tanker far out at sea. Customs officers inspect little of the cargo. "
    "The fees depend on a ship's length and on how long it stays."
)
BAKING = (
    "Sourdough needs only flour, water and salt. The starter is fed every morning until it doubles. "
    "A long cold proof makes the crust blister. Bake the loaf in a covered pot for half an hour."
)
CHESS = (
    "A pawn that reaches the last rank is promoted. Castling is allowed only if the king has not moved. "
    "Most beginners bring out the queen too early. Endgames reward patience and counting."
)
GERMAN_MORE = (
    "Sauerteig braucht nur Mehl, Wasser und Salz. Der Ansatz wird jeden Morgen gefüttert, bis er sich "
    "verdoppelt. Eine lange kalte Gare gibt der Kruste Blasen. Backe das Brot eine halbe Stunde im Topf. "
    "Ein Bauer, der die letzte Reihe erreicht, wird befördert. Die Rochade ist nur erlaubt, wenn der König "
    "sich nicht bewegt hat. Die meisten Anfänger ziehen die Königin zu früh. "
    "Endspiele belohnen Geduld und Zählen."
)
ARTICLE, ESSAY, TRANSLATION = " ".join(ORIGINAL), f"{BAKING} {' '.join(REWRITE)} {CHESS}", " ".join(GERMAN)
LONG_ENGLISH = " ".join([languages.ENGLISH, languages.MORE_ENGLISH, BAKING, CHESS] * 3)
LONG_GERMAN = " ".join([GERMAN_MORE, languages.GERMAN] * 4)
tiers = pytest.mark.parametrize("tier", ["fast", "full"])


def found(source, target, **options):
    passages = opt_prep.select(source, target, passages=True, **options).passages
    return [(each.kind, source[each.source_start : each.source_end]) for each in passages]


@tiers
def test_a_rewrite_and_a_translation_are_found_and_a_text_on_the_same_subject_is_not(tier):
    assert found(ESSAY, ARTICLE) == found(TRANSLATION, ARTICLE) == []
    assert found(ESSAY, ARTICLE, meaning=tier) == [("reworded", " ".join(REWRITE))]
    # Token vectors alone need more than five sentences.
    german, english = (
        (TRANSLATION, ARTICLE)
        if tier == "full"
        else (f"{TRANSLATION} {GERMAN_MORE}", f"{ARTICLE} {BAKING} {CHESS}")
    )
    assert found(german, english, meaning=tier) == [("translated", german)]
    assert found(SAME_SUBJECT, ARTICLE, meaning=tier) == found("", ARTICLE, meaning=tier) == []


@tiers
@pytest.mark.parametrize("change", [str.upper, str.title])
def test_letter_case_does_not_hide_a_translation(tier, change):
    assert found(change(TRANSLATION), ARTICLE, meaning=tier) == [("translated", change(TRANSLATION))]


@tiers
@pytest.mark.parametrize(
    ("essay", "copy", "article"),
    [
        (f"{LONG_ENGLISH}\n\n{TRANSLATION}", TRANSLATION, ARTICLE),
        (f"{ARTICLE}\n\n{LONG_GERMAN}", ARTICLE, TRANSLATION),
    ],
    ids=["in English", "in German"],
)
def test_a_translation_is_found_beside_a_longer_part_in_the_language_of_its_original(
    tier, essay, copy, article
):
    assert found(essay, article, meaning=tier) == [("translated", copy)]
    assert found(article, essay, meaning=tier) == [("translated", article)]


def test_a_foreign_stretch_changes_neither_the_kind_of_a_rewrite_beside_it_nor_another_pair_s_row():
    mixed = f"{ESSAY} {LONG_ENGLISH}\n\n{languages.SPANISH}"
    assert [kind for kind, _ in found(mixed, ARTICLE, meaning="fast")] == ["reworded"]
    alone, beside = (
        opt_prep.select_table(
            {"source": sources, "target": [ARTICLE] * len(sources)}, meaning="fast", passages=True, links=True
        )
        for sources in ([ESSAY], [ESSAY, mixed])
    )
    assert alone.to_pylist()[0] == beside.to_pylist()[0]


def test_mine_finds_a_translation_in_a_collection_whose_documents_all_pass_for_english(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_documents("library", {"article": ARTICLE, "ports": SAME_SUBJECT})
    write_documents("class", {"essay": f"{LONG_ENGLISH}\n\n{TRANSLATION}"})
    opt_prep.mine("class", against="library", meaning="fast", out="found")
    assert pairs_in("found") == [("class/essay.txt", "library/article.txt")]
    assert set(opt_prep.open_results("found").documents()["lang"].to_pylist()) == {"en"}


@tiers
def test_a_copy_keeps_its_exact_edges(tier):
    source = f"{BAKING} As we know, {ARTICLE[4:]} {CHESS}"
    assert found(source, ARTICLE, meaning=tier) == found(source, ARTICLE) == [("copied", ARTICLE[4:])]


@tiers
def test_links_follow_a_translation_whose_sentences_are_joined_and_moved(tier):
    target = [GERMAN[3], GERMAN[4], f"{GERMAN[0]} {GERMAN[1]}", GERMAN[2]]
    links = opt_prep.select(ORIGINAL, target, links=True, meaning=tier).links
    assert [(each.source, each.target) for each in links] == [(0, 2), (1, 2), (2, 3), (3, 0), (4, 1)]


def test_the_encoder_keeps_a_sentence_that_shares_no_word():
    source = f"{BAKING} The physician examined the child in hospital and prescribed medicine. {CHESS}"
    target = "A doctor at the clinic checked on a young patient, then gave him drugs."
    assert "physician" not in opt_prep.select(source, target, k=1).source_text
    assert "physician" in opt_prep.select(source, target, k=1, meaning="full").source_text


@tiers
def test_a_row_depends_only_on_its_pair_and_ranks_record_the_model(tier, tmp_path):
    pairs = [(ESSAY, ARTICLE), (TRANSLATION, ARTICLE), (Writer().text(300), ESSAY), (ARTICLE, ESSAY)]
    lines = (json.dumps({"source": source, "target": target}) for source, target in pairs)
    (tmp_path / "pairs.jsonl").write_text("\n".join(lines))
    options = {"passages": True, "links": True, "meaning": tier}
    for rank in (0, 1):
        opt_prep.select_files(
            tmp_path / "pairs.jsonl", out=tmp_path / "out", rank=rank, world_size=2, **options
        )
    for row, (source, target) in zip(rows_of(tmp_path / "out"), pairs, strict=True):
        (alone,) = opt_prep.select_table({"source": [source], "target": [target]}, **options).to_pylist()
        assert all(row[name] == alone[name] for name in ("passages", "source_indices", "target_indices"))
        assert row["score"] == pytest.approx(alone["score"], abs=1e-4)
    assert (
        embedding.load_encoder(DEFAULT_ENCODER).revision in (tmp_path / "out" / description.RUN).read_text()
    )


def test_an_encoder_may_be_an_object_and_sees_each_sentence_once(tmp_path, monkeypatch):
    model, seen = SentenceTransformer(DEFAULT_ENCODER), []

    class Counting:
        def encode(self, sentences):
            seen.extend(sentences)
            return model.encode(sentences)

    monkeypatch.setattr(embedding, "users_file", lambda name: tmp_path / name)
    for encoder in (model, Counting(), Counting()):
        assert [kind for kind, _ in found(ESSAY, ARTICLE, meaning="full", encoder=encoder)] == ["reworded"]
    assert seen.count(REWRITE[0]) == 1


def test_fast_needs_no_torch_and_a_missing_extra_or_model_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    assert found(ESSAY, ARTICLE, meaning="fast")
    with pytest.raises(opt_prep.OptPrepError, match="'embedding' extra"):
        found(ESSAY, ARTICLE, meaning="full")
    with pytest.raises(opt_prep.OptPrepError, match="save the model with"):
        found(ESSAY, ARTICLE, meaning="fast", encoder=str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(opt_prep.OptPrepError, match="Without a network"):
        found(ESSAY, ARTICLE, meaning="fast", encoder="no/such-model")


@pytest.fixture
def course(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_documents("library", {"article": ARTICLE, "ports": SAME_SUBJECT})
    write_documents("class", {"essay": f"{Writer().text(200)}\n\n{ESSAY}", "german": TRANSLATION})


def test_mine_finds_one_rewritten_paragraph_in_a_long_document_and_an_index_keeps_the_vectors(
    course, cli, tmp_path
):
    assert "--meaning" in cli("mine", "class", "--against", "library", "--out", "words").stderr
    assert pairs_in("words") == []
    expected = [(f"class/{name}.txt", "library/article.txt") for name in ("essay", "german")]
    opt_prep.mine("class", against="library", index="index", meaning="full", out="first")
    assert list((tmp_path / "index").rglob("*.vectors"))
    opt_prep.mine("class", against="index", meaning="full", out="second")
    assert pairs_in("first") == pairs_in("second") == expected


@tiers
def test_a_prepared_library_finds_a_rewrite_and_a_translation_and_no_text_on_the_same_subject(tier):
    documents = {"empty": "", "article": ARTICLE, "twin": ARTICLE, "owls": languages.ENGLISH}
    library = opt_prep.prepare(documents, meaning=tier)
    english_bytes = library.nbytes
    assert english_bytes > opt_prep.prepare(documents).nbytes
    for text, kind in [(ESSAY, "reworded"), (TRANSLATION, "translated")]:
        assert opt_prep.prepare(documents).mine(text).num_rows == 0
        (row,) = library.mine(text).to_pylist()
        (passage,) = row["passages"]
        assert (row["target_id"], passage["kind"]) == ("article", kind)
        assert passage["evidence"] >= 1
    assert library.nbytes > english_bytes
    assert library.mine(SAME_SUBJECT).num_rows == library.mine("").num_rows == 0
    assert opt_prep.prepare({"empty": ""}, meaning=tier).mine(ESSAY).num_rows == 0


@pytest.mark.parametrize("sources", [[""], ["", ESSAY]])
@pytest.mark.parametrize("library", [None, [""], [ARTICLE]])
def test_mine_takes_documents_without_a_window(sources, library, tmp_path):
    def table(texts):
        return {"id": [f"{len(texts)}-{number}" for number in range(len(texts))], "text": texts}

    against = {"against": table(library)} if library else {}
    summary = opt_prep.mine(table(sources), meaning="fast", out=tmp_path / "out", **against)
    assert summary.rows == (ESSAY in sources and library == [ARTICLE])
    assert not [*tmp_path.rglob("*.cells"), *tmp_path.rglob("*.near")]


def test_mine_finds_the_same_in_many_segments_and_cells(course, monkeypatch):
    writer = Writer(3)
    write_documents("library", {f"other-{number}": writer.text(30) for number in range(20)})
    write_documents("class", {f"other-{number}": writer.text(30) for number in range(10)})
    opt_prep.mine("class", originals="library", meaning="fast", out="whole")
    monkeypatch.setattr("opt_prep.mining.segments.FEWEST_BYTES", 5000)
    monkeypatch.setattr("opt_prep.mining.cells.COMPARED", 64)
    opt_prep.mine("class", originals="library", meaning="fast", out="parts", jobs=2)
    assert ("class/essay.txt", "library/article.txt") in pairs_in("parts")
    assert pairs_in("parts") == pairs_in("whole")


def test_clean_removes_the_holders_of_a_reworded_or_translated_item(course):
    assert opt_prep.clean("class", against="library", out="words").contaminated == 0
    assert opt_prep.clean("class", against="library", meaning="full", out="meaning").contaminated == 2


def test_audit_finds_a_translation_across_splits(tmp_path):
    rows = [(ARTICLE, BAKING, "train"), (TRANSLATION, CHESS, "test")]
    lines = (json.dumps({"source": a, "target": b, "label": 0, "split": split}) for a, b, split in rows)
    (tmp_path / "set.jsonl").write_text("\n".join(lines))
    assert not opt_prep.audit(tmp_path / "set.jsonl")["leak"]
    assert opt_prep.audit(tmp_path / "set.jsonl", meaning="full")["leak"]


@pytest.mark.parametrize("as_lists", [False, True])
def test_a_document_that_recurs_in_a_batch_gets_the_passages_that_it_gets_alone(as_lists):
    sources = [ESSAY, SAME_SUBJECT, ESSAY, " ".join(REWRITE)]
    targets = [SAME_SUBJECT, ARTICLE, ARTICLE, ARTICLE]
    if as_lists:
        sources = [
            REWRITE,
            [" ".join(REWRITE[:2]), *REWRITE[2:]],
            REWRITE,
            ["".join(REWRITE[:2]), *REWRITE[2:]],
        ]
        targets = [ORIGINAL] * 4

    def passages(pairs):
        table = {"source": sources[pairs], "target": targets[pairs]}
        return opt_prep.select_table(table, passages=True, meaning="fast")["passages"].to_pylist()

    together = passages(slice(None))
    assert together == [passages(slice(pair, pair + 1))[0] for pair in range(4)]
    assert together[2]
