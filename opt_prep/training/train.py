"""Trains a matcher with transformers' `Trainer`: from shards to a finished run folder."""

import itertools
import json
import logging
import math
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch.utils.data import Dataset
from transformers import (
    EvalPrediction,
    PrinterCallback,
    ProgressCallback,
    Trainer,
    TrainerCallback,
    TrainingArguments,
    set_seed,
)

from opt_prep.base.arrays import Floats
from opt_prep.base.cache import digest
from opt_prep.base.errors import OptPrepError
from opt_prep.base.options import PathName
from opt_prep.files.folder import FolderStore
from opt_prep.files.row_writer import encode_rows
from opt_prep.files.writing import refuse_to_replace, write_whole
from opt_prep.runs.shards import open_shards
from opt_prep.training import run_folder
from opt_prep.training.data import (
    PAIR_COLUMNS,
    Baseline,
    Classes,
    Split,
    SplitPlan,
    class_numbers,
    pairs_of,
    plan_splits,
    scores_of,
)
from opt_prep.training.hierarchical import HierarchicalMatcher
from opt_prep.training.matcher import Example, Matcher, sentence_metrics
from opt_prep.training.options import TrainOptions
from opt_prep.training.run_folder import TrainingRecord
from opt_prep.training.transformer import TransformerMatcher

_log = logging.getLogger(__name__)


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
    else:
        finished = run_folder.read_metrics(out)
        if finished is not None:
            _log.info("%s is already finished; --overwrite trains it again.", out)
            return finished

    checkpoints = out.absolute() / run_folder.CHECKPOINTS_FOLDER
    arguments = training_arguments(options, checkpoints)
    set_seed(options.seed)
    matcher = create_matcher(options, plan, cache_dir)
    if arguments.process_index == 0:
        _report_splits(plan)

    arguments.distributed_state.wait_for_everyone()  # all have checked `out` before it changes
    with arguments.main_process_first(local=False):
        if arguments.process_index == 0:
            run_folder.start_run(out, record, _held_out_ids(plan), overwrite)
    examples = _prepare_examples(matcher, plan, record, arguments, examples_dir or checkpoints)

    starting_baseline = None if options.plain else _start_from_baseline(matcher, examples, plan)
    trainer = _build_trainer(matcher, arguments, examples, plan.classes)
    metrics = _fit(trainer, plan, out)
    untrained_scores = _scores_on(examples["validation"].offsets, plan, "validation")
    if starting_baseline and untrained_scores["accuracy"] >= metrics["validation"]["accuracy"]:
        # No epoch has beaten the baseline, so the run predicts by that alone.
        matcher.silence(len(plan.classes))
        metrics |= {"validation": untrained_scores, "best_epoch": 0}
    metrics |= _test(trainer, examples["test"], plan)
    baseline = Baseline.fit(plan.splits["train"], plan.classes, plan.columns)
    metrics["baseline"] = _scores_on(baseline.logits_of(plan.splits["test"]), plan, "test")
    del trainer, examples  # unmaps the files, which Windows could not delete otherwise
    # Only after the trainer is gone. If its model frees the group, it does so holding the GIL, and can
    # deadlock with a Gloo thread that needs the GIL to release its last tensors.
    arguments.distributed_state.destroy_process_group()

    if arguments.process_index == 0:
        if options.hierarchical:
            metrics["sentences"] = sentence_metrics(matcher, plan.splits["test"], arguments.eval_batch_size)
        run_folder.finish_run(out, matcher.save, metrics, starting_baseline)
    return metrics


def create_matcher(options: TrainOptions, plan: SplitPlan, cache_dir: Path | None) -> Matcher:
    """Build the kind of matcher that `--arch` names."""
    if options.hierarchical:
        return HierarchicalMatcher.create(options, plan, cache_dir)
    return TransformerMatcher.create(options, plan.classes)


def training_arguments(options: TrainOptions, checkpoints: Path) -> TrainingArguments:
    """Make the trainer's arguments from resolved options. Under `torchrun` this joins the other processes."""
    assert options.epochs and options.lr and options.batch_size
    on_gpu = torch.cuda.is_available()
    bf16 = on_gpu and torch.cuda.is_bf16_supported(including_emulation=False)
    several_processes = int(os.environ.get("WORLD_SIZE", "1")) > 1
    if not several_processes and torch.cuda.device_count() > 1:
        _log.info("Using one of %d GPUs. To use all, start this with torchrun.", torch.cuda.device_count())
    return _OneGpuArguments(
        output_dir=str(checkpoints),
        num_train_epochs=options.epochs,
        learning_rate=options.lr,
        warmup_steps=0.1,  # below 1, it is a share of all steps
        per_device_train_batch_size=options.batch_size,
        per_device_eval_batch_size=options.batch_size,
        seed=options.seed,
        eval_strategy="epoch",
        save_strategy="epoch",
        logging_strategy="epoch",
        save_total_limit=2,
        load_best_model_at_end=True,
        metric_for_best_model="accuracy",
        use_cpu=not on_gpu,
        bf16=bf16,
        fp16=on_gpu and not bf16,
        ddp_backend="gloo" if several_processes and not on_gpu else None,
        ddp_timeout=24 * 3600,  # the others wait while one process encodes the pairs
        ddp_find_unused_parameters=True,
        dataloader_pin_memory=on_gpu,
        average_tokens_across_devices=False,
        remove_unused_columns=False,
        label_names=["labels"],
        disable_tqdm=True,
        report_to="none",
    )


