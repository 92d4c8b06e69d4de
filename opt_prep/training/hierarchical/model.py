"""One network for GRU-HAN, BERT-HAN and BERT-AVG; they differ in the parts that it is given."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from opt_prep.core.schema import SIDES
from opt_prep.training.hierarchical.encoders import Encoded
from opt_prep.training.hierarchical.layers import (
    AttentionPool,
    BiGRU,
    CrossAttention,
    masked_mean,
    masked_softmax,
    masked_sum,
)
from opt_prep.training.soft import SoftSelection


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
        self.pool = (masked_sum if selection else masked_mean) if average else AttentionPool(size)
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
        masks = [source_mask, target_mask]
        sentences = self._sentence_vectors([source, target], masks)
        documents = self._document_vectors(sentences, masks)
        a, b = documents
        logits = self.classifier(torch.cat([a, b, (a - b).abs(), a * b], dim=-1))
        outputs = {"logits": logits}
        if score_sentences:
            for side, own, mask, other in zip(SIDES, sentences, masks, [b, a], strict=True):
                products = (own * other[:, None]).sum(-1)
                outputs[f"{side}_attention"] = masked_softmax(products, mask)
                outputs[f"{side}_cosine"] = functional.cosine_similarity(own, other[:, None], -1)
        return outputs

    def _sentence_vectors(self, inputs: list[Tensor], masks: list[Tensor]) -> list[Tensor]:
        encoded = [self.encoder(*side) for side in zip(inputs, masks, strict=True)]
        sentences = [side.sentences for side in encoded]
        weights = None if self.selection is None else self.selection(*sentences, *masks)[:2]
        if self.sentence_cda is not None:
            sentences = [
                self.sentence_cda(own, *_words_and_sentences(other, other_mask))
                for own, other, other_mask in zip(sentences, encoded[::-1], masks[::-1], strict=True)
            ]
        if weights is not None:
            sentences = [own * weight[..., None] for own, weight in zip(sentences, weights, strict=True)]
        if self.context is not None:
            sentences = [self.context(*side) for side in zip(sentences, masks, strict=True)]
        return sentences

    def _document_vectors(self, sentences: list[Tensor], masks: list[Tensor]) -> list[Tensor]:
        documents = [self.pool(*side) for side in zip(sentences, masks, strict=True)]
        if self.document_cda is None:
            return documents
        updated = []
        for own, other in [(0, 1), (1, 0)]:
            others = torch.cat([documents[other][:, None], sentences[other]], dim=1)
            mask = functional.pad(masks[other], (1, 0), value=True)
            updated.append(self.document_cda(documents[own][:, None], others, mask)[:, 0])
        return updated


def _words_and_sentences(side: Encoded, mask: Tensor) -> tuple[Tensor, Tensor]:
    assert side.words is not None and side.word_mask is not None
    return torch.cat([side.words, side.sentences], 1), torch.cat([side.word_mask, mask], 1)
