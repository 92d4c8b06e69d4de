import json
import shutil

import pytest

import opt_prep
from tests.prose import Writer


def write_splits(folder, **splits):
    folder.mkdir(exist_ok=True)
    for name, pairs in splits.items():
        lines = (json.dumps(dict(zip(("source", "target", "label"), pair, strict=True))) for pair in pairs)
        (folder / f"{name}.jsonl").write_text("\n".join(lines))
    return folder


def kinds(found):
    return {each["kind"]: each["pairs"] for each in found["findings"]}


@pytest.fixture
def fresh():
    writer = Writer()
    return lambda count: [(writer.text(6), writer.text(6), number % 2) for number in range(count)]


def test_a_clean_set_passes(cli, fresh, tmp_path):
    folder = write_splits(
        tmp_path / "set", train=[*fresh(200), ("", "x", 0)], test=[*fresh(40), ("", "y", 1)]
    )
    result = cli("audit", folder, "--json")
    assert (result.exit_code, json.loads(result.stdout)["findings"]) == (0, [])
    assert json.loads(result.stdout)["labels"]["test"] == {"0": 20, "1": 21}


def test_a_copied_split_leaks_in_pairs_and_in_shards_whose_inputs_are_gone(cli, fresh, tmp_path):
    pairs = fresh(20)
    folder = write_splits(tmp_path / "set", train=pairs, test=pairs)
    opt_prep.select_files(folder, out=tmp_path / "shards")
    assert opt_prep.audit(folder) == opt_prep.audit(tmp_path / "shards")
    shutil.rmtree(folder)
    assert (
        kinds(opt_prep.audit(tmp_path / "shards")).items()
        >= {"shared_pairs": 20, "shared_documents": 20}.items()
    )
    result = cli("audit", tmp_path / "shards")
    assert (result.exit_code, "by their ids alone" in result.stdout) == (1, True)


def test_a_document_on_the_other_side_and_a_near_copy_leak(fresh, tmp_path):
    train, test = fresh(20), fresh(20)
    test[3] = train[0][1], *test[3][1:]
    test[5] = f"Revised. {train[7][0].replace(' the ', ' a ')}", *test[5][1:]
    found = opt_prep.audit(write_splits(tmp_path, train=train, test=test))
    assert [(each["kind"], each["examples"]) for each in found["findings"]] == [
        ("shared_documents", ["test.jsonl:4"]),
        ("near_copies", ["test.jsonl:6"]),
    ]


def test_conflicts_repeats_and_rare_classes_warn_but_do_not_leak(fresh, tmp_path):
    pairs = [(*pair[:2], 1) for pair in fresh(30)]
    found = opt_prep.audit(write_splits(tmp_path, train=[*pairs, (pairs[0][1], pairs[0][0], 0), pairs[1]]))
    assert kinds(found) == {"conflicting_labels": 2, "repeated_pairs": 1, "class_balance": 32}
    assert not found["leak"]


def test_each_kind_of_shortcut_is_found(tmp_path):
    writer = Writer()

    def telling(make):
        found = opt_prep.audit(
            write_splits(tmp_path, train=[(*make(number % 2), number % 2) for number in range(200)])
        )
        return {name for name, each in found["shortcuts"].items() if each["meaning"]}

    assert "source_sentences" in telling(lambda label: (writer.text(9 - 5 * label), writer.text(6)))
    assert telling(lambda label: (writer.text(3), f"{writer.text(3)} {('Zebras', 'Violin')[label]}.")) == {
        "target_words"
    }
    targets = [writer.text(3) for _ in range(20)]
    assert "target_identity" in telling(
        lambda label: (writer.text(3), writer.random.choice(targets[label::2]))
    )
    for copying in (0, 1):
        assert "score" in telling(
            lambda label, copying=copying: (
                text := writer.text(3),
                text if label == copying else writer.text(3),
            )
        )


def test_the_known_faults_of_the_real_corpora(corpora):
    length = opt_prep.audit(corpora / "pan13")["shortcuts"]["source_sentences"]
    assert (round(length["auc"], 2), bool(length["meaning"])) == (0.9, True)
    assert "shared_documents" in kinds(opt_prep.audit(corpora / "aan-small"))