def write_examples(path: Path, split: Split, matcher: Matcher, classes: Classes) -> None:
    """Encode every pair of the split once, a batch at a time, into an Arrow file."""
    batches = (_encode(rows, matcher, classes) for rows in split.batches([*PAIR_COLUMNS, "label"]))
    first = next(batches)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, encode_rows("arrow", first.schema, itertools.chain([first], batches)))


class Examples(Dataset[Example]):
    """Random access to what `write_examples` wrote. The file is memory-mapped, so it may exceed memory.

    `offsets` are added to each pair's logits.
    """

    def __init__(self, path: Path, class_count: int) -> None:
        self._table = pa.ipc.open_stream(pa.memory_map(str(path))).read_all()  # views, not copies
        self.offsets: Floats = np.zeros((len(self._table), class_count))

    def __len__(self) -> int:
        return len(self._table)

    def __iter__(self) -> Iterator[Example]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> Example:
        stored = {name: self._table[name][index].values.to_numpy() for name in self._table.schema.names}
        return stored | {"offsets": self.offsets[index].astype(np.float32)}


class BatchTimer(TrainerCallback):
    """Times the forward pass, backward pass and update of each batch, without data loading."""

    def __init__(self) -> None:
        self._batches = 0
        # Both hold CPU time and wall time, as `_clocks` gives them.
        self._seconds = np.zeros(2)
        self._start = np.zeros(2)

    def on_step_begin(self, *args: Any, **kwargs: Any) -> None:
        self._start = _clocks()

    def on_step_end(self, *args: Any, **kwargs: Any) -> None:
        self._seconds += _clocks() - self._start
        self._batches += 1

    def means(self) -> dict[str, float]:
        """Return the seconds of a batch. CPU time is this process's, which other jobs barely change."""
        cpu, wall = (self._seconds / max(self._batches, 1)).tolist()
        return {"cpu_seconds": cpu, "wall_seconds": wall} if self._batches else {}


