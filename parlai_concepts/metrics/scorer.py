"""Which metrics to compute, and their figures for a set of examples."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from concept_io import InputError, excerpt, progress

from .concepts import Concepts
from .example import Example
from .family import Family
from .judging import Judge
from .meteor import Meteor
from .overlap import Overlap
from .rouge import Rouge
from .tokenizers import cutter
from .ubuntu import Ubuntu
from .variety import Variety

GROUPS = ("overlap", "rouge", "meteor", "novelty", "variety", "concepts", "ubuntu", "judge")
GROUNDING = "grounding"  # stands for the families that a teacher with facts or paths brings
BATCH = 512  # examples that are observed together

_NOVELTY = "novelty_"
_WITHOUT_REFERENCES = ("variety", "judge")

Makers = Mapping[str, Callable[[], Family]]


class Part(NamedTuple):
    """A family's facts, with all that is needed to score them."""

    group: str
    prefix: str
    family: type[Family]
    facts: list[Any]

    @property
    def needs_references(self) -> bool:
        return not self.prefix and self.group not in _WITHOUT_REFERENCES

    def named(self, scores: Mapping[str, float]) -> dict[str, float]:
        return {self.prefix + key: value for key, value in scores.items()}

    def report(self) -> dict[str, float]:
        return self.named(self.family.report(self.facts))

    def each(self) -> dict[str, list[float]]:
        """Every example's own figures."""
        table = self.family.table(self.facts) if self.facts else ()
        rows = [self.named(self.family.scores(row)) for row in table]
        return {name: [row[name] for row in rows] for name in (rows[0] if rows else ())}


@dataclass(frozen=True)
class Settings:
    """What to compute. A group in `groups` must succeed; one in `usual` is left out if it fails."""

    groups: Sequence[str] | None = None
    usual: Collection[str] = GROUPS  # what is tried when `groups` is None
    kg: str | None = None  # the graph of the concept metrics
    ubuntu_skipping: bool = True
    coarse: bool = False  # the texts are activity-entity sequences already
    tokenizer: str = "auto"
    judge_encoder: str | None = None  # a copy of the judge's

    @classmethod
    def of(cls, opt: Mapping[str, Any], usual: Collection[str] = GROUPS) -> "Settings":
        """From the flags of a command or a teacher."""
        return cls(
            chosen_groups(opt.get("reply_metrics")),
            usual,
            opt.get("metrics_kg"),
            opt.get("ubuntu_skipping", True),
            tokenizer=opt.get("metrics_tokenizer") or "auto",
            judge_encoder=opt.get("judge_encoder"),
        )


def chosen_groups(flag: str | None) -> list[str] | None:
    """The value of `--reply-metrics`, as `Settings.groups`."""
    names = [name.strip().lower() for name in (flag or "auto").split(",")]
    if names in (["auto"], ["none"]):
        return None if names == ["auto"] else []
    if unknown := [name for name in names if name not in (*GROUPS, GROUNDING)]:
        expected = f"auto, none, or some of {','.join(GROUPS)},{GROUNDING}"
        raise InputError(f"--reply-metrics must be {expected}; found {excerpt(unknown[0])}")
    return names


class Scorer:
    """Gathers each example's facts, and turns them into figures.

    :param warn: is told of each group that is left out, or whose figures are in doubt.
    :param posts: whether the examples will have them, and likewise `references`.
    :param grounding: makes each family of that group.
    """

    def __init__(
        self,
        settings: Settings,
        warn: Callable[[str], object],
        *,
        posts: bool = True,
        references: bool = True,
        grounding: Makers | None = None,
    ) -> None:
        self._chosen, self._warn = settings.groups, warn
        kg = None if settings.kg == "none" else settings.kg
        cut_by = None if settings.tokenizer == "auto" else settings.tokenizer
        self._cut, self._cut_by = cutter(settings.tokenizer), cut_by
        needs = [
            ("concepts", kg, "--metrics-kg"),
            (GROUNDING, grounding, "a teacher whose data has facts or paths"),
            *((group, posts, "--post or world logs") for group in ("novelty", "judge")),
            *((g, references, "--ref") for g in GROUPS if g not in _WITHOUT_REFERENCES),
        ]
        groups = list(settings.usual if self._chosen is None else self._chosen)
        for group, given, flag in needs:
            if group in groups and not given:
                if self._chosen:
                    raise InputError(f"--reply-metrics {group} needs {flag}")
                groups.remove(group)
        makers: dict[str, Callable[[], Family]] = {
            "overlap": lambda: Overlap(cut_by),
            "rouge": Rouge,
            "meteor": Meteor,
            "variety": Variety,
            "concepts": lambda: Concepts(str(kg)),
            "ubuntu": lambda: Ubuntu(settings.ubuntu_skipping, settings.coarse),
            "judge": lambda: Judge(settings.judge_encoder),
        }
        if grounding and GROUNDING in groups:
            if "entity_f1" in grounding and "ubuntu" in groups:
                raise InputError(f"ubuntu and {GROUNDING} each have an entity_f1; choose one")
            makers, groups = {**makers, **grounding}, [*groups, *grounding]
        self.families: dict[str, Family] = {}
        for group in filter(groups.__contains__, makers):
            with self._optional(group):
                self.families[group] = makers[group]()
        self._uses = [(group, "") for group in self.families]
        if "novelty" in groups:
            again = [group for group in ("overlap", "rouge", "meteor") if group in self.families]
            if not again:
                raise InputError("--reply-metrics novelty needs overlap, rouge or meteor beside it")
            self._uses += [(group, _NOVELTY) for group in again]

    @property
    def signature(self) -> str:
        signed = [family.signature for family in self.families.values()]
        return "|".join(signed + [f"tokenizer:{self._cut_by}"] * bool(self._cut_by))

    @contextmanager
    def _optional(self, group: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            if self._chosen:
                raise InputError(f"cannot compute {group}: {error}") from None
            self._warn(f"Leaving out {group}: {error}")

    def begin(self) -> list[Part]:
        return [Part(group, prefix, type(self.families[group]), []) for group, prefix in self._uses]

    def add(self, parts: Sequence[Part], examples: Sequence[Example]) -> None:
        whole = [example.normalised() for example in examples]
        cut = list(map(self._cut, whole))
        heard = whole if any(part.prefix for part in parts) else []
        echoes = [self._cut(e.against([e.post or ""]).normalised()) for e in heard]
        for part in parts:
            read = echoes if part.prefix else cut if part.family.splits_at_spaces else whole
            part.facts.extend(self.families[part.group].observe_all(read))

    def observe(self, examples: Sequence[Example]) -> list[Part]:
        parts = self.begin()
        shown = progress(examples, "Scoring", "replies")
        while batch := list(islice(shown, BATCH)):
            self.add(parts, batch)
        return parts

    def report(self, parts: Sequence[Part]) -> dict[str, float]:
        report = {}
        for part in parts:
            with self._optional(part.group):
                report.update(part.report())
            if doubt := part.family.doubt(part.facts):
                self._warn(doubt)
        return report
