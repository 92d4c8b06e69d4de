"""What a ranker gains in cross-validated R@5 when each fold learns from 10, 30 or 100 labelled pairs."""

import statistics

from benchmarks.timing import print_table
from benchmarks.workloads import data_folder
from opt_prep.base.read_options import ReadOptions
from opt_prep.base.settings import Settings
from opt_prep.corpus.discovery import open_inputs
from opt_prep.review.fitting import cross_validate, read_examples
from opt_prep.runs.job import Job

_DRAWS = 5

if __name__ == "__main__":
    rows = []
    for name in ("aligned/reviews", "aligned/claims", "citations/dev"):
        job = Job(open_inputs([data_folder() / f"{name}.jsonl"], ReadOptions()), Settings())
        sides, row = read_examples(job, None), {"corpus": name}
        for count in (10, 30, 100):
            draws = [cross_validate(sides, job.engine, count, seed) for seed in range(_DRAWS)]
            gains = ([getattr(each, side) for each in draws] for side in ("source", "target"))
            row[f"{count} pairs"] = " / ".join(
                f"{statistics.mean(each.gain for each in own):+.3f}" if own[0] else "-" for own in gains
            )
        rows.append(row)
    print_table("Gain in R@5, source / target", rows)
