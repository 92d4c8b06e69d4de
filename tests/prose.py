"""Seeded text with the statistics of prose: a few common words, many rare ones, and stop words between."""

import itertools
import random

_STOP_WORDS = ["the", "of", "and", "in", "was", "with", "for"]


class Writer:
    def __init__(self, seed=0, vocabulary=6000):
        self.random = random.Random(seed)
        syllables = [consonant + vowel for consonant in "bdfgklmnprtvz" for vowel in "aiou"]
        spelled = ("".join(self.random.choices(syllables, k=3)) + "k" for _ in range(vocabulary))
        self.words = list(dict.fromkeys(spelled))
        self._totals = list(itertools.accumulate(1 / (rank + 20) for rank in range(len(self.words))))

    def sentence(self, words=None):
        chosen = self.random.choices(
            self.words, cum_weights=self._totals, k=words or self.random.randint(8, 14)
        )
        parts = [
            f"{self.random.choice(_STOP_WORDS)} {word}" if self.random.random() < 0.6 else word
            for word in chosen
        ]
        return " ".join(parts).capitalize() + "."

    def sentences(self, count):
        return [self.sentence() for _ in range(count)]

    def text(self, count):
        return " ".join(self.sentences(count))

    def reword(self, sentence, share=0.3):
        """Replace this share of the words, and swap some neighbours."""
        words = [
            self.random.choice(self.words) if self.random.random() < share else word
            for word in sentence.lower().rstrip(".").split()
        ]
        for place in self.random.sample(range(1, len(words)), 2):
            words[place - 1], words[place] = words[place], words[place - 1]
        return " ".join(words).capitalize() + "."
