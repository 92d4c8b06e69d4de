import textwrap

import pytest

from opt_prep.runs.references import reference_spans

OWN = (
    "The river changed its bed twice in one lifetime, and each time the mills had to be moved after it. "
    "Few of the owners could bear that cost, so the trade passed to the towns further down the valley."
)
# All of these works are made up.
SURE = {
    "APA": "Weir, T. J., & de Vries, K. (2014). Mills on a moving river. Rural History, 25(2), 101-119.",
    "APA, a book": "Weir, T. (2014). Mills on a moving river: Water and work in the uplands. Fenland Press.",
    "APA, an institution": "Office of Inland Waters. (2019, May 3). How rivers move. https://example.org/rivers",
    "APA, no date": "Weir, T. (n.d.). Mills on a moving river. Fenland Press.",
    "Harvard": "Weir, T.J. and Lock, P., 2014. Mills on a moving river. 2nd ed. Leeds: Fenland Press.",
    "Harvard, no stops": "Weir, TJ 2014, Mills on a moving river, Fenland Press, Leeds, pp. 3-9.",
    "MLA": "Weir, Tom. Mills on a Moving River. Fenland Press, 2014.",
    "MLA, a page": 'Weir, Tom, and Pia Lock. "How Rivers Move." Waterways, 3 May 2019, www.example.org.',
    "MLA, the same author": "———. Water and Work in the Uplands. Fenland Press, 2016.",
    "Chicago": 'Weir, Tom. 2014. "Mills on a Moving River." Rural History 25 (2): 101-19.',
    "Chicago, a note": "3. Tom Weir, Mills on a Moving River (Leeds: Fenland Press, 2014), 45.",
    "IEEE": '[4] T. J. Weir and P. Lock, "Sensing silt in mill races," Water Eng., vol. 3, pp. 1-9, 2014.',
    "Vancouver": "12. Weir TJ, Lock P. Lung disease among millers. Rural Med. 2014 Mar;25(2):101-19.",
    "Vancouver, one author": "Weir T. Lung disease among millers. Rural Med. 2014;25:101-19.",
    "Nature": "7. Weir, T. J. et al. Rivers move faster than thought. Hydrology 25, 101-119 (2014).",
    "ACL": "Tom Weir and Pia Lock. 2014. Parsing the ledgers of mills. In Proceedings of Ledgers.",
    "OSCOLA": "Weir T, The Law of Mill Streams (2nd edn, Fenland 2014)",
    "German": "Wehr, Thomas (2014): Mühlen am wandernden Fluss. Kassel: Auenverlag.",
    "German, year last": "Wehr, Thomas: Mühlen am wandernden Fluss, Kassel 2014.",
    "ABNT": "AÇUDE, Tomás. Moinhos de um rio que anda. São Paulo: Várzea, 2014.",
    "Turkish": "Değirmenci, Ö. (2014). Yürüyen nehrin değirmenleri. İstanbul: Ova Yayınları.",
    "GOST": "1. Мельников Т.И. Мельницы на блуждающей реке. – М.: Пойма, 2014. – 212 с.",
    "Greek": "Μυλωνάς, Θ. (2014). Οι μύλοι του ποταμού. Αθήνα: Κάμπος.",
    "GB/T": "[1] 王河, 李磨. 河流改道与水磨的迁移[J]. 乡村史研究, 2014, 25(2): 101-119.",
    "Taiwanese": "王河（2014）。河流改道與水磨的遷移。台北：平原出版社。",
    "Japanese": "川田太郎（2014）『動く川と水車』平野書房．",
    "Chinese, a note": "王河：《河流改道与水磨》，北京：平原出版社，2014年，第12页。",
    "Polish": "Młynarz T., Młyny nad wędrującą rzeką, Równina, Kraków 2014, s. 12.",
    "Korean": "김하천(2014). 움직이는 강과 물레방아. 서울: 들녘사.",
    "Arabic": "الطحان، سامي. (2014). طواحين النهر المتحرك. القاهرة: دار السهل.",
}
PROSE = [
    "The first mill was built in 1791, and the second in 1804.",
    "In 1840, Parliament bought the weir. By 1852, Leeds had no mill left.",
    "Weir (2014) argues that the mills followed the river.",
    "Weir and Lock (2014, p. 4) found no trace of the older mills.",
    "Weir, T. (2014) argues that the mills followed the river.",
    "However, Weir and Lock disagree with most of this account (Weir & Lock, 2014, pp. 3-4).",
    'The mills "simply followed the water" (Weir, 2014).',
    "The same is said by Weir (2014).",
    "The weir gave way on March 3, 1840.",
    "Thomas J. Weir was born in Leeds, Yorkshire, in 1841.",
    "1. The ledgers begin in 1791 and break off in 1840.",
    "Die Mühle wurde im Jahr 1791 gebaut. Wehr (2014) hält sie für älter.",
    "Мельница была построена в 1791 г. и сгорела в 1840 г.",
    "王河（2014）认为，水磨是随着河流迁移的。",
    "他在《水磨记》（1791）中写到了这条河。",
    f"Weir, T. (2014). {OWN} {OWN}",
]


