import pytest

from opt_prep.base.errors import UsageError
from opt_prep.training.recipes import read_recipe
from tests.training.support import ROOT

NAMES = ["matching", "transport", "sentence-count", "plausibility", "faithfulness", "timing"]
PROFILE = '[profiles.small]\ndatasets = ["demo"]\nseeds = 2\n'


@pytest.mark.parametrize("name", NAMES)
def test_each_shipped_recipe_has_both_profiles_and_both_presets(name):
    full, small = (read_recipe(ROOT / "pipelines" / f"{name}.toml", profile) for profile in ("full", "small"))
    assert (full.datasets, full.seeds) == (["aan", "oc", "s2orc", "pan"], 10)
    assert small.datasets == ["pairs:pan13"]
    for recipe in (full, small):
        assert {row.settings.preset for row in recipe.rows if row.settings.k != "all"} == {"paper", "default"}
    assert {row.options.model for row in small.rows} <= {None, "google/bert_uncased_L-2_H-128_A-2"}


def test_options_layer_from_model_to_profile_to_row(tmp_path):
    (tmp_path / "base.toml").write_text(
        "models.m = { epochs = 1, lr = 0.1, batch_size = 1, max_pairs = 1 }\n"
        + PROFILE
        + "train = { lr = 0.2, batch_size = 2, max_pairs = 2 }\n"
    )
    (tmp_path / "r.toml").write_text(
        'include = "base.toml"\nprofiles.small.models.m = { batch_size = 3, max_pairs = 3 }\n'
        '[[rows]]\nname = "a"\nmodel = "m"\ntrain = { max_pairs = 4 }\n',
        encoding="utf-8-sig",
        newline="\r\n",
    )
    (row,) = read_recipe(tmp_path / "r.toml", "small").rows
    assert (row.options.epochs, row.options.lr, row.options.batch_size, row.options.max_pairs) == (
        1,
        0.2,
        3,
        4,
    )
    assert (row.settings.selector, row.settings.k) == ("lead", "all")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("name = ", "cannot be read as UTF-8 TOML.*line 5"),
        ('model = "m"', "row 1: .*missing required field `name`"),
        ('name = "a"\nselct = {}', "row 1: .*unknown field `selct`"),
        ('name = "a"\nselect = 5', "row 1: Expected `object.*got `int`.*select"),
        ('name = "a"\nselect = { k = 0 }', "row 1: --k is 0"),
        ('name = "a"\ntrain = { epoch = 1 }', "row 1: unknown option epoch"),
        ('name = "a"\ntrain = { lr = "fast" }', "row 1: --lr is 'fast', but must be a number"),
        ('name = "a"\ntrain = { seed = 1 }', "row 1: training seeds come from"),
        ('name = "a"\nmodel = "m"', "row 1: unknown model 'm'"),
        ('name = "a"\nprofile = "ful"', "row 1: unknown profile 'ful'"),
        ('name = "a"\nbaseline = "b"', "unknown baseline 'b'"),
        ('name = "a"\n[[rows]]\nname = "a"', "two rows are named 'a'"),
    ],
)
def test_mistakes_name_their_place(row, message, tmp_path):
    (tmp_path / "r.toml").write_text(f"{PROFILE}[[rows]]\n{row}\n")
    with pytest.raises(UsageError, match=rf"r\.toml.*{message}"):
        read_recipe(tmp_path / "r.toml", "small")
