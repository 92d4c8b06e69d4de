"""What a run reports while it trains."""

import logging
import math
import time
from typing import Any

import numpy as np
import torch
from transformers import ProgressCallback, TrainerCallback

from opt_prep.core.errors import OptPrepError

log = logging.getLogger(__name__)


class BatchTimer(TrainerCallback):
    """Times the forward pass, backward pass and update of each batch, without data loading."""

    def __init__(self) -> None:
        self._batches, self._seconds, self._start = 0, np.zeros(2), np.zeros(2)

    def on_step_begin(self, *args: Any, **kwargs: Any) -> None:
        self._start = _clocks()

    def on_step_end(self, *args: Any, **kwargs: Any) -> None:
        self._seconds += _clocks() - self._start
        self._batches += 1

    def means(self) -> dict[str, float]:
        """Seconds a batch. CPU time is that of this process, which other jobs barely change."""
        cpu, wall = (self._seconds / max(self._batches, 1)).tolist()
        return {"cpu_seconds": cpu, "wall_seconds": wall} if self._batches else {}


class EpochReport(TrainerCallback):
    """One line an epoch, and a stop when the loss is no longer a number."""

    def on_evaluate(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        metrics = kwargs["metrics"]
        if not math.isfinite(metrics["eval_loss"]):
            raise OptPrepError(
                f"training diverged in epoch {state.epoch:.0f}: the loss is not finite. "
                "Start again with a lower --lr"
            )
        if state.is_world_process_zero:
            scores = f"accuracy {metrics['eval_accuracy']:.4f}, F1 {metrics['eval_f1']:.4f}"
            log.info("Epoch %.0f of %s: validation %s", state.epoch, args.num_train_epochs, scores)


class ProgressBar(ProgressCallback):
    """The trainer's bar, without the logs that it would print to standard output."""

    def on_log(self, *args: Any, **kwargs: Any) -> None:
        pass


def _clocks() -> np.ndarray:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return np.array([time.process_time(), time.perf_counter()])
