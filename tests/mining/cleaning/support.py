import itertools
import json
from pathlib import Path

import opt_prep

_SYLLABLES = [consonant + vowel for consonant in "bdfgklmprsvz" for vowel in "aeiou"]
_unused_words = iter(())


def start_words_again():
    """So that a test has the same words whichever ran before it."""
    global _unused_words
    _unused_words = map("".join, itertools.product(_SYLLABLES, repeat=3))


def new_words(count):
    """Words of six letters that no other text has, so that a share can be counted exactly."""
    return list(itertools.islice(_unused_words, count))


def new_text(count):
    return " ".join(new_words(count))


def changed(words, changes):
    """The text with other words at some places. `changes` maps a place to its word, or lists places."""
    if not isinstance(changes, dict):
        changes = {place: new_text(1) for place in changes}
    return " ".join(changes.get(place, word) for place, word in enumerate(words))


def edited(writer, text, share=0.05):
    return " ".join(
        writer.random.choice(writer.words) if writer.random.random() < share else word
        for word in text.split()
    )


def write_rows(name, rows):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def log(folder="out"):
    return list(map(json.loads, Path(folder, "log.jsonl").read_text().splitlines()))


def removed(texts, **options):
    """The place of each removed text or row, with the id of what it matched."""
    rows = (text if isinstance(text, dict) else {"text": text} for text in texts)
    write_rows("docs.jsonl", ({"id": number} | row for number, row in enumerate(rows)))
    opt_prep.clean("docs.jsonl", out="out", overwrite=True, **options)
    return {int(entry["id"]): entry["match_id"] for entry in log()}
