import pytest

TEXTS = {
    "en": "The river had been rising for days before anyone in the village thought of moving the boats. ",
    "de": "Der Fluss stieg schon seit Tagen, bevor jemand in dem Dorf daran dachte, die Boote zu holen. ",
    "ru": "Река поднималась уже несколько дней, и никто в деревне не думал о лодках. ",
    "zh": "河水已经涨了好几天，村里才有人想到把船挪走。",
}


@pytest.mark.parametrize("lang", TEXTS)
@pytest.mark.parametrize("written_in", TEXTS)
def test_only_another_language_is_warned_of(scan, caplog, lang, written_in):
    scan([TEXTS[written_in] * 5], lang=lang)
    assert caplog.text.count("--lang") == (lang != written_in)


def test_a_few_words_are_not_enough_to_judge(scan, caplog):
    scan([TEXTS["de"]])
    assert not caplog.text
