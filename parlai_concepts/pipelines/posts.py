"""The pipeline of ConceptFlow and its baselines, which read a post and its subgraph."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, ClassVar, Literal, Self, TypeVar

from concept_io import InputError, at_least, excerpt
from kg import FUNCTION_WORDS, Graph, Joined, Subgraph, concept_key

from ..checkpoint import Checkpoint
from ..config import Options, Scope, setting
from ..decoding import Decoding, Hypothesis
from ..history import History
from ..nn import GraphIndex, PackedGraph, Parcel, PostEncoding, Sizes, Trunk, padded
from ..ops import GraphOps
from ..replies import Facts, Reply, Span, Steering
from ..training import Run, Survey, starting_vectors, surveyed
from ..vocabulary import NULL, Lexicon, Vocabulary
from ._published import PublishedSubgraphs
from .base import NO_STEERING, Batch, Example, Figure, Generated, Loss, Unwanted
from .generator import CPU, Generator
from .graphs import GraphReader, Mentions, RetrievalConfig, count_concepts, coverage, report_linking
from .inventory import Inventory
from .paths import Explained, Weighing, explained, gathered
from .post_weights import Names, Start, carry_over, concept_vectors, take_inventory
from .recurrent import SizesConfig, tokeniser_of, vocabulary_of, word_log_probs, words_without

log = logging.getLogger(__name__)

_JOINED = 16  # sets of facts that stay joined, since each request of a chat brings its set again

SMALL = {"learningrate": 4e-3}
PAPER = {
    "embedding_size": 300,
    "hidden_size": 512,
    "num_layers": 2,
    "concept_size": 100,
    "tie_output": False,
    "corpus_vectors": False,
    "copy_boost": False,
    "dict_maxtokens": 30_000,
    "max_concepts": 100_000,
    "min_concept_count": 0,
    "kg_exact": True,
    "dropout": 0.0,
    "learningrate": 1e-4,
    "gradient_clip": 5.0,
    "batchsize": 100,
    "lr_scheduler": "none",
    "num_epochs": 20,
    "validation_every_n_steps": 20_000,
}
TINY = {
    "embedding_size": 32,
    "hidden_size": 64,
    "concept_size": 16,
    "corpus_vectors": False,
    "dict_maxtokens": 4000,
    "dict_minfreq": 1,
    "max_concepts": 4000,
    "min_concept_count": 1,
    "concept_embeddings": "random",
    "kg": "wordnet",
    "dropout": 0.0,
    "learningrate": 1e-2,
    "validation_every_n_steps": 200,
}


@dataclass(frozen=True, kw_only=True)
class PostConfig(RetrievalConfig, SizesConfig):
    PRESETS: ClassVar[dict[str, Options]] = {"small": SMALL, "paper": PAPER, "tiny": TINY}

    num_layers: int = setting(
        1, "The number of layers in each GRU.", "-nl", scope=Scope.FIXED, type=at_least(1)
    )
    copy_boost: bool = setting(
        True,
        "When scoring a concept for copying, add its score as an ordinary word.",
        scope=Scope.FIXED,
    )
    kg_name_parts: bool = setting(
        True,
        "Link a name in a conversation's own facts by one of its words too, unless --kg-exact.",
        scope=Scope.STORED,
        formerly=False,
    )
    max_concepts: int = setting(
        12_000, "The most concepts that get a vector of their own.", type=at_least(0)
    )
    min_concept_count: int = setting(
        5, "How often training must see a concept to give it a vector.", type=at_least(0)
    )
    concept_embeddings: str = setting(
        "transe", "How concept vectors start: transe, random, or from a folder of TransE files."
    )
    allow_gold_leak: bool = setting(
        False,
        "Permit the settings that let retrieval see the gold response. Reports are marked.",
        scope=Scope.COMMAND,
        nargs="?",
        const=True,
    )
    one_hop: Literal["frequency", "gold"] = setting(
        "frequency",
        "Which one-hop concepts to keep: the commonest in training responses, or (gold) first "
        "those in the gold response.",
    )
    published_subgraphs: str | None = setting(
        None,
        "Take each subgraph from the authors' records in this folder. They saw the gold response.",
        metavar="FOLDER",
    )

    @property
    def leaks(self) -> list[str]:
        """The flags in force that let the gold response into the subgraph."""
        given = {
            "--one-hop gold": self.one_hop == "gold",
            "--published-subgraphs": self.published_subgraphs,
        }
        return [flag for flag, value in given.items() if value]

    @property
    def two_hop_limit(self) -> int | None:
        """How many two-hop concepts retrieval offers. None is all."""
        return 0

    def check(self) -> None:
        if self.leaks and not self.allow_gold_leak:
            cause = f"{self.leaks[0]} reads the gold response, so it needs --allow-gold-leak"
            raise InputError(cause)
        super().check()


P = TypeVar("P", bound=PostConfig)


class _Spelling(Lexicon):
    """It also writes the dictionary's words as a conversation's facts spell them."""

    def __init__(self, vocabulary: Vocabulary, names: Sequence[str], words: dict[int, str]) -> None:
        super().__init__(vocabulary, names)
        self._words = words

    def word(self, word_id: int) -> str:
        return self._words.get(word_id) or super().word(word_id)


class _Held(dict[Any, Any]):
    """A part of a conversation's memo that stays behind when an example leaves a worker."""

    def __reduce__(self) -> Any:
        return _Held, ()