class _EpochReport(TrainerCallback):
    """Logs one line an epoch, and stops the run when the loss is no longer a number."""

    def on_evaluate(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        metrics = kwargs["metrics"]
        if not math.isfinite(metrics["eval_loss"]):
            raise OptPrepError(
                f"training diverged in epoch {state.epoch:.0f}: the loss is not finite. "
                "Start again with a lower --lr"
            )
        if state.is_world_process_zero:
            scores = f"accuracy {metrics['eval_accuracy']:.4f}, F1 {metrics['eval_f1']:.4f}"
            _log.info("Epoch %.0f of %s: validation %s", state.epoch, args.num_train_epochs, scores)


class _ProgressBar(ProgressCallback):
    """The trainer's bar, without the logs that it would print to standard output."""

    def on_log(self, *args: Any, **kwargs: Any) -> None:
        pass


class _OneGpuArguments(TrainingArguments):
    """With several GPUs, `Trainer` would multiply the batch and use `DataParallel`, where XLNet fails."""

    @property
    def n_gpu(self) -> int:
        return min(super().n_gpu, 1)


class _OffsetTrainer(Trainer):
    """Adds the baseline's logits, the `offsets` of a batch, to those of the model."""

    def compute_loss(self, model: Any, inputs: Any, return_outputs: bool = False, *_: Any, **__: Any) -> Any:
        model_inputs = {name: values for name, values in inputs.items() if name not in ("labels", "offsets")}
        logits = model(**model_inputs)["logits"].float() + inputs["offsets"]
        loss = torch.nn.functional.cross_entropy(logits, inputs["labels"])
        return (loss, {"logits": logits}) if return_outputs else loss


def _record(shards: PathName, options: TrainOptions, plan: SplitPlan) -> TrainingRecord:
    opened = open_shards(shards)
    store = FolderStore(shards)
    contents = {
        name: [store.sha256(f"{name}/{Path(path).name}") for path in paths]
        for name, paths in opened.files.items()
    }
    return TrainingRecord(
        options=options.to_dict(),
        labels=list(plan.classes.labels),
        settings=opened.settings.to_dict(),
        algorithm=opened.algorithm,
        word_tables=opened.word_tables,
        shards_digest=digest([json.dumps(contents, sort_keys=True).encode()])[:16],
    )


def _report_splits(plan: SplitPlan) -> None:
    sizes = ", ".join(f"{len(split):,} {name}" for name, split in plan.splits.items())
    for line in (*plan.notes, f"Pairs: {sizes}."):
        _log.info(line)
    for leak in plan.leaks():
        _log.warning(leak)


def _held_out_ids(plan: SplitPlan) -> dict[str, list[str]]:
    if "id" not in plan.columns:
        return {}
    return {name: list(plan.splits[name].values("id")) for name in plan.held_out}


def _prepare_examples(
    matcher: Matcher, plan: SplitPlan, record: TrainingRecord, arguments: TrainingArguments, folder: Path
) -> dict[str, Examples]:
    """Encode each split into a file in `folder`, unless an earlier run has left that very file."""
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


def _encode(rows: pa.RecordBatch, matcher: Matcher, classes: Classes) -> pa.RecordBatch:
    examples = matcher.encode([matcher.shorten(pair) for pair in pairs_of(rows)])
    for example, label in zip(examples, rows["label"].to_pylist(), strict=True):
        example["label"] = np.array([classes.numbers[label]])
    columns = {}
    for name in examples[0]:
        arrays = [example[name] for example in examples]
        offsets = np.cumsum([0, *map(len, arrays)])
        columns[name] = pa.LargeListArray.from_arrays(offsets, np.concatenate(arrays))
    return pa.record_batch(columns)


def _start_from_baseline(matcher: Matcher, examples: dict[str, Examples], plan: SplitPlan) -> Baseline:
    """Fit the regression that the model adds to, and give the examples its logits."""
    matcher.fit_extra_scores(examples["train"])
    extra_scores = {name: matcher.extra_scores(split_examples) for name, split_examples in examples.items()}
    baseline = Baseline.fit(plan.splits["train"], plan.classes, plan.columns, extra_scores["train"])
    for name, split_examples in examples.items():
        split_examples.offsets = baseline.logits_of(plan.splits[name], extra_scores[name])
    return baseline


def _build_trainer(
    matcher: Matcher,
    arguments: TrainingArguments,
    examples: dict[str, Examples],
    classes: Classes,
) -> Trainer:
    def score(result: EvalPrediction) -> dict[str, float]:
        return classes.score(result.label_ids, result.predictions)  # type: ignore[arg-type]

    trainer = _OffsetTrainer(
        model=matcher.model,
        args=arguments,
        data_collator=matcher.collate,
        train_dataset=examples["train"],
        eval_dataset=examples["validation"],
        compute_metrics=score,
        preprocess_logits_for_metrics=_predicted_classes,
    )
    # A classifier's loss is a mean already. Otherwise `Trainer` multiplies it by the number of processes.
    trainer.model_accepts_loss_kwargs = False
    # It warns of the file system's clock whenever two epochs end within a second.
    logging.getLogger("transformers.trainer_utils").setLevel(logging.ERROR)
    trainer.remove_callback(PrinterCallback)
    if sys.stderr.isatty():
        trainer.add_callback(_ProgressBar())
    return trainer


def _predicted_classes(outputs: Any, labels: torch.Tensor) -> torch.Tensor:
    logits: torch.Tensor = outputs[0] if isinstance(outputs, tuple) else outputs
    return logits.argmax(dim=-1)


def _fit(trainer: Trainer, plan: SplitPlan, out: Path) -> dict[str, Any]:
    """Train, from the last checkpoint if there is one, and return the metrics of the epochs."""
    timer = BatchTimer()
    trainer.add_callback(timer)
    trainer.add_callback(_EpochReport())
    checkpoint = run_folder.last_checkpoint(out)
    if checkpoint and trainer.is_world_process_zero():
        _log.info("Resuming from %s.", checkpoint)
    trainer.train(resume_from_checkpoint=str(checkpoint) if checkpoint else None)

    epochs = [
        {"epoch": round(entry["epoch"]), **_logged_scores(entry, "eval")}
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
    """Score the test split. If some pairs share a document with train, also score the others alone."""
    output = trainer.predict(test)
    unseen = ~plan.seen_in_train("test")
    metrics: dict[str, Any] = {"test": _logged_scores(output.metrics or {}, "test")}
    if not unseen.all():
        right = np.asarray(output.predictions == output.label_ids)[unseen]
        metrics["test_unseen"] = {
            "pairs": len(right),
            "accuracy": float(right.mean()) if len(right) else None,
        }
    return metrics


def _scores_on(logits: Floats, plan: SplitPlan, name: str) -> dict[str, float]:
    return scores_of(logits, class_numbers(plan.splits[name], plan.classes), plan.classes)


def _logged_scores(logged: dict[str, float], prefix: str) -> dict[str, float]:
    return {name: logged[f"{prefix}_{name}"] for name in ("accuracy", "f1", "loss")}


def _clocks() -> np.ndarray:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return np.array([time.process_time(), time.perf_counter()])
