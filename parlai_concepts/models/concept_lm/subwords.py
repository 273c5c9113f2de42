"""The base's tokeniser: prompts, replies and the spellings of names, in our ids."""

import hashlib
import json
import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from concept_io import detokenize, tokenize

from ...nn import SPECIAL
from ...vocabulary import END, SPECIAL_WORDS, UNKNOWN, Vocabulary
from .templates import ChatTemplate

_SPEAKERS = ("A:", "B:")  # for a base without a chat template
_LETTERS = 4  # of a token, roughly
_OPENERS = ('"', "(", "[", "\u201c", "*", "**")


class Subwords:
    """:param detokenized: read all text in lower case, with its tokens joined as people type.
    :param instruction: it begins every prompt.
    """

    def __init__(
        self,
        tokenizer: Any,
        *,
        template: ChatTemplate | None,
        detokenized: bool,
        instruction: str = "",
    ) -> None:
        self.tokenizer, self.template, self.detokenized = tokenizer, template, detokenized
        self.size = SPECIAL + len(tokenizer)
        reserved = {*tokenizer.all_special_tokens, *filter(_is_markup, tokenizer.get_added_vocab())}
        self._reserved = re.compile("|".join(map(re.escape, sorted(reserved))) or "(?!)")
        self.reserved = self._ours(tokenizer.convert_tokens_to_ids(sorted(reserved)))
        self._instruction = self._harmless(instruction.strip())
        # A reply begins with a space unless its prompt ends in one, or in a tag.
        self._spaced = not re.search(r"[\s>]$", self._prompt_text(["hi"], ""))
        lines = [] if template else self._following("a", ["\n", "\n\n"])
        self.line_ends = [ids[0] for ids in lines if len(ids) == 1]
        opening = ["\n", "-", "/", *_OPENERS, *(f" {mark}" for mark in _OPENERS)]
        # The tokens after which a word needs no space.
        self.openers = [ids[-1] for ids in self._following("a", opening) if ids]
        self.opens_at_start = not self._spaced

    @property
    def fingerprint(self) -> str:
        vocabulary = sorted(self.tokenizer.get_vocab().items())
        return hashlib.sha256(json.dumps(vocabulary).encode()).hexdigest()

    def prompt(self, turns: Sequence[str], longest: int, facts: str = "") -> list[int]:
        """Past `longest`, the oldest turns go, and then the beginning of the last one."""
        count, ids = self.fitting(turns or [""], longest, facts)
        if count:
            return ids
        own = self._encode([self._clean(turns[-1] if turns else "")])[0]
        rest = self.text(self._ours(own[len(ids) - longest + 1 :]))
        return self._prompt_ids([rest], facts)[-longest:]

    def fitting(self, turns: Sequence[str], longest: int, facts: str = "") -> tuple[int, list[int]]:
        """How many of the last turns fit, and their prompt. If none does, that of the last one."""
        step = 2 if self.template else 1  # a template wants the user to speak first
        found: tuple[int, list[int]] = 0, []
        counts = range(1, min(len(turns), longest) + 1, step)
        if len(counts) > 2 and sum(map(len, turns)) < _LETTERS * longest:
            ids = self._prompt_ids(list(map(self._clean, turns[-counts[-1] :])), facts)
            if len(ids) <= longest:
                return counts[-1], ids
        for count in counts:
            ids = self._prompt_ids(list(map(self._clean, turns[-count:])), facts)
            if len(ids) > longest:
                return found if found[0] else (0, ids)
            found = count, ids
        return found

    def reply(self, text: str) -> list[int]:
        """Without its end."""
        text = self._clean(text)
        return (self.spaced if self._spaced else self.bare)([text])[0] if text else []

    def spaced(self, texts: Sequence[str]) -> list[list[int]]:
        """Each text as it is spelled after a word."""
        return self._following("a", [f" {self._harmless(text)}" for text in texts])

    def bare(self, texts: Sequence[str]) -> list[list[int]]:
        """Each text as it is spelled at the start of a line."""
        return self._following("\n", list(map(self._harmless, texts)))

    def text(self, ids: Iterable[int]) -> str:
        return self.spelled(ids).strip()

    def spelled(self, ids: Iterable[int]) -> str:
        own = [i - SPECIAL for i in ids if i > END and i != UNKNOWN]
        return self._decode([own])[0]

    @cached_property
    def by_lower_case(self) -> dict[str, dict[str, int]]:
        """Each token's text after a word, with its id."""
        (anchor,) = self._encode(["a"])
        pairs = [[*anchor, token] for token in range(self.size - SPECIAL)]
        before, *texts = self._decode([anchor, *pairs])
        found: dict[str, dict[str, int]] = {}
        for token, text in enumerate(texts, SPECIAL):
            piece = text[len(before) :]
            found.setdefault(piece.lower(), {})[piece] = token
        return found

    @cached_property
    def numbers(self) -> list[tuple[str, int]]:
        """The tokens that begin with a digit, or with a space and a digit."""
        texts = (own for text, own in self.by_lower_case.items() if re.match(r" ?\d", text))
        return [token for own in texts for token in own.items()]

    def _following(self, anchor: str, texts: Sequence[str]) -> list[list[int]]:
        """Some tokenisers add a space to a text that stands alone, so each gets an anchor."""
        before, *encoded = self._encode([anchor, *(anchor + text for text in texts)])
        found = []
        for text, ids in zip(texts, encoded, strict=True):
            apart = ids[: len(before)] == before
            found.append(self._ours(ids[len(before) :] if apart else self._encode([text])[0]))
        return found

    def _prompt_ids(self, turns: Sequence[str], facts: str) -> list[int]:
        first = None if self.template else self.tokenizer.bos_token_id
        return self._ours(
            ([] if first is None else [first]) + self._encode([self._prompt_text(turns, facts)])[0]
        )

    def _prompt_text(self, turns: Sequence[str], facts: str) -> str:
        """The facts stand by the last turn, so that they change nothing before it."""
        facts = facts and f"Facts:\n{self._harmless(facts)}\n"
        sides = [(len(turns) - 1 - number) % 2 for number in range(len(turns))]
        if not self.template:
            lines = (f"{_SPEAKERS[side]} {turn}\n" for side, turn in zip(sides, turns, strict=True))
            opening = self._instruction and f"{self._instruction}\n"
            return opening + "".join(lines) + facts + _SPEAKERS[1]
        turns = [*turns[:-1], f"{facts}\n{turns[-1]}" if facts else turns[-1]]
        messages = [
            {"role": ("user", "assistant")[side], "content": turn}
            for side, turn in zip(sides, turns, strict=True)
        ]
        if not self._instruction:
            return self.template.render(messages)
        try:
            return self.template.render(
                [{"role": "system", "content": self._instruction}, *messages]
            )
        except ValueError:  # some know no system, and so it speaks with the user's first turn
            messages[0]["content"] = f"{self._instruction}\n\n{turns[0]}"
            return self.template.render(messages)

    def _clean(self, text: str) -> str:
        text = detokenize(tokenize(text)) if self.detokenized else text
        return self._harmless(text.strip() if self.template else " ".join(text.split()))

    def _harmless(self, text: str) -> str:
        """Text that spells one of the base's own marks stays text."""
        text = text.encode(errors="replace").decode()
        return self._reserved.sub(lambda found: f"{found[0][0]} {found[0][1:]}", text)

    def _encode(self, texts: list[str]) -> list[list[int]]:
        return list(self.tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"])

    def _decode(self, rows: Sequence[list[int]]) -> list[str]:
        """transformers' own call first checks each id in Python, which takes ten times as long."""
        if self.tokenizer.is_fast:
            return [self.tokenizer.backend_tokenizer.decode(ids, False) for ids in rows]
        return [self.tokenizer.decode(ids, clean_up_tokenization_spaces=False) for ids in rows]

    @staticmethod
    def _ours(ids: Iterable[int]) -> list[int]:
        return [SPECIAL + i for i in ids]


class BaseVocabulary(Vocabulary):
    """The base's tokens, after our special ones."""

    def __init__(self, subwords: Subwords) -> None:
        words = dict(SPECIAL_WORDS)
        for token in subwords.tokenizer.convert_ids_to_tokens(list(range(subwords.size - SPECIAL))):
            words[f"__{len(words)}__" if token is None or token in words else token] = 0
        super().__init__(words)
        self.subwords = subwords

    def split(self, text: str) -> list[str]:
        return [self.words[token] for token in self.subwords.spaced([text.strip()])[0]]

    def join(self, tokens: Iterable[str], chat: bool) -> str:
        """Evaluation on a tokenised corpus gets its tokens back, as the references have them."""
        text = self.subwords.text(self.encode(tokens))
        return " ".join(tokenize(text)) if self.subwords.detokenized and not chat else text


def _is_markup(token: str) -> bool:
    return len(token) > 2 and token[0] + token[-1] in ("<>", "[]")
