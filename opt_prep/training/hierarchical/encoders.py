"""Sentence encoders: from the padded sentences of a batch of documents to one vector each."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from opt_prep.training.hierarchical.layers import AttentionPool, BiGRU, masked_mean

PADDING = -1  # among token ids, whichever id the vocabulary itself pads with
_GROUP_TOKENS = 16_384


class Encoded(NamedTuple):
    sentences: Tensor  # (batch, sentences, size)
    words: Tensor | None = None  # (batch, words, size), only for deep cross-document attention
    word_mask: Tensor | None = None


class GruEncoder(nn.Module):
    """Word vectors, a GRU over each sentence, and attention over its words."""

    def __init__(self, embedding: nn.Embedding, size: int, keep_words: bool) -> None:
        super().__init__()
        self.embedding = embedding
        self.context = BiGRU(embedding.embedding_dim, size)
        self.pool = AttentionPool(size)
        self.keep_words = keep_words

    def forward(self, tokens: Tensor, mask: Tensor) -> Encoded:
        rows, vectors, words, word_rows = [], [], [], []
        for group, ids, present in groups_by_length(tokens[mask]):
            in_context = self.context(self.embedding(ids), present)
            rows.append(group)
            vectors.append(self.pool(in_context, present))
            if self.keep_words:
                words.append(in_context[present])
                word_rows.append(group[:, None].expand_as(present)[present])
        sentences = _spread(torch.cat(vectors)[torch.cat(rows).argsort()], mask)
        if not self.keep_words:
            return Encoded(sentences)
        counts = (tokens != PADDING).sum((1, 2))
        in_order = torch.cat(words)[torch.cat(word_rows).argsort(stable=True)]
        padded = pad_sequence(list(in_order.split(counts.tolist())), batch_first=True)
        word_mask = torch.arange(padded.shape[1], device=mask.device) < counts[:, None]
        return Encoded(sentences, padded, word_mask)


class VectorEncoder(nn.Module):
    """Brings given sentence vectors to the model's size."""

    def __init__(self, input_size: int, size: int) -> None:
        super().__init__()
        self.project = nn.Linear(input_size, size)

    def forward(self, vectors: Tensor, mask: Tensor) -> Encoded:
        return Encoded(self.project(vectors))


class BertEncoder(VectorEncoder):
    """A transformer that is trained with the rest of the model."""

    def __init__(self, transformer: Any, size: int) -> None:
        super().__init__(transformer.config.hidden_size, size)
        self.transformer = transformer

    def forward(self, tokens: Tensor, mask: Tensor) -> Encoded:
        return super().forward(_spread(mean_vectors(self.transformer, tokens[mask]), mask), mask)


def mean_vectors(transformer: Any, tokens: Tensor) -> Tensor:
    """The mean of the last layer over each sentence's tokens."""
    padding_id = getattr(transformer.config, "pad_token_id", None) or 0
    rows, vectors = [], []
    for group, ids, present in groups_by_length(tokens):
        output = transformer(ids.masked_fill(~present, padding_id), attention_mask=present.long())
        rows.append(group)
        vectors.append(masked_mean(output.last_hidden_state, present))
    return torch.cat(vectors)[torch.cat(rows).argsort()]


def groups_by_length(tokens: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Row numbers, ids and masks of sentences of like length, so little work goes on padding."""
    lengths, order = (tokens != PADDING).sum(1).sort(descending=True, stable=True)
    start = 0
    while start < len(order):
        width = max(int(lengths[start]), 1)
        group = order[start : start + max(_GROUP_TOKENS // width, 1)]
        ids = tokens[group, :width]
        yield group, ids.clamp(min=0), ids != PADDING
        start += len(group)


def _spread(vectors: Tensor, mask: Tensor) -> Tensor:
    padded = vectors.new_zeros(*mask.shape, vectors.shape[-1])
    padded[mask] = vectors
    return padded
