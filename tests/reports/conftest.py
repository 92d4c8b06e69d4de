from tests.evaluation.conftest import evaluate, jsonl  # noqa: F401
