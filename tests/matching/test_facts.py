import pytest

from opt_prep.matching.facts import facts_of, name_agreement, number_agreement


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("She paid $1,200.00 for 3 goats.", {"1200", "3"}),
        ("Sie zahlte 1.200 Euro für ٣ Ziegen.", {"1200", "3"}),
        ("Twenty-five hens lay twice as many as two hundred fifty ducks.", {"25", "2", "250"}),
        ("Steps: 2. Stir for 3.5 minutes.\n(4) Bake at 180.", {"35", "180"}),
        ("A dozen eggs, a hundred nails, and one of them is bent.", {"12", "100"}),
    ],
)
def test_numbers_are_the_same_in_digits_and_in_words(text, numbers):
    assert facts_of(text).numbers == numbers


def test_a_translation_agrees_and_another_story_does_not():
    story = facts_of("Yesterday the mayor of Lisbon gave Amara 40 boats.")
    translation = facts_of("Gestern gab der Bürgermeister von Lissabon Amara 40 Boote.")
    other = facts_of("Yesterday the mayor of Porto gave Bruno 25 boats.")
    assert number_agreement(story, translation) == (1, 0)
    assert name_agreement(story, translation) == (1, 1)
    assert number_agreement(story, other) == name_agreement(story, other) == (0, 2)
    assert number_agreement(story, translation).balance() == pytest.approx(1 / 3)
    assert number_agreement(story, other).share() == 0
