"""`parlai plot_attention`: where a reply's attention goes (Figures 4 and 5)."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from parlai.core.message import Message
from parlai.utils.data import DatatypeHelper

from concept_io import InputError, progress
from kg import Subgraph

from ..core._loading import load_for_evaluation
from ..layers import END
from ..training import conversations
from ._agent import ConceptflowAgent
from ._explanation import attention as attention_at
from ._model import ConceptFlow

_BATCH = 32
_FORMATS = (".svg", ".png", ".pdf")


class Flow(NamedTuple):
    subgraph: Subgraph
    reply: list[str]
    attention: NDArray[np.float32]  # [reply, concepts]; the central and two-hop parts each sum to 1


@torch.no_grad()
def flows(agent: Any, posts: Sequence[str]) -> Iterator[Flow]:
    agent.model.eval()
    observed = [agent.clone().observe(Message(text=post, episode_done=True)) for post in posts]
    batch = agent.batchify(observed).to(agent.device)
    agent._ground(batch, agent.device)
    best, searches = agent.search(batch)
    for row, subgraph in enumerate(batch.subgraphs):
        reply = [word for word in best[row][0][1:].tolist() if word != END]
        trail = searches[row].trail
        steps = [attention_at(subgraph, trail.after(reply[:step])) for step in range(len(reply))]
        yield Flow(subgraph, batch.lexicons[row].decode(reply), torch.stack(steps).numpy())


def distributions(
    agent: Any, pairs: Sequence[tuple[str, str]]
) -> dict[str, dict[str, list[float]]]:
    """Each concept's mean attention over the reply, as a multiple of an even share."""
    found: dict[str, dict[str, list[float]]] = {
        key: defaultdict(list) for key in ("central", "two_hop")
    }
    for start in progress(range(0, len(pairs), _BATCH), "Replying", "batches"):
        posts, responses = zip(*pairs[start : start + _BATCH], strict=True)
        for (subgraph, _, attention), response in zip(flows(agent, posts), responses, strict=True):
            places = np.arange(len(subgraph.concepts))
            central = places < subgraph.num_central
            groups = {
                "overall": places >= 0,
                "golden": np.isin(
                    subgraph.concepts, agent.knowledge.retriever.linker.link(response)
                ),
                "zero_hop": places < subgraph.num_zero_hop,
            }
            for part, inside in (("central", central), ("two_hop", ~central)):
                for group, chosen in groups.items():
                    if values := (attention.mean(0)[inside & chosen] * inside.sum()).tolist():
                        found[part][group] += values
    return found


def plot_attention(opt: Any) -> tuple[dict[str, Any], str]:
    """The figures as JSON, and as text."""
    if not find_spec("matplotlib"):
        raise InputError("plot_attention needs matplotlib: install the [plots] extra")
    from . import _pictures

    if (out := Path(opt["out"] or "")).suffix.lower() not in _FORMATS:
        raise InputError(f"name the picture with --out, ending in {', '.join(_FORMATS)}")
    if not opt["post"] and not opt["override"].get("task"):
        raise InputError("give one post with --post, or many with --task")
    agent = load_for_evaluation(opt)
    ours = isinstance(agent, ConceptflowAgent) and isinstance(agent.model, ConceptFlow)
    if not ours or not (graph := agent.knowledge.index.graph):
        raise InputError("is not a conceptflow model with a graph", opt["model_file"])
    if opt["post"]:
        ((subgraph, reply, attention),) = flows(agent, [opt["post"]])
        if not (names := [graph.concepts[concept] for concept in subgraph.concepts]):
            raise InputError("the post mentions no concept of the graph")
        _pictures.draw_flow(out, opt["post"], reply, subgraph, names, attention)
        means = dict(zip(names, attention.mean(0).tolist(), strict=True))
        return {"reply": " ".join(reply), "attention": means}, f"{' '.join(reply)}\nWrote {out}."
    corpus = conversations(opt, DatatypeHelper.fold(opt["datatype"]))
    pairs = ((turns[i - 1], turns[i]) for turns, responses in corpus for i in responses)
    found = distributions(agent, list(islice(pairs, opt["num_examples"])))
    _pictures.draw_distributions(out, found)
    result = {f"{p}_{g}": float(np.mean(values)) for p in found for g, values in found[p].items()}
    lines = [f"{name:20}{mean:.2f}" for name, mean in result.items()]
    return result, "\n".join([*lines, f"Wrote {out}."])
