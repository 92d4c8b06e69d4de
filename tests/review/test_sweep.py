import json

from opt_prep.base.read_options import ReadOptions
from opt_prep.base.settings import Settings
from opt_prep.corpus.discovery import open_inputs
from opt_prep.matching.presets import resolve
from opt_prep.review.evaluating import evaluate_inputs

ENGLISH = "The owls of the northern forest hunt at night, and they sleep in the old trees during the day."
GERMAN = "Die Eulen des nördlichen Waldes jagen in der Nacht, und sie schlafen am Tag in den alten Bäumen."


def test_pairs_in_several_languages_keep_their_order(tmp_path):
    texts, labels = [ENGLISH, GERMAN, f"{ENGLISH} {ENGLISH}", f"{GERMAN} {GERMAN}"], [1, 0, 1, 0]
    rows = (
        {"source": text, "target": text, "label": label} for text, label in zip(texts, labels, strict=True)
    )
    (path := tmp_path / "pairs.jsonl").write_text("\n".join(map(json.dumps, rows)))
    found = evaluate_inputs(open_inputs([path], ReadOptions()), [resolve(Settings())])
    english, german = (2 * len(text.encode()) for text in (ENGLISH, GERMAN))
    assert found.candidates[0].measures["text_read"].tolist() == [english, german, 2 * english, 2 * german]
    assert found.pairs.columns["class"].tolist() == labels
