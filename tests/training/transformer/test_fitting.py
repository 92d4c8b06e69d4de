import random

from opt_prep.training.transformer import fit_pair, share_budget
from tests.training.support import WORDS, document, tiny_tokenizer

TOKENIZER = tiny_tokenizer()
SPECIAL_TOKENS = 3


def fit(source, target, budget):
    return tuple(
        " ".join(side.sentences) for side in fit_pair((source, target), TOKENIZER, budget + SPECIAL_TOKENS)
    )


def test_the_longer_side_loses_its_lowest_scored_sentences():
    source = document("s0 s0", "s1 s1", "s2 s2", "s3 s3", scores=[0.2, 0.1, 0.3, 0.9])
    target = document("t0", "t1", scores=[0.0, 0.0])
    assert fit(source, target, 10) == ("s0 s0 s1 s1 s2 s2 s3 s3", "t0 t1")
    assert fit(source, target, 8) == ("s0 s0 s2 s2 s3 s3", "t0 t1")
    assert fit(source, target, 5) == ("s2 s3 s3", "t0 t1")
    assert fit(target, source, 4) == ("t0 t1", "s3 s3")


def test_an_empty_side_leaves_all_the_room_to_the_other():
    assert fit(document(), document("t0 t1 t2 t3"), 3) == ("", "t0 t1 t2")


def test_the_budget_is_shared_as_by_taking_one_token_at_a_time():
    for source in range(12):
        for target in range(12):
            left = [source, target]
            while sum(left) > 9:
                left[left[1] > left[0]] -= 1
            assert share_budget(source, target, 9) == tuple(left)


def test_falling_scores_give_ordinary_truncation():
    chance = random.Random(0)
    for _ in range(50):
        sides = [
            [" ".join(chance.choices(WORDS, k=chance.randint(1, 6))) for _ in range(chance.randint(1, 9))]
            for _ in range(2)
        ]
        expected = TOKENIZER(*map(" ".join, sides), truncation="longest_first", max_length=23)
        assert TOKENIZER(*fit(document(*sides[0]), document(*sides[1]), 20)) == expected
