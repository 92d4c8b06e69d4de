import pandas as pd
import pytest

from opt_prep.corpus.in_memory import with_tables_named


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"text": ["Owls hunt."]}, {"text": ["Tides rise."]}),
        ({"text": pd.Categorical(["Owls hunt."])}, {"text": pd.Categorical(["Tides rise."])}),
        ({"id": ["a"], "text": ["b"]}, {"text": ["a"], "id": ["b"]}),
    ],
)
def test_a_name_stands_for_all_that_a_table_holds(one, other):
    assert with_tables_named(one) == with_tables_named(dict(one)) != with_tables_named(other)
