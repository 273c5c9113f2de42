"""p(z_r | c, z_c): the sequence of response concepts (equation 8).

The paper's decoder has only a softmax, and on little data it learns to stop at once. This one
can also point at the context's concepts, knowing how recent and how frequent each is.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from ...nn import Candidates, ConditionedDecoder, CopyHead, TimeMajor, previous_words, taken
from ...ops import MASKED, GraphOps
from ...ops.transfers import on_host, sent
from ...vocabulary import END, NULL, START, UNKNOWN
from .mentions import AGES, COUNTS, Mentions

Embed = Callable[[Tensor], Tensor]

SPECIAL = [NULL, START, END, UNKNOWN]  # these are the first classes too


class ConceptDecoder(nn.Module):
    """It reads and writes word ids, but chooses only among the bank's and the end token."""

    word_of_class: Tensor
    class_of_word: Tensor

    def __init__(
        self,
        ops: GraphOps,
        bank: Sequence[int],
        *,
        width: int,
        embedding_size: int,
        hidden_size: int,
    ) -> None:
        """:param width: the number of word ids."""
        super().__init__()
        words = torch.tensor([*SPECIAL, *bank])
        classes = torch.full((width + 1,), -1).index_put((words,), torch.arange(len(words)))
        self.register_buffer("word_of_class", words, persistent=False)
        self.register_buffer("class_of_word", classes, persistent=False)  # the last is padding's
        self.decoder = ConditionedDecoder(
            ops, embedding_size=embedding_size, hidden_size=hidden_size
        )
        self.query = nn.Linear(hidden_size, embedding_size)
        self.ages = nn.Embedding(AGES, embedding_size)
        self.counts = nn.Embedding(COUNTS, embedding_size)
        self.head = CopyHead(
            ops,
            hidden_size=hidden_size,
            num_words=len(words),
            num_sources=1,
            tied=None,
            boost=False,
        )
        for table in (self.ages, self.counts):
            nn.init.normal_(table.weight, std=0.2)
        with torch.no_grad():
            self.head.words.weight.zero_()
            self.head.words.bias.fill_(-8.0)[END] = 0

    def forward(
        self, context: Tensor, mentions: Mentions, embed: Embed, words: Tensor, weights: Tensor
    ) -> Tensor:
        """The sum over `words` [rows, time] of `weights` times log p(word | earlier ones). [rows]

        Words that are neither concepts nor the end token must weigh 0.
        """
        layout, previous = TimeMajor(words), previous_words(words)
        start, conditions = self.decoder.begin(context)
        conditions = taken(conditions, layout.index[0])
        features = self.decoder(embed(layout.pack(previous)), conditions, start, layout)
        weighed = on_host(weights)[layout.token_rows, layout.steps]
        kept = sent(weighed.nonzero()[:, 0], words.device)
        rows, steps = (index[kept] for index in layout.index)
        features, mentions = features[kept], mentions.select(rows)
        later = torch.arange(words.shape[1], device=words.device) > steps[:, None]
        pointer = self._pointer(features, mentions, embed, previous[rows].masked_fill(later, NULL))
        scores = self.head(features, [pointer], self.class_of_word[words[rows, steps]])
        terms = weights.new_zeros(weights.shape).index_put((rows, steps), scores.log_probs)
        return (weights * terms).sum(1)

    @torch.no_grad()
    def predict(
        self, context: Tensor, mentions: Mentions, embed: Embed, fewest: Tensor, most: int
    ) -> Tensor:
        """Greedily, `fewest` [rows] to `most` distinct concepts. [rows, longest], -1 for padding"""
        state, conditions = self.decoder.begin(context)
        stepper = self.decoder.stepper()
        words = torch.full((len(context), 1), START, device=context.device)
        for step in range(max(1, most)):
            features, state = self.decoder.step(stepper, embed(words[:, -1]), conditions, state)
            pointer = self._pointer(features, mentions, embed, words)
            probs, _, _ = self.head.distribution(features, [pointer], len(self.word_of_class))
            ending = probs[:, END].masked_fill(step < fewest, -0.5)
            probs.scatter_(1, self.class_of_word[words], -1.0)[:, : len(SPECIAL)] = -1
            probs[:, END] = ending.masked_fill((words[:, -1] == END) | (step >= most), 2)
            words = torch.cat([words, self.word_of_class[probs.argmax(1, keepdim=True)]], 1)
        return words[:, 1:].masked_fill(words[:, 1:] == END, -1)

    def _pointer(
        self, features: Tensor, mentions: Mentions, embed: Embed, said: Tensor
    ) -> Candidates:
        keys = embed(mentions.words) + self.ages(mentions.ages) + self.counts(mentions.counts)
        scores = (keys * self.query(features)[:, None]).sum(2).float()
        taken = (mentions.words[:, :, None] == said[:, None]).any(2) | (mentions.words < 0)
        return Candidates(scores.masked_fill(taken, MASKED), self.class_of_word[mentions.words])
