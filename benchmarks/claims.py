"""The claims of Yu et al. (2022) and Zhou et al. (2020), as differences between rows of the recipes.

    OPT_PREP_DATA=corpora python -m benchmarks.claims runs/paper

It runs the `small` profile of all six recipes, but for the cells that the folder has already.
"""

import sys
from pathlib import Path

import numpy as np

from benchmarks.citations import with_interval
from benchmarks.timing import print_table
from opt_prep.training.experiments import run_recipe, summarise
from opt_prep.training.recipes import read_recipe

HIERARCHICAL = ["GRU-HAN", "GRU-HAN-CDA", "BERT-HAN", "BERT-HAN-CDA"]
READERS = ["BERT-HAN", "BERT-HAN-CDA"]
# By recipe: pairs of rows. A claim says that the first of a pair has the higher figure.
COMPARISONS = {
    "matching": [
        ("BERT-OPT (hard)", "BERT"),
        *((f"{model}-OPT ({kind})", model) for kind in ("hard", "soft") for model in HIERARCHICAL),
        *((f"{model}-OPT (hard)", f"{model}-OPT (soft)") for model in HIERARCHICAL),
        ("GRU-HAN-CDA", "GRU-HAN"),
        ("BERT-HAN-CDA", "BERT-HAN"),
        ("BERT-OPT (hard, default)", "BERT-OPT (hard)"),
    ],
    "transport": [
        *(("BERT-OPT (eps 0.25)", row) for row in ("BERT-OT", "BERT-SOT", "BERT-OPT (eps 0.75)")),
        *(("BHC-OPT (eps 0.25)", row) for row in ("BHC-OT", "BHC-SOT", "BHC-OPT (eps 0.75)")),
    ],
    "sentence-count": [("BERT-OPT (k 5)", f"BERT-OPT (k {k})") for k in (1, 2, 10)],
    "plausibility": [
        *(("BERT-HAN-CDA-OPT (hard)", f"{model} (attention)") for model in READERS),
        ("BERT-HAN-CDA (attention)", "BERT-HAN (attention)"),
    ],
    "faithfulness": [
        (f"{model} ({kind})", f"{model} (all but selected)")
        for kind in ("all", "selected")
        for model in READERS
    ],
    "timing": [(f"BERT-HAN-CDA-OPT ({kind})", "BERT-HAN-CDA") for kind in ("hard", "soft")],
}


def main(out: Path) -> None:
    for name, comparisons in COMPARISONS.items():
        recipe = read_recipe(Path(__file__).parents[1] / "pipelines" / f"{name}.toml", "small")
        metric = next(iter(recipe.rows[0].metrics))
        results = summarise(recipe, run_recipe(recipe, out))
        by_seed = {result.row: np.array(result.values) for result in results if result.metric == metric}
        rows = []
        for first, second in comparisons:
            if name == "timing":
                difference = with_interval(by_seed[first] / by_seed[second]) + "% of it"
            else:
                difference = with_interval(by_seed[first] - by_seed[second], "+")
            figures = f"{by_seed[first].mean():.3f}, {by_seed[second].mean():.3f}"
            rows.append({"row": first, "against": second, metric: figures, "difference": difference})
        print_table(name, rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
