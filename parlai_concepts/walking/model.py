"""The learned scorer of relation paths.

The tuned encoder reads the question once. The untuned encoder gives a vector to each word, each
relation's name and the names at a relation's two ends, and these are kept. A small network then
lays each path beside the question, word by word. It sees mostly how alike words and relations
are, and little of which they are, so what it learns carries over to relations it never met.

Shapes: `batch` questions of `words` words, with `hops` distinct hops in their `paths` paths.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path as FilePath

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from concept_io import InputError

from ..checkpoint import Checkpoint
from ..engine import Engine, Session, converted
from ..nn.conversions import Conversions
from ..nn.encoder import Encoder
from .scorer_graph import VERSION, turn_of, write_scorer
from .scoring import FILLERS, OTHER, SUBJECT, Hop, Judge, Path, Scores, calibrated, words_of

MOST_HOPS = 3
_NAME_WORDS = 4  # of a relation's name, that are matched one by one
_SAMPLE_WORDS = 8  # of a name at a relation's end
_KEPT, _KEPT_HOPS = 30_000, 2000  # untuned vectors, and hops with all of theirs in one array
_WIDTH, _VIEWS, _VIEW = 64, 6, 32
_FILE = "scorer.onnx"


@dataclass(frozen=True)
class Question:
    """A batch of questions, read."""

    alone: Tensor  # [batch, words, dim], each word out of context, untuned
    in_context: Tensor  # [batch, words, dim]
    whole: Tensor  # [batch, dim]
    roles: Tensor  # [batch, words, width], what each word does in its sentence
    real: Tensor  # [batch, words], True for a word and False for padding


def _mlp(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, 2 * _WIDTH), nn.GELU(), nn.Linear(2 * _WIDTH, outputs))


class PathModel(nn.Module):
    def __init__(self, encoder: str, rank: int = 16, dropout: float = 0.15) -> None:
        super().__init__()
        self.encoder = Encoder(encoder, rank)
        dim = self.encoder.dim
        self.dropout = nn.Dropout(dropout)
        self.role = nn.Linear(dim + 2, _WIDTH)
        self.order = nn.GRU(_WIDTH, _WIDTH // 2, batch_first=True)
        self.reverse_order = nn.GRU(_WIDTH, _WIDTH // 2, batch_first=True)
        self.word_views = nn.Linear(dim, _VIEWS * _VIEW)
        self.name_views = nn.Linear(dim, 2 * (_VIEWS - 2) * _VIEW)  # for each direction
        self.end_views = nn.Linear(dim, 2 * _VIEW)
        self.name_form = nn.Linear(dim, 2 * 16)
        self.end_form = nn.Linear(dim, 8)
        self.from_role = nn.Linear(_WIDTH, _WIDTH)
        self.from_hop = nn.Linear(16 + 2 * 8 + 5, _WIDTH)
        self.from_likeness = nn.Linear(2 * (8 + _VIEWS), _WIDTH)
        self.match = nn.Sequential(nn.GELU(), nn.Linear(_WIDTH, _WIDTH), nn.GELU())
        self.place = nn.Linear(_WIDTH, (MOST_HOPS + 1) * _WIDTH, bias=False)
        self.unmatched = nn.Linear(_WIDTH, _WIDTH)
        self.shape = nn.Embedding(4 * (MOST_HOPS + 1), _WIDTH)
        nn.init.normal_(self.shape.weight, std=0.1)
        self.along = nn.Sequential(nn.GELU(), nn.Linear(_WIDTH, _WIDTH))
        self.verdict = _mlp(2 * _WIDTH, 2)
        # Slope and offset that turn the logit of an answer's share into that of its being right.
        self.calibration = nn.Buffer(torch.tensor([1.0, 0.0]))
        self._vectors: dict[str, Tensor] = {}
        self._names: dict[str, Tensor] = {}
        self._ends: dict[tuple[str, ...], Tensor] = {}
        self._hops: dict[Hop, NDArray[np.float32]] = {}
        self._conversions = Conversions(self)

    @property
    def engine(self) -> Engine:
        return self.encoder.engine

    @engine.setter
    def engine(self, engine: Engine) -> None:
        if engine != self.engine:
            self.encoder.engine = engine
            self._vectors, self._names, self._ends, self._hops = {}, {}, {}, {}

    def read_questions(self, questions: Sequence[str]) -> Question:
        texts = [words_of(question) or ["?"] for question in questions]
        self._remember([word for words in texts for word in words])
        alone = pad_sequence([self._stacked(words) for words in texts], batch_first=True)
        in_context, whole = self.encoder(list(map(_spelt, texts)), adapted=True)
        most = alone.shape[1]
        marks = alone.new_tensor(
            [[[w == SUBJECT, w == OTHER] for w in [*t, *[""] * (most - len(t))]] for t in texts]
        )
        lengths = torch.tensor(list(map(len, texts)), device=alone.device)[:, None]
        steps = torch.arange(most, device=alone.device)
        in_context = functional.normalize(in_context, dim=-1)
        scaled = in_context * self.dropout(
            torch.full_like(in_context[:, :1], self.encoder.dim**0.5)
        )
        with torch.autocast(alone.device.type, enabled=False):
            roles = self.role(torch.cat([scaled, 4 * marks], -1))
            flip = ((lengths - 1 - steps) % most)[..., None].expand(-1, -1, _WIDTH)
            ahead = self.reverse_order(roles.gather(1, flip))[0].gather(1, flip[..., : _WIDTH // 2])
            roles = roles + torch.cat([self.order(roles)[0], ahead], -1)
        alone = alone * (1 - marks.sum(-1, keepdim=True))
        whole = functional.normalize(whole, dim=-1)
        return Question(alone, in_context, whole, roles, steps < lengths)

    def forward(self, question: Question, paths: Sequence[Sequence[Path]]) -> Tensor:
        """[batch, paths, 2]: the logits of being what was asked, and of being its beginning."""
        self._conversions.note_pass()
        hops = [list(dict.fromkeys(hop for path in row for hop in path)) for row in paths]
        matches = self._matches(question, hops)  # [batch, hops, words, width]
        batch, most, words, _ = matches.shape
        # A path is the sum of its hops, each in its place, and of its last hop once more.
        chosen = matches.new_zeros(batch, max(map(len, paths)), most * (MOST_HOPS + 1))
        shapes = torch.zeros(chosen.shape[:2], dtype=torch.long)
        cells = []
        for row, (own, candidates) in enumerate(zip(hops, paths, strict=True)):
            first = {hop: number * (MOST_HOPS + 1) for number, hop in enumerate(own)}
            shapes[row, : len(candidates)] = torch.tensor(list(map(_shape, candidates)))
            for column, path in enumerate(candidates):
                cells += [(row, column, first[hop] + place) for place, hop in enumerate(path)]
                cells += [(row, column, first[hop] + MOST_HOPS) for hop in path[-1:]]
        if cells:
            chosen[tuple(torch.tensor(cells).T)] = 1
        placed = self.place(matches).view(batch, most, words, MOST_HOPS + 1, _WIDTH).transpose(2, 3)
        states = (chosen @ placed.reshape(batch, -1, words * _WIDTH)).view(batch, -1, words, _WIDTH)
        shape = self.shape(shapes.to(states.device)).to(states.dtype)
        states = self.along(states + self.unmatched(question.roles)[:, None] + shape[:, :, None])
        real = question.real[:, None, :, None].to(states.dtype)
        pooled = [(states * real).sum(2) / 4, (states + (real - 1) * 1e4).max(2).values]
        with torch.autocast(states.device.type, enabled=False):
            logits: Tensor = 3 * self.verdict(torch.cat(pooled, -1).float())
        return logits

    def _matches(self, question: Question, hops: Sequence[Sequence[Hop]]) -> Tensor:
        """How each hop bears on each word: [batch, hops, words, width]."""
        most = max(1, *map(len, hops))
        flat = [hop for row in hops for hop in [*row, *[_NO_HOP] * (most - len(row))]]
        self._describe(flat)

        def table(rows: list[Tensor]) -> Tensor:
            return torch.stack(rows).view(len(hops), most, *rows[0].shape)

        names = table([self._names[hop.name] for hop in flat])  # [batch, hops, 1 + name words, dim]
        name = names[:, :, 0]
        starts = table([self._ends[hop.starts] for hop in flat])
        ends = table([self._ends[hop.ends] for hop in flat])
        backwards = name.new_tensor([hop.backwards for hop in flat]).view(len(hops), most, 1)

        def directed(both: Tensor) -> Tensor:
            one_way, other_way = both.chunk(2, -1)
            return torch.where(backwards > 0, one_way, other_way)

        by_word = torch.einsum("bwd,bhnd->bhwn", question.alone, names)
        likeness = [by_word[..., 0], by_word[..., 1:].amax(-1)]
        likeness += [side @ question.alone.mT for side in (starts, ends)]
        likeness += [side @ question.in_context.mT for side in (name, starts, ends)]
        likeness = [4 * part for part in likeness]
        likeness.append(2 * (likeness[1] > 3.9))  # the very word
        scale = self.encoder.dim**0.5
        kept = self.dropout(torch.full_like(name[:, :1], scale))
        loose_name, loose_starts, loose_ends = name * kept, starts * kept, ends * kept
        views = torch.cat([directed(self.name_views(loose_name)), self.end_views(loose_ends)], -1)
        asked = self.word_views(question.in_context * kept)
        viewed = torch.einsum(
            "bwvd,bhvd->bhwv", asked.unflatten(-1, (_VIEWS, -1)), views.unflatten(-1, (_VIEWS, -1))
        )
        alike = torch.cat([torch.stack(likeness, -1), viewed / _VIEW**0.5], -1)
        either_way = torch.cat([alike, alike * (2 * backwards[..., None] - 1)], -1)

        said = by_word[..., 1:].amax(2)  # how well the question has each word of the name
        summary = [said.mean(-1), said.amin(-1), (name * question.whole[:, None]).sum(-1)]
        summary.append((starts * ends).sum(-1))
        forms = [
            directed(self.name_form(loose_name)),
            *map(self.end_form, (loose_starts, loose_ends)),
        ]
        hop = torch.cat([*forms, 3 * torch.stack(summary, -1), 2 * backwards - 1], -1)
        matches: Tensor = self.match(
            self.from_likeness(either_way)
            + self.from_role(question.roles)[:, None]
            + self.from_hop(hop)[:, :, None]
        )
        return matches

    def _describe(self, hops: Sequence[Hop]) -> None:
        """Have the untuned vectors of these hops' names and ends at hand."""
        if len(self._names) + len(self._ends) > _KEPT:
            self._names.clear()
            self._ends.clear()
        names = {hop.name: _name_texts(hop.name) for hop in hops if hop.name not in self._names}
        ends = {side for hop in hops for side in (hop.starts, hop.ends) if side not in self._ends}
        self._remember([text for texts in [*names.values(), *ends] for text in texts])
        self._names.update({name: self._stacked(texts) for name, texts in names.items()})
        for side in ends:
            self._ends[side] = functional.normalize(self._stacked(side).mean(0), dim=0)

    def _remember(self, texts: Sequence[str]) -> None:
        if len(self._vectors) > _KEPT:
            self._vectors.clear()
        new = sorted({text for text in texts if text not in self._vectors})
        if new:
            words = [_spelt(words_of(text)[:_SAMPLE_WORDS]) for text in new]
            means = functional.normalize(self.encoder.means(words, adapted=False, batch=256))
            self._vectors.update(zip(new, means, strict=True))

    @torch.no_grad()
    def vectors(self, texts: Sequence[str], kept: bool) -> Tensor:
        """Untuned ones, of length 1. [texts, dim]

        :param kept: for names, which come up again.
        """
        if not texts:
            return self.calibration.new_zeros(0, self.encoder.dim)
        if kept:
            self._remember(texts)
            return self._stacked(texts)
        words = [words_of(text) for text in texts]
        return functional.normalize(self.encoder.means(words, adapted=False))

    def _stacked(self, texts: Sequence[str]) -> Tensor:
        return torch.stack([self._vectors[text] for text in texts])

    # What makes it a `Scorer`.

    def read(self, question: str) -> Judge:
        on_engine = not self.training and self.encoder.in_int8(adapted=True)
        session = on_engine and self._conversions.session(_FILE, self._converted)
        return self._read_by(session, question) if session else self._read_plain(question)

    def confidence(self, share: float) -> float:
        return calibrated(share, *self.calibration.tolist())

    def _read_plain(self, question: str) -> Judge:
        with torch.no_grad():
            read = self.read_questions([question])

        def judge(paths: Sequence[Path]) -> tuple[Scores, Scores]:
            with torch.no_grad():
                logits = self(read, [paths])[0].cpu().numpy()
            return logits[:, 0], logits[:, 1]

        return judge

    @torch.no_grad()
    def _read_by(self, session: Session, question: str) -> Judge:
        self._remember(words := words_of(question) or ["?"])
        in_context, whole = self.encoder([_spelt(words)], adapted=True)
        marks = np.array([[word == SUBJECT, word == OTHER] for word in words], np.float32)
        alone = self._stacked(words).numpy() * (1 - marks.sum(1, keepdims=True))
        read = {"alone": alone, "in_context": in_context[0], "whole": whole.T, "marks": marks}
        arrays = {name: np.asarray(value) for name, value in read.items()}

        def judge(paths: Sequence[Path]) -> tuple[Scores, Scores]:
            logits = session(**arrays, **self._laid_out(paths))[0].numpy()
            return logits[:, 0], logits[:, 1]

        return judge

    def _laid_out(self, paths: Sequence[Path]) -> dict[str, NDArray[np.generic]]:
        """As `write_scorer` takes them."""
        rows: dict[Hop, int] = {}
        uses, chosen = {(0, 0): 0}, np.zeros((len(paths), max(1, *map(len, paths))), np.int64)
        for number, path in enumerate(paths):
            for place, hop in enumerate(path):
                use = rows.setdefault(hop, len(rows)), turn_of(place, place == len(path) - 1)
                chosen[number, place] = uses.setdefault(use, len(uses))
        hops = list(rows) or [_NO_HOP]
        if not all(map(self._hops.__contains__, hops)):
            self._describe(hops)
            self._hops = self._hops if len(self._hops) < _KEPT_HOPS else {}
            for hop in set(hops).difference(self._hops):
                sides = self._names[hop.name], self._ends[hop.starts], self._ends[hop.ends]
                self._hops[hop] = torch.vstack(sides).numpy()
        used, turns = np.array(list(uses), np.int64).T
        return {
            "hops": np.array([self._hops[hop] for hop in hops]),
            "backwards": np.array([[hop.backwards] for hop in hops]),
            "used": used,
            "turns": turns,
            "paths": chosen,
            "shapes": np.array(list(map(_shape, paths)), np.int64),
        }

    def _converted(self) -> Session | None:
        def write(folder: FilePath) -> None:
            write_scorer(folder / _FILE, self)
            question, paths = _SAMPLE
            found = self._read_by(Session(folder / _FILE), question)(paths)
            if not np.allclose(found, self._read_plain(question)(paths), 0.01, 0.01):
                raise ValueError("its scores differ from the true ones")

        own = (weight for name, weight in self.named_parameters() if not name.startswith("encoder"))
        name, settings = "the scorer of paths", (_FILE, VERSION)
        return converted(
            name, nn.ParameterList(own), "int8", write, lambda at: Session(at / _FILE), settings
        )


