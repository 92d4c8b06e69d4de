import json

import pytest


@pytest.fixture
def jsonl(tmp_path):
    """Write records to a JSON Lines file, and return its path."""

    def write(records, name="pairs.jsonl"):
        path = tmp_path / name
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
        return path

    return write


@pytest.fixture
def evaluate(cli):
    """The report of `opt-prep evaluate --json`."""

    def run(*args):
        result = cli("evaluate", "--json", "--bootstrap", 50, *args)
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout, parse_constant=pytest.fail)

    return run
