"""Shards in a plain PyTorch loop.

python examples/torch_dataloader.py SHARDS MODEL OUT
"""

import sys

import pyarrow.parquet as pq
import torch
from torch.utils.data import DataLoader
from transformers import AutoModelForSequenceClassification, AutoTokenizer


def main(shards: str, name: str, out: str, epochs: int = 3, lr: float = 2e-5) -> None:
    rows = pq.read_table(f"{shards}/train", columns=["source_text", "target_text", "label"]).to_pylist()
    tokenizer = AutoTokenizer.from_pretrained(name, model_max_length=512)
    model = AutoModelForSequenceClassification.from_pretrained(name, num_labels=2).train()

    def collate(batch: list[dict]) -> dict:
        sources, targets = ([row[column] for row in batch] for column in ("source_text", "target_text"))
        inputs = tokenizer(sources, targets, truncation=True, padding=True, return_tensors="pt")
        return {**inputs, "labels": torch.tensor([row["label"] for row in batch])}

    optimizer = torch.optim.AdamW(model.parameters(), lr=lr)
    for _ in range(epochs):
        for batch in DataLoader(rows, batch_size=8, shuffle=True, collate_fn=collate):
            model(**batch).loss.backward()
            optimizer.step()
            optimizer.zero_grad()
    model.save_pretrained(out)
    tokenizer.save_pretrained(out)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], sys.argv[3])