def scorer_for(checkpoint: Checkpoint, encoder: str, engine: Engine = "auto") -> PathModel:
    """Without its weights, on the encoder that the checkpoint was tuned with."""
    scorer = PathModel(encoder)
    scorer.engine = engine
    with checkpoint.damage_reported():
        if scorer.encoder.fingerprint != checkpoint["encoder"]:
            cause = f"was tuned with another encoder than {encoder}; see --encoder"
            raise InputError(cause, checkpoint.path)
    return scorer


_NO_HOP = Hop("none", False, ("none",), ("none",))
_MAKER = Hop("brand", False, ("scooter",), ("Acme",))
_SAMPLE = (  # what a conversion is checked on
    f"what else does the brand of {SUBJECT} make in {OTHER}",
    [(), (_MAKER,), (_MAKER, _MAKER._replace(backwards=True), _NO_HOP)],
)


def _spelt(words: list[str]) -> list[str]:
    return [{SUBJECT: "x", OTHER: "y"}.get(word, word) for word in words]


def _name_texts(name: str) -> list[str]:
    """The name, and then `_NAME_WORDS` of its words, repeated if they are fewer."""
    words = [word for word in name.split() if word not in FILLERS] or name.split() or [name]
    return [name, *(words * _NAME_WORDS)[:_NAME_WORDS]]


def _shape(path: Path) -> int:
    """Its length, and where it turns back along the relation that it came by."""
    turns = [a.name == b.name and a.backwards != b.backwards for a, b in pairwise(path)]
    return 4 * len(path) + sum(turn << place for place, turn in enumerate(turns))
