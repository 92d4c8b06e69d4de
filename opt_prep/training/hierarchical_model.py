"""One network for GRU-HAN, BERT-HAN and BERT-AVG, which differ in the parts that it is given.

Sequences have the shape (batch, length, size), with a boolean mask of shape (batch, length) that is False on
the padding at their end. No part lets padding change a result, and all accept an empty sequence. The names
of the layers are those of the weights in run folders.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from opt_prep.base.schema import SIDES
from opt_prep.training.soft import SoftSelection

# The padding among token ids, whichever id the vocabulary itself pads with.
PADDING = -1
# An encoder reads about so many tokens at a time.
_GROUP_TOKENS = 16_384
# Whitening adds this many mean variances to each variance, so that weak directions are not blown up.
_RIDGE = 5.0
_NO_VARIANCE = 1e-10


class Encoded(NamedTuple):
    """What a sentence encoder makes of a batch of documents."""

    sentences: Tensor  # (batch, sentences, size)
    words: Tensor | None = None  # (batch, words, size), only for deep cross-document attention
    word_mask: Tensor | None = None


class HierarchicalModel(nn.Module):
    """Sentences, then documents, then a decision. Both documents go through the same weights.

    Args:
        encoder: maps a batch of documents and its sentence mask to `Encoded`.
        size: of word, sentence and document vectors.
        average: a document is the mean of its sentences, not a GRU and attention over them.
        cda: `shallow` lets each document attend to the other's sentences and document vector;
            `deep` also lets each sentence attend to the other's words and sentences.
        selection: weighs the sentence vectors before they form a document.
    """

    def __init__(
        self,
        encoder: nn.Module,
        size: int,
        class_count: int,
        *,
        average: bool = False,
        cda: str = "none",
        selection: SoftSelection | None = None,
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.sentence_cda = CrossAttention(size) if cda == "deep" else None
        self.selection = selection
        self.context = None if average else BiGRU(size, size)
        # Soft weights sum to 1, so the sum of the weighted sentences is already their mean.
        mean = _masked_sum if selection else _masked_mean
        self.pool = mean if average else AttentionPool(size)
        self.document_cda = CrossAttention(size) if cda != "none" else None
        self.classifier = nn.Sequential(nn.Linear(4 * size, size), nn.ReLU(), nn.Linear(size, class_count))

    def forward(
        self,
        source: Tensor,
        source_mask: Tensor,
        target: Tensor,
        target_mask: Tensor,
        score_sentences: bool = False,
    ) -> dict[str, Tensor]:
        """Return the `logits` and, with `score_sentences`, how each sentence matches the other document."""
        masks = [source_mask, target_mask]
        sentences = self._sentence_vectors([source, target], masks)
        documents = self._document_vectors(sentences, masks)
        source_vector, target_vector = documents
        difference = (source_vector - target_vector).abs()
        product = source_vector * target_vector
        features = torch.cat([source_vector, target_vector, difference, product], dim=-1)
        outputs = {"logits": self.classifier(features)}
        if score_sentences:
            for side, vectors, mask, other in zip(SIDES, sentences, masks, documents[::-1], strict=True):
                products = (vectors * other[:, None]).sum(-1)
                outputs[f"{side}_attention"] = _masked_softmax(products, mask)
                outputs[f"{side}_cosine"] = functional.cosine_similarity(vectors, other[:, None], -1)
        return outputs

    def _sentence_vectors(self, inputs: list[Tensor], masks: list[Tensor]) -> list[Tensor]:
        """Return the vectors of the sentences in context. Every list has the source, then the target."""
        encoded = [self.encoder(rows, mask) for rows, mask in zip(inputs, masks, strict=True)]
        source, target = (side.sentences for side in encoded)
        source_mask, target_mask = masks
        weights = None if self.selection is None else self.selection(source, target, source_mask, target_mask)
        if self.sentence_cda is not None:
            source = self.sentence_cda(source, *_words_and_sentences(encoded[1], target_mask))
            target = self.sentence_cda(target, *_words_and_sentences(encoded[0], source_mask))
        if weights is not None:
            source = source * weights.source[..., None]
            target = target * weights.target[..., None]
        if self.context is not None:
            source = self.context(source, source_mask)
            target = self.context(target, target_mask)
        return [source, target]

    def _document_vectors(self, sentences: list[Tensor], masks: list[Tensor]) -> list[Tensor]:
        documents = [self.pool(vectors, mask) for vectors, mask in zip(sentences, masks, strict=True)]
        if self.document_cda is None:
            return documents
        updated = []
        for side, other in [(0, 1), (1, 0)]:
            others = torch.cat([documents[other][:, None], sentences[other]], dim=1)
            mask = functional.pad(masks[other], (1, 0), value=True)
            updated.append(self.document_cda(documents[side][:, None], others, mask)[:, 0])
        return updated


class GruEncoder(nn.Module):
    """Word vectors, a GRU over each sentence, and attention over its words."""

    def __init__(self, embedding: nn.Embedding, size: int, keep_words: bool) -> None:
        super().__init__()
        self.embedding = embedding
        self.context = BiGRU(embedding.embedding_dim, size)
        self.pool = AttentionPool(size)
        self.keep_words = keep_words

    def forward(self, tokens: Tensor, mask: Tensor) -> Encoded:
        # Sentences are read in groups of like length, and `rows` puts them back in order.
        rows = []
        vectors = []
        words = []
        word_rows = []
        for group, ids, present in _groups_by_length(tokens[mask]):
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


class BiGRU(nn.Module):
    """Two one-way GRUs. On the CPU this trains faster than one over packed sequences."""

    def __init__(self, input_size: int, size: int) -> None:
        super().__init__()
        self.forwards = nn.GRU(input_size, size // 2, batch_first=True)
        self.backwards = nn.GRU(input_size, size // 2, batch_first=True)
        self.register_state_dict_post_hook(_unshare_weights)

    def forward(self, vectors: Tensor, mask: Tensor) -> Tensor:
        steps = torch.arange(mask.shape[1], device=mask.device)
        mirrored = torch.where(mask, mask.sum(1, keepdim=True) - 1 - steps, steps)

        def mirror(values: Tensor) -> Tensor:
            return values.gather(1, mirrored[..., None].expand_as(values))

        ahead, _ = self.forwards(vectors)
        behind, _ = self.backwards(mirror(vectors))
        return torch.cat([ahead, mirror(behind)], dim=-1)


class AttentionPool(nn.Module):
    """A learned weighted mean (Yang et al. 2016)."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.score = nn.Sequential(nn.Linear(size, size), nn.Tanh(), nn.Linear(size, 1, bias=False))

    def forward(self, vectors: Tensor, mask: Tensor) -> Tensor:
        weights = _masked_softmax(self.score(vectors).squeeze(-1), mask)
        return (weights[..., None] * vectors).sum(1)


