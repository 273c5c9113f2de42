"""Where words end, for the metrics that count words: sacreBLEU's tokenisers."""

import re
from collections.abc import Callable
from functools import cache

from concept_io import METRIC_TOKENIZERS, PLACEHOLDERS, InputError, excerpt, space_out

from .example import Example

_REDACTED = re.compile("|".join(PLACEHOLDERS))


@cache
def sacrebleu_tokenizer(name: str) -> Callable[[str], str]:
    from sacrebleu.metrics.bleu import BLEU

    try:
        tokenizer: Callable[[str], str] = BLEU(tokenize=name).tokenizer
    except RuntimeError:
        advice = f"run `pip install 'sacrebleu[{name[:2]}]'`"
        raise InputError(f"the tokeniser {name} is not installed; {advice}") from None
    return tokenizer


def cutter(name: str) -> Callable[[Example], Example]:
    """What puts spaces between the words of a reply and its references."""
    if name not in METRIC_TOKENIZERS:
        known = ", ".join(METRIC_TOKENIZERS)
        raise InputError(f"the tokeniser must be one of {known}; found {excerpt(name)}")
    tokenizer = _characters if name == "auto" else sacrebleu_tokenizer(name)

    def cut(example: Example) -> Example:
        joined = example.rewritten(_placeholders_as_words)
        return joined.rewritten(tokenizer) if name != "auto" or example.is_unspaced else joined

    return cut


def _placeholders_as_words(text: str) -> str:
    """Tokenisers cut `__name__` into five, so any two redacted texts would share a 4-gram."""
    return _REDACTED.sub(lambda m: "redacted" + m[0].strip("_"), text) if "__" in text else text


def _characters(text: str) -> str:
    """`zh` alone would leave kana and Thai whole."""
    return sacrebleu_tokenizer("zh")(space_out(text))
