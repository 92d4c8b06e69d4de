"""Sets up transformers' `Trainer` for a matcher."""

import logging
import os
import sys
from pathlib import Path
from typing import Any

import torch
from transformers import EvalPrediction, PrinterCallback, Trainer, TrainingArguments

from opt_prep.training.callbacks import ProgressBar
from opt_prep.training.data.examples import Examples
from opt_prep.training.data.labels import Classes
from opt_prep.training.matcher import Matcher
from opt_prep.training.train_options import TrainOptions

_log = logging.getLogger(__name__)


class _OneGpuArguments(TrainingArguments):
    """With more, `Trainer` would multiply the batch size and use `DataParallel`, where XLNet fails."""

    @property
    def n_gpu(self) -> int:
        return min(super().n_gpu, 1)


class _OffsetTrainer(Trainer):
    def compute_loss(self, model: Any, inputs: Any, return_outputs: bool = False, *_: Any, **__: Any) -> Any:
        own = {name: values for name, values in inputs.items() if name not in ("labels", "offsets")}
        logits = model(**own)["logits"].float() + inputs["offsets"]
        loss = torch.nn.functional.cross_entropy(logits, inputs["labels"])
        return (loss, {"logits": logits}) if return_outputs else loss


def training_arguments(options: TrainOptions, checkpoints: Path) -> TrainingArguments:
    """The arguments for resolved options. Under `torchrun` this joins the other processes."""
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


def build_trainer(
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
        trainer.add_callback(ProgressBar())
    return trainer


def _predicted_classes(outputs: Any, labels: torch.Tensor) -> torch.Tensor:
    logits: torch.Tensor = outputs[0] if isinstance(outputs, tuple) else outputs
    return logits.argmax(dim=-1)
