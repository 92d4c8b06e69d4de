"""Shards into a cross-encoder of sentence-transformers. Needs `pip install "sentence-transformers[train]"`.

python examples/cross_encoder.py SHARDS MODEL OUT
"""

import sys

from datasets import load_dataset
from sentence_transformers.cross_encoder import (
    CrossEncoder,
    CrossEncoderTrainer,
    CrossEncoderTrainingArguments,
)
from sentence_transformers.cross_encoder.losses import BinaryCrossEntropyLoss


def main(shards: str, name: str, out: str, epochs: int = 3, lr: float = 2e-5) -> None:
    # The trainer takes every column but `label` for a text, in this order.
    pairs = load_dataset(shards, split="train").select_columns(["source_text", "target_text", "label"])
    model = CrossEncoder(name, num_labels=1, max_length=512)
    arguments = CrossEncoderTrainingArguments(
        out, num_train_epochs=epochs, learning_rate=lr, save_strategy="no"
    )
    CrossEncoderTrainer(model, arguments, pairs, loss=BinaryCrossEntropyLoss(model)).train()
    model.save_pretrained(out, create_model_card=False)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], sys.argv[3])