def marked(text):
    return [text[start:end] for start, end in reference_spans(text)]


@pytest.mark.parametrize("style", SURE)
def test_an_entry_needs_no_heading(style):
    assert marked(f"{OWN}\n\n{SURE[style]}\n\n{OWN}") == [SURE[style]]


@pytest.mark.parametrize("between", ["\n", "\r\n", "\n\n"])
@pytest.mark.parametrize(("width", "hanging"), [(60, ""), (72, "    "), (80, ""), (1000, "")])
def test_a_list_however_it_is_typed(between, width, hanging):
    entries = [textwrap.fill(entry, width, subsequent_indent=hanging) for entry in SURE.values()]
    listed = "VI. REFERENCES" + between + between.join(entries)
    assert marked(f"{OWN}\n\n{listed}\n\nAppendix\n\n{OWN} That was in 1840.") == [listed]


@pytest.mark.parametrize("heading", ["", "References", "2. Sources", "Literature review"])
@pytest.mark.parametrize("sentence", PROSE)
def test_prose_with_years_is_no_reference(sentence, heading):
    assert marked("\n\n".join([OWN, heading, *[sentence] * 4])) == []


def test_a_heading_vouches_for_entries_without_authors():
    listed = "https://example.org/rivers\nHow rivers move. Waterways, 2019."
    assert marked(f"{OWN}\n\nBronnen\n\n{listed}") == [f"Bronnen\n\n{listed}"]
    assert marked(f"{OWN}\n\n{listed}") == []


def test_three_likely_entries_vouch_for_each_other():
    entries = ["Meunier, Thomas, Les moulins de la rivière, Lyon, La Plaine, 2014."] * 3
    assert marked("\n\n".join(entries)) == ["\n\n".join(entries)]
    assert marked("\n\n".join(entries[:2])) == []


def test_one_entry_does_not_vouch_for_a_table_of_dates():
    dates = "\n\n".join(["mill rebuilt, 1804."] * 3)
    assert marked(f"{SURE['MLA']}\n\n{dates}") == [SURE["MLA"]]


@pytest.mark.parametrize(("length", "spans"), [(196, 1), (197, 2)])
def test_the_notes_of_an_annotated_list_are_prose(length, spans):
    assert len(marked(f"{SURE['MLA']}\n\n{'x' * length}\n\n{SURE['APA']}")) == spans


@pytest.mark.parametrize(("lead", "most"), [("Weir, T. (2014).", 40), ("Sources\n\nhttps://example.org", 24)])
def test_an_entry_holds_no_more_prose_than_a_title(lead, most):
    assert marked(lead + " word" * most)
    assert not marked(lead + " word" * (most + 1))


def test_lines_that_end_in_a_carriage_return():
    assert marked(f"{OWN}\r\r{SURE['MLA']}\r") == [SURE["MLA"]]
