"""The options that fill `ReadOptions`, shared by the commands that read pairs."""

from typing import Any

import click

from opt_prep.cli.selection_options import stack
from opt_prep.core.read_options import (
    DATASETS,
    ERROR_MODES,
    INPUT_FORMATS,
    LABEL_TYPE_NAMES,
    QUOTINGS,
    SPLIT_NAMES,
    ReadOptions,
)
from opt_prep.core.settings import flag

_OPTIONS: dict[str, dict[str, Any]] = {
    "dataset": {"type": click.Choice(DATASETS), "help": "A named dataset, in place of INPUTS."},
    "data_dir": {
        "metavar": "DIR",
        "help": "Where datasets are.  [default: $OPT_PREP_DATA, or the user's cache]",
    },
    "split": {
        "type": click.Choice(SPLIT_NAMES),
        "help": "The split of the inputs, or the one to read of a dataset's.  [default: from their names]",
    },
    "input_format": {"type": click.Choice(INPUT_FORMATS), "help": "[default: from the name and content]"},
    "encoding": {"metavar": "NAME", "help": "Of text files, such as cp1251.  [default: detected]"},
    "delimiter": {"metavar": "CHAR", "help": "Of CSV files, such as ';' or tab.  [default: detected]"},
    "quoting": {
        "type": click.Choice(QUOTINGS),
        "help": "Whether quotes enclose fields.  [default: detected]",
    },
    "sheet": {"metavar": "NAME", "help": "Of xlsx files.  [default: the one that holds pairs]"},
    "source_col": {"metavar": "COL", "help": "The column of the first document."},
    "target_col": {"metavar": "COL", "help": "The column of the second document."},
    "label_col": {"metavar": "COL", "help": "The column of the label; '' for none."},
    "id_col": {"metavar": "COL", "help": "The column of the pair's id; '' for none."},
    "label_type": {"type": click.Choice(LABEL_TYPE_NAMES), "help": "What labels are."},
    "keep": {"metavar": "COL", "multiple": True, "help": "Carry this column into the output. Repeatable."},
    "docs": {"metavar": "TABLE", "help": "A table of id and text, for pairs that name documents by id."},
    "cross": {"is_flag": True, "help": "Pair every file of one folder with every file of a second."},
    "on_error": {"type": click.Choice(ERROR_MODES), "help": "Stop at a bad row, or record it and go on."},
    "max_record_mb": {"type": int, "help": "Refuse a larger row or document file."},
    "max_json_depth": {"type": int, "help": "Refuse a JSON row that is nested more deeply."},
}


def _option(name: str) -> Any:
    return click.option(flag(name), default=getattr(ReadOptions, name), show_default=True, **_OPTIONS[name])


input_options = stack(map(_option, _OPTIONS))
data_dir_option = _option("data_dir")
