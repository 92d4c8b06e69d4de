import numpy as np
import pytest

from opt_prep import UsageError
from opt_prep.base.settings import Settings
from opt_prep.matching.presets import PRESETS
from opt_prep.matching.selectors import SELECTORS


@pytest.mark.parametrize(
    "bad",
    [
        {"eps": 0},
        {"eps": 1.5},
        {"eps": float("nan")},
        {"k": 0},
        {"k": 2.5},
        {"k": True},
        {"reg": float("inf")},
        {"iters": 0},
        {"preset": "best"},
        {"spacy_model": "en_core_web_sm"},
        {"invert": True, "k": "all"},
    ],
)
def test_a_bad_value_names_its_option(bad):
    with pytest.raises(UsageError, match="--" + next(iter(bad)).replace("_", "-")):
        Settings(**bad)


def test_an_unknown_name_is_refused():
    with pytest.raises(UsageError, match="unknown option epsilon"):
        Settings.from_dict({"epsilon": 0.5})


def test_numpy_numbers_become_json_values():
    values = Settings(k=np.int64(3), eps=np.float32(0.5)).to_dict()
    assert (type(values["k"]), type(values["eps"])) == (int, float)
    assert Settings.from_dict(values) == Settings(k=3, eps=0.5)


@pytest.mark.parametrize(("name", "table"), [("preset", PRESETS), ("selector", SELECTORS)])
def test_the_choices_are_those_that_exist(name, table):
    assert Settings.declared()[name].choices == tuple(table)
