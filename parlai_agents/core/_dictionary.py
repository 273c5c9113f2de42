"""ParlAI's dictionary, on our tokenisers."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

from parlai.core.dict import DictionaryAgent, escape

from concept_io import atomic_file, detokenize, join_technical, split_technical, tokenize

from ..layers import UNKNOWN

TOKENIZER = "concept"
SPECIAL_WORDS = {"__null__": 1000000003, "__start__": 1000000002, "__end__": 1000000001,
                 "__unk__": 1000000000}  # fmt: skip


class Dictionary(DictionaryAgent):
    @staticmethod
    def split(text: str) -> list[str]:
        """The tokens that the linker sees too."""
        return tokenize(text)

    def concept_tokenize(self, text: str) -> list[str]:
        return self.split(text)

    @staticmethod
    def join(tokens: Iterable[str], chatting: bool) -> str:
        """The text of a reply. Evaluation keeps the tokens apart, as the Reddit data does."""
        return detokenize(tokens) if chatting else " ".join(tokens)

    @classmethod
    def from_words(cls, words: Mapping[str, int]) -> Self:
        """A dictionary of these words and counts, in this order."""
        dictionary = cls({"dict_tokenizer": TOKENIZER})
        for word, count in words.items():
            dictionary[word] = count
        return dictionary

    def word_id(self, token: str) -> int:
        """Text that spells a special token is just an unknown word."""
        return max(UNKNOWN, int(self.tok2ind.get(token, UNKNOWN)))

    def txt2vec(self, text: str, vec_type: Any = list) -> Any:
        return vec_type(map(self.word_id, self.split(text)))


class TechnicalDictionary(Dictionary):
    """For support text, in which paths and commands have to come out as they went in."""

    @staticmethod
    def split(text: str) -> list[str]:
        return split_technical(text)

    @staticmethod
    def join(tokens: Iterable[str], chatting: bool) -> str:
        return join_technical(tokens)


def write_dictionary(words: Mapping[str, int], path: str | Path) -> None:
    """Write ParlAI's `.dict` format, for other agents. Ours read the checkpoint's words."""
    with atomic_file(path) as draft:
        draft.write_text("".join(f"{escape(w)}\t{count}\n" for w, count in words.items()), "utf-8")
