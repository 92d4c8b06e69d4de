"""Pairs and collections made from the rewrites and translations of `meaning/`."""

import json
import random

import numpy as np

import opt_prep
from benchmarks.workloads import data_folder
from opt_prep.review.metrics import tally_passages

KINDS = ("gpt4", "essays", "maths", "translated")


def rows_of(name: str) -> list[dict]:
    return list(
        map(json.loads, (data_folder() / "meaning" / f"{name}.jsonl").read_text("utf-8").splitlines())
    )


def passages_of(pairs: list[dict], **options: object) -> list[list[dict]]:
    columns = {side: [pair[side] for pair in pairs] for side in ("source", "target")}
    return opt_prep.select_table(columns, passages=True, selector="lead", **options)["passages"].to_pylist()


def plagdet(pairs: list[dict], found: list[list[dict]]) -> float:
    tallies = [
        tally_passages(
            [(case[:2], case[2:]) for case in pair["cases"]],
            [[(each[f"{side}_start"], each[f"{side}_end"]) for side in ("source", "target")] for each in own],
        )
        for pair, own in zip(pairs, found, strict=True)
    ]
    cases, covered, detections, right, met, meetings = np.sum(tallies, axis=0)
    precision, recall = right / max(detections, 1), covered / cases
    return 2 * precision * recall / (precision + recall + 1e-12) / np.log2(1 + max(meetings / max(met, 1), 1))


def planted_questions(seed: int = 0) -> list[tuple[str, int, int]]:
    """Each reworded maths question among three other texts, with its start and its end."""
    chance, others, found = random.Random(seed), [row["original"] for row in rows_of("rewrites-gpt4")], []
    for row in rows_of("rewrites-maths"):
        first, *rest = chance.sample(others, 3)
        found.append(
            (
                "\n\n".join([first, row["rewritten"], *rest]),
                len(first) + 2,
                len(first) + 2 + len(row["rewritten"]),
            )
        )
    return found
