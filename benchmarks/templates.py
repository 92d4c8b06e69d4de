"""What text that documents share does to the scores, and how much of that `common` and `--ignore` undo."""

import shutil
import tempfile
import textwrap
from collections.abc import Iterator
from pathlib import Path

import opt_prep
from benchmarks.timing import print_table
from benchmarks.workloads import data_folder

_TEMPLATES = (
    "This copy was issued to {name} on {day} March by the university library. "
    "It may be read for private study and for research only. "
    "Nobody may sell, lend or publish it without written permission. "
    "Please report missing pages to the service desk on the ground floor.",
    "The firm of {name} accepts no liability for errors in this page. "
    "Its contents were last reviewed on {day} October and may since have changed. "
    "Nothing here amounts to legal or financial advice. "
    "Readers who rely on these statements do so entirely at their own risk.",
)
_NAMES = ("Alder", "Birch", "Cedar", "Hazel", "Larch", "Maple", "Rowan")
_PROMPTS = {
    "a": "Explain what inheritance means in object-oriented programming.",
    "b": "Explain the PageRank algorithm that the Google search engine uses.",
    "c": "Explain the vector space model for information retrieval.",
    "d": "Explain Bayes' theorem from probability theory.",
    "e": "Explain what dynamic programming is and which problems it solves.",
}
_INSTRUCTIONS = "Write between 200 and 300 words, and hand your answer in before the end of the week."


def _add_templates(corpus: Path) -> None:
    """At the end, so that PAN's offsets stay right."""
    for number, path in enumerate(sorted(corpus.glob("s*/*.txt"))):
        template = _TEMPLATES[number % 2].format(name=_NAMES[number % len(_NAMES)], day=1 + number % 28)
        path.write_bytes(path.read_bytes() + f"\n\n{textwrap.fill(template, 50 + number % 30)}".encode())


def _add_prompts(corpus: Path) -> None:
    """An answer's file name ends with its task's letter."""
    for path in corpus.glob("docs/g*.txt"):
        path.write_bytes(f"{_PROMPTS[path.stem[-1]]} {_INSTRUCTIONS}\n\n".encode() + path.read_bytes())


def _rows(title: str, pairs: Path, common: Path) -> Iterator[dict[str, str]]:
    opt_prep.common(pairs, out=common)
    for suffix, ignore in (("", ()), (", after `common`", common)):
        metrics = opt_prep.evaluate(pairs, bootstrap=0, passages=True, ignore=ignore)["results"][0]["metrics"]
        names = ("score_auc", "source_recall", "target_recall", "plagdet")
        yield {
            "documents": title + suffix,
            **{name: f"{metrics[name]['value']:.3f}" for name in names if name in metrics},
        }


def main(folder: Path) -> None:
    pan = shutil.copytree(data_folder() / "pan13" / "train", folder / "train")
    answers = shutil.copytree(data_folder() / "short-answers", folder / "answers")
    rows = list(_rows("PAN", pan, folder / "pan.txt"))
    _add_templates(pan)
    rows += _rows("PAN with templates", pan, folder / "templates.txt")
    rows += _rows("short answers", answers / "pairs.csv", folder / "answers.txt")
    _add_prompts(answers)
    rows += _rows("short answers with prompts", answers / "pairs.csv", folder / "prompts.txt")
    print_table("Templates", rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
