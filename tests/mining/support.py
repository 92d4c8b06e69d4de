from pathlib import Path

import opt_prep

NOTICE = (
    "Student {} confirms that this essay is the result of independent work. "
    "The faculty may store it and compare it with other essays to detect copying. "
    "Late submissions lose five marks for each working day."
)


def write_documents(folder, texts):
    Path(folder).mkdir(exist_ok=True)
    for name, text in texts.items():
        Path(folder, f"{name}.txt").write_text(text, "utf-8")


def rows_of(folder):
    return [row for batch in opt_prep.read_shards(folder) for row in batch.to_pylist()]


def pairs_in(folder):
    return [(row["source_id"], row["target_id"]) for row in rows_of(folder)]
