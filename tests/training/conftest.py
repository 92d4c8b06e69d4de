from importlib.util import find_spec

import pytest

if not all(find_spec(name) for name in ("torch", "transformers", "accelerate")):
    collect_ignore_glob = ["*"]


@pytest.fixture(scope="session")
def support():
    from tests.training import support

    return support


@pytest.fixture(autouse=True)
def one_thread_and_no_hub(monkeypatch):
    import huggingface_hub.constants
    import torch

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="session")
def bert(support, tmp_path_factory):
    return support.tiny_model(tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="session")
def selected(support, tmp_path_factory):
    """Two sentences a side, and only a train split."""
    return support.make_shards(tmp_path_factory.mktemp("selected"), "--k", 2, train=support.topic_pairs(200))


@pytest.fixture(scope="session")
def whole(support, tmp_path_factory):
    """Whole documents in three splits."""
    return support.make_shards(
        tmp_path_factory.mktemp("whole"),
        *("--selector", "lead", "--k", "all"),
        train=support.topic_pairs(160),
        validation=support.topic_pairs(24, seed=1),
        test=support.topic_pairs(40, seed=2),
    )


@pytest.fixture(scope="session")
def trained(support, selected, bert, tmp_path_factory):
    """A finished run, and what the command printed."""
    out = tmp_path_factory.mktemp("trained") / "run"
    return out, support.succeed("train", selected, "--model", bert, "--out", out, "--lr", 5e-3, "--epochs", 4)
