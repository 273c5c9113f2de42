"""From a corpus, and a model if the score needs one, to a concept bank."""

import hashlib
import math
import random
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from parlai.utils import logging

from concept_io import InputError, Shelf, ShelfWriter, scratch_folder

from ..baselines._hred_agent import HredAgent
from ..training import conversations
from ..training._allocator import keep_freed_memory
from ._bank import Entry, write_bank
from ._probe import probe_words, scorer_for
from ._statistics import Estimate, Statistics, plan_probes

_METHODS = {
    "pmi": "the nats that a response loses when the word is deleted from its context",
    "lift": "how much more often a response has the word when its context does",
    "combined": "the geometric mean of pmi and lift",
    "random": "a control that knows nothing of the word",
}
MODEL_FREE = ("lift", "random")


def discover(opt: Any, agent: Any, out: Path, fold: str = "train") -> list[Entry]:
    """Score the words of `--task`, and write the best to `out`. Not all scores need `agent`."""
    if out.is_dir():
        raise InputError("is a folder; name a file", out)
    saved = out.with_name(f"{out.name}.progress")
    scorer = None if opt["bank_score"] in MODEL_FREE else scorer_for(agent)
    statistics, pmis = Statistics(opt["probe_turns"]), {}
    with scratch_folder() as folder:
        with ShelfWriter(folder) as writer:
            for conversation in conversations(opt, fold):
                statistics.add(*conversation)
                writer.append(conversation, len(conversation.responses))
            writer.shelve("all", np.arange(len(writer)))
        words = statistics.candidates(opt["min_conversations"], opt["skip_commonest"])
        if scorer and isinstance(agent, HredAgent):  # it cannot tell other words apart
            words = [word for word in words if word in agent.dict]
        if not words:
            cause = (
                f"of {len(writer):,} conversations, no {opt['min_conversations']} share a word "
                "that can be a concept; lower --min-conversations or --skip-commonest"
            )
            raise InputError(f"the concept bank would be empty: {cause}")
        if scorer:
            settings = {"pairs": opt["probe_pairs"], "window": opt["probe_turns"]}
            corpus = Shelf(folder, "all")
            probes = plan_probes(corpus, words, seed=opt.get("seed") or 0, **settings)
            logging.info(f"Probing {len(words):,} words in {len(probes):,} pairs.")
            keep_freed_memory()
            pmis = probe_words(probes, scorer, saved, _stamp(agent))

    entries = [_entry(word, statistics, pmis, opt) for word in words]
    entries.sort(key=lambda entry: (-entry.score, entry.concept))
    kept = [entry for entry in entries if entry.score > opt["min_score"]][: opt["bank_size"]]
    if not kept:
        cause = f"the best score is {entries[0].score:.3g}; lower --min-score, or train for longer"
        raise InputError(f"the concept bank would be empty: {cause}")
    method = f"The score is {opt['bank_score']}: {_METHODS[opt['bank_score']]}."
    write_bank(out, kept, f"{method} The count is of conversations, among {len(writer):,}.")
    saved.unlink(missing_ok=True)
    return kept


def _stamp(agent: Any) -> str:
    digest = hashlib.sha256(str(agent.opt.get("precision")).encode())
    for weights in agent.model.state_dict().values():
        digest.update(weights.float().cpu().numpy().tobytes())
    return digest.hexdigest()


def _entry(word: str, statistics: Statistics, pmis: Mapping[str, Estimate], opt: Any) -> Entry:
    pmi, lift = pmis.get(word, Estimate(0.0, 0.0)), statistics.lift(word)
    drawn = Estimate(random.Random(f"{opt.get('seed') or 0} {word}").random(), 0.0)
    scores = {"pmi": pmi, "lift": lift, "combined": _combined(pmi, lift), "random": drawn}
    chosen = scores[opt["bank_score"]]
    probed = pmi.value if word in pmis else math.nan
    count = statistics.conversations[word]
    return Entry(word, chosen.value, count, chosen.error, probed, lift.value)


def _combined(first: Estimate, second: Estimate) -> Estimate:
    if min(first.value, second.value) <= 0:
        return Estimate(0.0, 0.0)
    mean = math.sqrt(first.value * second.value)
    return Estimate(mean, mean * math.hypot(*(e.error / e.value for e in (first, second))) / 2)
