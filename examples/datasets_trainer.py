"""Shards through `datasets` into transformers' `Trainer`. Needs `pip install datasets`.

python examples/datasets_trainer.py SHARDS MODEL OUT
"""

import sys

from datasets import load_dataset
from transformers import AutoModelForSequenceClassification, AutoTokenizer, Trainer, TrainingArguments


def main(shards: str, name: str, out: str, epochs: int = 3, lr: float = 2e-5) -> None:
    tokenizer = AutoTokenizer.from_pretrained(name, model_max_length=512)
    pairs = load_dataset(shards, split="train").map(
        lambda rows: tokenizer(rows["source_text"], rows["target_text"], truncation=True), batched=True
    )
    trainer = Trainer(
        model=AutoModelForSequenceClassification.from_pretrained(name, num_labels=2),
        args=TrainingArguments(out, num_train_epochs=epochs, learning_rate=lr, save_strategy="no"),
        train_dataset=pairs,
        processing_class=tokenizer,
    )
    trainer.train()
    trainer.save_model()


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], sys.argv[3])