class CrossAttention(nn.Module):
    """Cross-document attention (Zhou et al. 2020): `affine([q; sum of softmax(v . q) v])`."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.affine = nn.Linear(2 * size, size)

    def forward(self, queries: Tensor, others: Tensor, other_mask: Tensor) -> Tensor:
        attended = _masked_softmax(queries @ others.mT, other_mask[:, None]) @ others
        updated: Tensor = self.affine(torch.cat([queries, attended], dim=-1))
        return updated


class WhitenedCosine(nn.Module):
    """The cosine of two documents under a frozen encoder, which layers cannot learn from few documents.

    Whitening (Su et al. 2021) keeps the training set's broad subjects from outweighing all else.
    """

    mean: Tensor
    whitening: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("whitening", torch.eye(size))

    def fit(self, pairs: Iterable[Tensor]) -> None:
        """Estimate the mean and the whitening. A pair is two rows, the vectors of its documents."""
        count = 0
        sums = torch.zeros(self.mean.shape).double()
        products = torch.zeros(self.whitening.shape).double()
        for pair in pairs:
            units = functional.normalize(pair.double())
            count += len(units)
            sums += units.sum(0)
            products.addmm_(units.T, units)
        variances, directions = torch.linalg.eigh(products / count - torch.outer(sums, sums) / count**2)
        self.mean.copy_(sums / count)
        # A few documents span few directions, and say nothing of the others.
        usual = variances.sum() / (variances > _NO_VARIANCE).sum().clamp(min=1)
        self.whitening.copy_(directions / (variances + _RIDGE * usual + _NO_VARIANCE).sqrt())

    def forward(self, pair: Tensor) -> Tensor:
        """Return the cosine as it is, and whitened. Together they tell more than either."""
        units = functional.normalize(pair.to(self.mean))
        sources, targets = torch.stack([units, (units - self.mean) @ self.whitening], dim=1)
        return functional.cosine_similarity(sources, targets)


def mean_vectors(transformer: Any, tokens: Tensor) -> Tensor:
    """Return the mean of the last layer over each sentence's tokens."""
    padding_id = getattr(transformer.config, "pad_token_id", None) or 0
    rows = []
    vectors = []
    for group, ids, present in _groups_by_length(tokens):
        output = transformer(ids.masked_fill(~present, padding_id), attention_mask=present.long())
        rows.append(group)
        vectors.append(_masked_mean(output.last_hidden_state, present))
    return torch.cat(vectors)[torch.cat(rows).argsort()]


def _groups_by_length(tokens: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Yield the row numbers, ids and masks of sentences of like length, so little work goes on padding."""
    lengths, order = (tokens != PADDING).sum(1).sort(descending=True, stable=True)
    start = 0
    while start < len(order):
        width = max(int(lengths[start]), 1)
        group = order[start : start + max(_GROUP_TOKENS // width, 1)]
        ids = tokens[group, :width]
        yield group, ids.clamp(min=0), ids != PADDING
        start += len(group)


def _spread(vectors: Tensor, mask: Tensor) -> Tensor:
    """Put one vector at each True of a mask, and zeros elsewhere."""
    padded = vectors.new_zeros(*mask.shape, vectors.shape[-1])
    padded[mask] = vectors
    return padded


def _words_and_sentences(side: Encoded, mask: Tensor) -> tuple[Tensor, Tensor]:
    assert side.words is not None and side.word_mask is not None
    return torch.cat([side.words, side.sentences], 1), torch.cat([side.word_mask, mask], 1)


def _masked_softmax(scores: Tensor, mask: Tensor) -> Tensor:
    return scores.masked_fill(~mask, torch.finfo(scores.dtype).min).softmax(-1) * mask


def _masked_sum(vectors: Tensor, mask: Tensor) -> Tensor:
    return (vectors * mask[..., None]).sum(1)


def _masked_mean(vectors: Tensor, mask: Tensor) -> Tensor:
    return _masked_sum(vectors, mask) / mask.sum(1, keepdim=True).clamp(min=1)


def _unshare_weights(module: nn.Module, state: dict[str, Any], prefix: str, _: object) -> None:
    """cuDNN keeps a GRU's weights in one buffer, which safetensors refuses to save."""
    for name, _parameter in module.named_parameters():
        state[prefix + name] = state[prefix + name].clone()
