"""Corpus BLEU and NIST, as DSTC7's wrapper gets them from mteval.

NLTK's NIST agrees, but it has no figures for each example to resample, and fails on short replies.
"""

import math
import string
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache, reduce
from itertools import chain
from operator import or_
from typing import NamedTuple

import numpy as np

from .example import Example
from .family import Family, Sums, ngrams
from .tokenizers import sacrebleu_tokenizer

ORDERS = 4
_BETA = math.log(2) / math.log(1.5) ** 2  # a length of two thirds halves NIST
_PLAIN = str.maketrans(f"{string.ascii_uppercase}&<", f"{string.ascii_lowercase}  ")


@lru_cache(maxsize=200_000)
def _split_word(word: str) -> list[str]:
    return [word] if word.isalnum() else sacrebleu_tokenizer("13a")(word).split()


@lru_cache(maxsize=4)  # novelty reads the same reply again
def mteval_tokens(text: str) -> list[str]:
    return list(chain.from_iterable(map(_split_word, text.translate(_PLAIN).split())))


class _Facts(NamedTuple):
    length: int
    references: list[list[str]]
    matches: list[
        tuple[str, ...]
    ]  # of all orders, each as often as the reply and a reference have it


class Overlap(Family):
    """:param cut_by: the tokeniser that has cut the texts already, if it is to replace mteval's."""

    def __init__(self, cut_by: str | None = None) -> None:
        self._tokens = (lambda text: text.lower().split()) if cut_by else mteval_tokens
        self.signature = f"bleu,nist:corpus,{cut_by or 'mteval-13a'},lower-case,smoothed"

    def observe(self, example: Example) -> _Facts:
        reply, *references = map(self._tokens, (example.reply, *example.references))
        matches: list[tuple[str, ...]] = []
        for n in range(1, ORDERS + 1):
            ours, theirs = ngrams(reply, n), [ngrams(reference, n) for reference in references]
            if not (shared := set(ours).intersection(chain.from_iterable(theirs))):
                break
            if len(hits := list(filter(shared.__contains__, ours))) > len(shared):
                most = reduce(or_, (Counter(filter(shared.__contains__, own)) for own in theirs))
                hits = list((Counter(hits) & most).elements())
            matches += hits
        return _Facts(len(reply), references, matches)

    @staticmethod
    def table(facts: Sequence[_Facts]) -> Sums:
        """The references' closest and mean length, and each order's n-grams, matches and bits."""
        matched = {gram for fact in facts for gram in fact.matches}
        text = [token for fact in facts for own in fact.references for token in (*own, "")]
        counts: Counter[tuple[str, ...]] = Counter({(): len(text) - text.count("")})
        for n in range(1, ORDERS + 1):
            grams = zip(*(text[start:] for start in range(n)), strict=False)
            counts.update(filter(matched.__contains__, grams))
        # mteval takes the word 0 for no word at all.
        information = {
            gram: math.log2(counts[() if gram[:-1] == ("0",) else gram[:-1]] / counts[gram])
            for gram in matched
        }
        rows = []
        for length, references, matches in facts:
            hits, bits = [0] * ORDERS, [0.0] * ORDERS
            for gram in matches:
                hits[len(gram) - 1] += 1
                bits[len(gram) - 1] += information[gram]
            totals = [max(0, length - n) for n in range(ORDERS)]
            lengths = sorted(map(len, references))
            closest = min(lengths, key=lambda own: abs(own - length))
            rows.append([closest, sum(lengths) / len(lengths), *totals, *hits, *bits])
        return np.array(rows, float)

    @staticmethod
    def scores(sums: Sums) -> dict[str, float]:
        from sacrebleu.metrics.bleu import BLEU

        totals, hits, bits = sums[2:].reshape(3, ORDERS)
        ours, theirs = int(totals[0]), int(sums[0])
        # An order without n-grams has a precision of 1.
        right, every = (np.where(totals > 0, counts, 1).tolist() for counts in (hits, totals))
        scores = {}
        for n in range(1, ORDERS + 1):
            bleu = BLEU.compute_bleu(right, every, ours, theirs, "exp", max_ngram_order=n)
            scores[f"bleu_{n}"] = bleu.score / 100 if hits[0] else 0.0
        brevity = math.exp(-_BETA * math.log(min(1, ours / sums[1])) ** 2) if hits[0] else 0
        nists = brevity * (bits / totals.clip(1)).cumsum()
        return scores | {f"nist_{n}": nist for n, nist in enumerate(nists.tolist(), 1)}
