"""From shards to a finished run folder."""

import json
import logging
import os
from pathlib import Path
from typing import Any

import numpy as np
from transformers import Trainer, TrainingArguments, set_seed

from opt_prep.core.arrays import Floats
from opt_prep.core.digests import digest
from opt_prep.core.options import PathName
from opt_prep.shards.reading import open_shards
from opt_prep.storage.folder import FolderStore
from opt_prep.storage.writing import refuse_to_replace
from opt_prep.training import run_folder
from opt_prep.training.architectures import create_matcher
from opt_prep.training.baseline import Baseline, class_numbers, scores_of
from opt_prep.training.callbacks import BatchTimer, EpochReport
from opt_prep.training.data.examples import Examples, write_examples
from opt_prep.training.data.splits import SplitPlan, plan_splits
from opt_prep.training.matcher import Matcher
from opt_prep.training.run_folder import RunRecord
from opt_prep.training.sentence_scores import sentence_metrics
from opt_prep.training.train_options import TrainOptions
from opt_prep.training.trainer import build_trainer, training_arguments

log = logging.getLogger(__name__)


def train_matcher(
    shards: PathName,
    out: Path,
    options: TrainOptions,
    *,
    overwrite: bool = False,
    cache_dir: Path | None = None,
    examples_dir: Path | None = None,
) -> dict[str, Any]:
    """Train a matcher on `shards`, save it in `out`, and return its metrics.

    An unfinished run in `out` resumes from its last epoch, and a finished one is left as it is.
    `cache_dir` keeps frozen sentence vectors. `examples_dir` lets runs share encoded pairs.
    """
    options = options.resolved()
    plan = plan_splits(shards, options)
    record = _record(shards, options, plan)
    run_folder.check_output(out, record, overwrite)
    if overwrite:
        named = filter(None, [str(shards), options.model, options.word_vectors])
        refuse_to_replace([out], filter(os.path.exists, named))
    elif (finished := run_folder.read_metrics(out)) is not None:
        log.info("%s is already finished; --overwrite trains it again.", out)
        return finished

    checkpoints = out.absolute() / run_folder.CHECKPOINTS_FOLDER
    arguments = training_arguments(options, checkpoints)
    set_seed(options.seed)
    matcher = create_matcher(options, plan, cache_dir)
    if arguments.process_index == 0:
        sizes = ", ".join(f"{len(split):,} {name}" for name, split in plan.splits.items())
        for line in (*plan.notes, f"Pairs: {sizes}."):
            log.info(line)
        for leak in plan.leaks():
            log.warning(leak)

    arguments.distributed_state.wait_for_everyone()  # all have checked `out` before it changes
    with arguments.main_process_first(local=False):
        if arguments.process_index == 0:
            listed = plan.held_out if "id" in plan.columns else []
            held_out = {name: list(plan.splits[name].values("id")) for name in listed}
            run_folder.start_run(out, record, held_out, overwrite)
    examples = _prepare_examples(matcher, plan, record, arguments, examples_dir or checkpoints)
    start = None if options.plain else _set_start(matcher, examples, plan)
    trainer = build_trainer(matcher, arguments, examples, plan.classes)
    metrics = _fit(trainer, plan, out)
    untrained = _judged(examples["validation"].offsets, plan, "validation")
    if start and untrained["accuracy"] >= metrics["validation"]["accuracy"]:
        matcher.silence(len(plan.classes))
        metrics |= {"validation": untrained, "best_epoch": 0}
    metrics |= _test(trainer, examples["test"], plan)
    baseline = Baseline.fit(plan.splits["train"], plan.classes, plan.columns)
    metrics["baseline"] = _judged(baseline.logits_of(plan.splits["test"]), plan, "test")
    del trainer, examples  # unmaps the files, which Windows could not delete otherwise
    # Only after the trainer is gone. If its model frees the group, it does so holding the GIL, and can
    # deadlock with a Gloo thread that needs the GIL to release its last tensors.
    arguments.distributed_state.destroy_process_group()

    if arguments.process_index == 0:
        if options.hierarchical:
            metrics["sentences"] = sentence_metrics(matcher, plan.splits["test"], arguments.eval_batch_size)
        run_folder.finish_run(out, matcher.save, metrics, start)
    return metrics