@dataclass
class _Answered(Batch):
    """A batch whose replies are explained all at once, as soon as they are found."""

    explained: list[list[Explained]] = field(default_factory=list)


class PostPipeline(Generator[P]):
    """Its network is a `Trunk`. It finds its subgraph in the text that it hears."""

    NETWORK: ClassVar[type[Trunk]]

    READS_FACTS = True

    network: Trunk
    reader: GraphReader | None = None
    _facts: Facts = ()  # those that have joined its graph
    _spellings: Mapping[str, str] = {}  # of their names, by `concept_key`

    @classmethod
    def make_network(cls, config: P, sizes: Sizes, ops: GraphOps) -> Trunk:
        """Every network of this model is made here, so this is where its config can shape it."""
        return cls.NETWORK(sizes, ops, dropout=config.dropout)

    @classmethod
    def prepare(cls, config: P, run: Run, parent: Checkpoint | None) -> dict[str, Any]:
        with cls.surveyed(config, run, parent) as (graph, survey):
            return cls.first_checkpoint(config, run, parent, graph, survey)[0]

    @classmethod
    @contextmanager
    def surveyed(
        cls, config: P, run: Run, parent: Checkpoint | None, subset_share: float | None = None
    ) -> Iterator[tuple[Graph | None, Survey]]:
        """The graph with the facts of all training conversations, and the data's survey on it.

        That graph only names and counts concepts. No example is retrieved from it.
        """
        graph, tokeniser = config.open_graph(), tokeniser_of(Vocabulary, parent)
        with surveyed(run, tokeniser, Mentions(graph, config.kg_exact), subset_share) as survey:
            if not (cls.READS_FACTS and survey.facts):
                yield graph, survey
                return
        graph = Joined(graph, survey.facts)
        with surveyed(run, tokeniser, Mentions(graph, config.kg_exact), subset_share) as survey:
            yield graph, survey

    @classmethod
    def first_checkpoint(
        cls, config: P, run: Run, parent: Checkpoint | None, graph: Graph | None, survey: Survey
    ) -> tuple[dict[str, Any], Start]:
        """And what gives further networks their first weights."""
        vocabulary = vocabulary_of(config, survey, tokeniser_of(Vocabulary, parent), parent)
        inventory = Inventory.empty()
        if graph:
            report_linking(survey, f"{config.kg} with the facts" if graph._base else config.kg)
            inventory = take_inventory(config, graph, survey, parent)
        elif parent:  # a chat may still bring the facts that it learnt from
            inventory = inventory.and_told(Inventory.from_saved(parent["inventory"]))
        names = Names(vocabulary.words, inventory.row_names, inventory.relations)
        corpus = run.corpus if config.corpus_vectors and not parent else None
        start = Start(
            names,
            lambda sizes: cls.make_network(config, sizes, GraphOps("torch")),
            word_log_probs(vocabulary, survey),
            starting_vectors(config, vocabulary, corpus, config.embedding_size),
            concept_vectors(config, graph) if graph and not parent else None,
        )
        shape = parent["sizes"] if parent else asdict(config)
        widths = {one.name: shape[one.name] for one in fields(Sizes) if one.name in shape}
        return {
            "settings": config.stored(run.model_file),
            "inventory": inventory.to_saved(),
            **vocabulary.to_saved(),
            **start.weights(Sizes(**widths | names.counts), parent, parent),
        }, start

    def build(self) -> Trunk:
        config, graph = self.config, self.config.open_graph()
        with self.checkpoint.damage_reported():
            inventory = Inventory.from_saved(self.checkpoint["inventory"])
            sizes = Sizes(**self.checkpoint["sizes"])
            network = self.make_network(config, sizes, GraphOps(config.graph_ops))
        network.words.requires_grad_(not config.words_are_fixed)
        network.head.int8 = config.int8_output
        self.inventory = inventory
        self.use_graph(graph)
        folder = config.published_subgraphs
        self._published = PublishedSubgraphs(folder, graph) if graph and folder else None
        if graph and graph.fingerprint != inventory.fingerprint:
            new, new_relations = inventory.match(graph)[2], (self.index.relation_rows == 0).mean()
            log.warning(
                f"{config.kg} is not the graph that this model was trained on: {new:.1%} of its "
                f"concepts and {new_relations:.1%} of its relations are new."
            )
        return network

    def use_graph(self, graph: Graph | None) -> None:
        plain = self.reader if graph and graph._base is self.graph else None
        super().use_graph(graph)
        self.index = self.inventory.index(graph, self.inventory.match(graph)[1], self.vocabulary)
        config = self.config
        reading = config.two_hop_limit, self.vocabulary.version, plain, config.kg_name_parts
        self.reader = GraphReader(config, graph, self.inventory, *reading) if graph else None
        vars(self).pop("_joined", None)

    def with_facts(self, facts: Facts) -> Self:
        other = super().with_facts(facts)
        other._facts = facts
        names = dict.fromkeys(name for fact in facts for name in fact[::2])
        other._spellings = {concept_key(name): name for name in reversed(names)}
        return other

    @cached_property
    def _joined(self) -> Callable[[Facts], Self]:
        return lru_cache(maxsize=_JOINED)(self.with_facts)

    def knowing(self, example: Example) -> Self:
        """The pipeline whose graph has the example's facts. A conversation joins them once."""
        if not self.READS_FACTS or not example.facts or example.facts == self._facts:
            return self
        held = example.memo.setdefault("joined", _Held())
        if self not in held or held[self]._facts != example.facts:
            held[self] = self._joined(example.facts)
        own: Self = held[self]
        return own

    def featurise(
        self,
        history: History,
        response: str | None = None,
        steering: Steering = NO_STEERING,
        training: bool = False,
    ) -> Example:
        example = super().featurise(history, response, steering)
        if (own := self.knowing(example)).reader:
            leaked = response if self.config.leaks else None
            reader = own.reader.without(response if training else None)
            example.subgraph = own._retrieve(reader, example, leaked)
        return example

    def _retrieve(self, reader: GraphReader, example: Example, leaked: str | None) -> Subgraph:
        concepts = reader.mentioned(context := example.context)
        if leaked and self._published:
            post = context.turns[context.end - 1].text
            if not (given := self._published.find(post, leaked)):
                cause = f"holds no record with the post {excerpt(post)} and its response"
                raise InputError(cause, self.config.published_subgraphs)
            return reader._given(concepts, *given)
        gold = reader.linker.link(leaked) if leaked else []
        if self.config.one_hop == "gold":
            return self.cut(reader._favouring(concepts, gold), reader, gold)
        return self.cut(reader.expand(concepts), reader, gold)

    def cut(self, subgraph: Subgraph, reader: GraphReader, leaked: list[int]) -> Subgraph:
        """The part of a retrieved subgraph to keep. Only the leak study has `leaked` concepts."""
        return subgraph

    def pack(self, examples: Sequence[Example]) -> PackedGraph:
        """Their subgraphs, each of which may be a part of another graph."""
        return self.index.pack([e.subgraph for e in examples], list(map(self.index_of, examples)))

    def fill(self, batch: Batch, training: bool) -> None:
        posts, graph = padded([e.ids for e in batch.examples], CPU), self.pack(batch.examples)
        batch.inputs = posts, Parcel(graph) if training else graph
        count_concepts(batch)
        if self.config.leaks:
            batch.figures["gold_leak"] = Figure([1] * len(posts))
        if self.NETWORK.SOURCES:
            batch.lexicons = [self.knowing(e)._lexicon(e.subgraph) for e in batch.examples]

    def _lexicon(self, subgraph: Subgraph) -> Lexicon:
        names, ids = self.graph.concepts if self.graph else [], subgraph.concepts
        words = self.index.word_ids[ids]
        rare = [names[concept] for concept in ids[words < 0].tolist()]
        if not (spellings := self._spellings):
            return Lexicon(self.vocabulary, rare)
        keys = {word: self.vocabulary.words[word] for word in words[words >= 0].tolist()}
        common = {i: spellings.get(key, "") for i, key in keys.items() if key not in FUNCTION_WORDS}
        rare = [spellings.get(concept_key(name), name) for name in rare]
        return _Spelling(self.vocabulary, rare, common)

    def loss(self, batch: Batch, step: int = 0) -> Loss:
        """Evaluation adds the papers' figures, which know each token's source and skip the gate."""
        loss, scores = self.forced(batch)
        if self.NETWORK.SOURCES and not self.network.training:
            real = self.targets(batch) != NULL
            kinds = enumerate(("word", "central", "two_hop")[: 1 + self.NETWORK.SOURCES])
            masks = {"": real} | {f"{name}_": real & (scores.source == i) for i, name in kinds}
            for name, mask in masks.items():
                means = -(scores.source_log_probs * mask).sum(1) / mask.sum(1).clamp_min(1)
                figure = Figure(means.tolist(), mask.any(1).int().tolist(), perplexity=True)
                loss.figures[f"gold_source_{name}ppl"] = figure
        if not self.network.training:
            readers = [self.knowing(example).reader for example in batch.examples]
            if any(readers):
                loss.figures["coverage"] = coverage(batch, readers)
        return loss

    def generate(self, batch: Batch, decoding: Decoding) -> list[Generated]:
        answered = _Answered(**vars(batch)) if type(batch) is Batch else batch
        return super().generate(answered, decoding)

    def search(self, batch: Batch, decoding: Decoding) -> tuple[Any, list[list[Hypothesis]]]:
        encoded, found = super().search(batch, decoding)
        if self.NETWORK.SOURCES and isinstance(batch, _Answered):
            bests = {row: ranked[0] for row, ranked in enumerate(found)}
            batch.explained = explained(self, batch, encoded, bests)
        return encoded, found

    def explain(
        self, batch: Batch, row: int, encoded: Any, best: Hypothesis, chat: bool
    ) -> tuple[list[dict[str, Any]], dict[str, Any]]:
        if not self.NETWORK.SOURCES:
            return [], {}
        if isinstance(batch, _Answered) and batch.explained:
            return gathered(batch.explained[row], chat)
        return gathered(explained(self, batch, encoded, {row: best})[0], chat)

    def _weighing(self, encoded: PostEncoding, examples: list[int], batch: Batch) -> Weighing:
        """For a `batch` that has the posts of these `examples` of `encoded`, on other subgraphs."""
        return self.network.encoder(*self.inputs(batch)), None

    def index_of(self, example: Example) -> GraphIndex:
        """Of the graph that the example's subgraph is a part of."""
        return self.knowing(example).index

    def linked(self, example: Example, reply: Reply) -> list[Span]:
        return reader.linked(example) if (reader := self.knowing(example).reader) else []

    def examples(self) -> list[str]:
        return self.reader.examples() if self.reader else []

    def subgraph(self, example: Example) -> dict[str, list[Any]]:
        if not (graph := self.knowing(example).graph):
            return super().subgraph(example)
        return self.collate([example]).examples[0].subgraph._named(graph)

    @classmethod
    def own_words(cls, config: P, checkpoint: Checkpoint) -> list[str]:
        if config.leaks:
            cause = f"was trained with {config.leaks[0]}, which chat cannot use"
            raise InputError(cause, checkpoint.path)
        graph, told = config.own_graph(), Inventory.from_saved(checkpoint["inventory"]).told_names
        return [*checkpoint["words"], *(graph.concepts if graph else ()), *told]

    @classmethod
    def prune(
        cls, config: P, checkpoint: Checkpoint, unwanted: Unwanted, folder: Path
    ) -> dict[str, Any]:
        inventory = Inventory.from_saved(checkpoint["inventory"])
        inventory = inventory.barring(config.packed_graph(unwanted, folder), unwanted)
        new = {"inventory": inventory.to_saved(), **words_without(checkpoint, unwanted)}
        return new | cls.pruned_weights(config, checkpoint, checkpoint, new)

    @classmethod
    def pruned_weights(
        cls, config: P, stage: Options, old: Options, new: Options
    ) -> dict[str, Any]:
        """The `sizes` and `model` of one of the networks of `old`, for the names of `new`."""
        sizes = replace(Sizes(**stage["sizes"]), **(names := Names.of(new)).counts)
        weights = cls.make_network(config, sizes, GraphOps("torch")).state_dict()
        carry_over(stage["model"], Names.of(old), weights, names)
        return {"sizes": asdict(sizes), "model": weights}
