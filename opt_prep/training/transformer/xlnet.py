"""XLNet that reads a long input segment by segment, with Transformer-XL's memory."""

import torch
from transformers import XLNetForSequenceClassification
from transformers.modeling_outputs import SequenceClassifierOutput


class SegmentedXLNet(XLNetForSequenceClassification):
    """Has XLNet's own weights. `config.mem_len` is the length of a segment and of the memory.

    Inputs are padded on the right. XLNet cannot mask its memory, and this way only a
    sequence's last segment holds padding, which no later segment reads.
    """

    def forward(  # type: ignore[override]
        self,
        input_ids: torch.Tensor,
        attention_mask: torch.Tensor,
        token_type_ids: torch.Tensor | None = None,
    ) -> SequenceClassifierOutput:
        size = self.config.mem_len or input_ids.shape[1]
        last_tokens = attention_mask.sum(dim=1) - 1
        rows = torch.arange(len(input_ids), device=input_ids.device)
        memory = None
        finished_rows, summaries = [], []
        for start in range(0, int(last_tokens.max()) + 1, size):
            segment = (rows, slice(start, start + size))
            ends_here = last_tokens[rows] < start + size
            # The memory carries no gradient, so only a last segment needs its graph.
            with torch.set_grad_enabled(torch.is_grad_enabled() and bool(ends_here.any())):
                output = self.transformer(
                    input_ids[segment],
                    attention_mask=attention_mask[segment],
                    token_type_ids=None if token_type_ids is None else token_type_ids[segment],
                    mems=memory,
                    use_mems=True,
                )
            finished = rows[ends_here]
            finished_rows.append(finished)
            summaries.append(output.last_hidden_state[ends_here, last_tokens[finished] - start])
            rows = rows[~ends_here]
            memory = [layer[:, ~ends_here] for layer in output.mems]
        summary = torch.cat(summaries)[torch.cat(finished_rows).argsort()]
        logits = self.logits_proj(self.sequence_summary(summary[:, None]))
        return SequenceClassifierOutput(logits=logits)