def _record(shards: PathName, options: TrainOptions, plan: SplitPlan) -> RunRecord:
    opened, store = open_shards(shards), FolderStore(shards)
    contents = {
        name: [store.sha256(f"{name}/{Path(path).name}") for path in paths]
        for name, paths in opened.files.items()
    }
    return RunRecord(
        options=options.to_dict(),
        labels=list(plan.classes.labels),
        settings=opened.settings.to_dict(),
        algorithm=opened.algorithm,
        word_tables=opened.word_tables,
        shards_digest=digest([json.dumps(contents, sort_keys=True).encode()])[:16],
    )


def _prepare_examples(
    matcher: Matcher, plan: SplitPlan, record: RunRecord, arguments: TrainingArguments, folder: Path
) -> dict[str, Examples]:
    examples = {}
    with arguments.main_process_first():
        for name, split in plan.splits.items():
            key = digest(
                [record.shards_digest, split.stored_as, split.chosen.tobytes(), matcher.encoding_key()]
            )
            path = folder / f"{name}-{key[:16]}.arrow"
            if not path.exists():
                write_examples(path, split, matcher, plan.classes)
            examples[name] = Examples(path, len(plan.classes))
    return examples


def _set_start(matcher: Matcher, examples: dict[str, Examples], plan: SplitPlan) -> Baseline:
    """Fit the regression that the model adds to, and give the examples its logits."""
    matcher.fit_own_scores(examples["train"])
    own = {name: matcher.own_scores(each) for name, each in examples.items()}
    start = Baseline.fit(plan.splits["train"], plan.classes, plan.columns, own["train"])
    for name, each in examples.items():
        each.offsets = start.logits_of(plan.splits[name], own[name])
    return start


def _fit(trainer: Trainer, plan: SplitPlan, out: Path) -> dict[str, Any]:
    timer = BatchTimer()
    trainer.add_callback(timer)
    trainer.add_callback(EpochReport())
    checkpoint = run_folder.last_checkpoint(out)
    if checkpoint and trainer.is_world_process_zero():
        log.info("Resuming from %s.", checkpoint)
    trainer.train(resume_from_checkpoint=str(checkpoint) if checkpoint else None)

    epochs = [
        {"epoch": round(entry["epoch"]), **_scores(entry, "eval")}
        for entry in trainer.state.log_history
        if "eval_accuracy" in entry
    ]
    best = max(epochs, key=lambda epoch: epoch["accuracy"])
    return {
        "validation": {name: value for name, value in best.items() if name != "epoch"},
        "best_epoch": best["epoch"],
        "epochs": epochs,
        "pairs": {name: len(split) for name, split in plan.splits.items()},
        "held_out": plan.held_out,
        "processes": trainer.args.world_size,
        "time_per_batch": timer.means(),
    }


def _test(trainer: Trainer, test: Examples, plan: SplitPlan) -> dict[str, Any]:
    """Where some pairs share a document with train, also the accuracy on the others."""
    found, unseen = trainer.predict(test), ~plan.seen_in_train("test")
    metrics: dict[str, Any] = {"test": _scores(found.metrics or {}, "test")}
    if not unseen.all():
        right = np.asarray(found.predictions == found.label_ids)[unseen]
        metrics["test_unseen"] = {
            "pairs": len(right),
            "accuracy": float(right.mean()) if len(right) else None,
        }
    return metrics


def _judged(logits: Floats, plan: SplitPlan, name: str) -> dict[str, float]:
    return scores_of(logits, class_numbers(plan.splits[name], plan.classes), plan.classes)


def _scores(logged: dict[str, float], prefix: str) -> dict[str, float]:
    return {name: logged[f"{prefix}_{name}"] for name in ("accuracy", "f1", "loss")}
