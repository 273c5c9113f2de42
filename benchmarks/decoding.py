"""Time for each token of a reply at the paper's size, beside ParlAI's seq2seq.

The models are untrained, and every reply is made 20 tokens long. The time runs from the post's
text to the reply's, with retrieval, the selector, the paths and their lifts included.
"""

import statistics
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from _common import NO_EVALUATION, PAPER, SEQ2SEQ, argument_parser, machine, pairs, task_flags
from _common import train as train_model
from _timing import Ratio, interleaved, record
from parlai.core.agents import create_agent_from_model_file
from parlai.utils import logging

from parlai_concepts.decoding import also_blocking
from parlai_concepts.vocabulary import END

TOKENS = 20
SEARCHES = {"greedy": 1, "beam": 5}
POSTS = {1: 4, 32: 32}  # in a round, for each size of batch
# An untrained ConceptFlow would write one full stop after another, and have nothing to explain.
# So it may not repeat a word, which only it pays for, and its gate is made to copy a concept at
# these steps. The zoo's `conceptflow/reddit` writes 1.5 to 2.6 concepts in as many tokens.
COPIED = (6, 13)
OURS: dict[str, object] = {"beam_block_ngram": 1}
CONTENDERS: dict[str, tuple[str, dict[str, object]]] = {
    "`seq2seq`": ("seq2seq", {}),
    "Default flags": ("ours", OURS),
    "`--selector-distilled false`": ("ours", OURS | {"selector_distilled": False}),
}


def copying(network: Any) -> None:
    step, bias, time = network.step, network.head.gate.bias.data, 0

    def steered(words: Any, encoded: Any, state: Any) -> Any:
        nonlocal time
        time = time + 1 if state else 0
        bias[0] = -8 if time in COPIED else 8  # of words, against concepts
        return step(words, encoded, state)

    network.step = steered


def scripted(agent: Any) -> Any:
    """Greedy search ignores `--beam-min-length`, so the end token is blocked here."""
    if pipeline := getattr(agent, "pipeline", None):
        copying(pipeline.network)
        blocked = pipeline.blocked
        pipeline.blocked = lambda *given: also_blocking(blocked(*given), [[END]])
        return agent
    make_search = agent._treesearch_factory

    def full_length(*args: Any, **kwargs: Any) -> Any:
        (search := make_search(*args, **kwargs)).min_length = TOKENS
        return search

    agent._treesearch_factory = full_length
    return agent


class Replier:
    """Each call answers the next round's posts, which the agent has not seen."""

    def __init__(self, agent: Any, search: str, batch: int, posts: Sequence[str]) -> None:
        agent.opt.update(inference=search, beam_size=SEARCHES[search])
        agent.beam_size = SEARCHES[search]
        self.agent, self.listeners = agent, [agent.clone() for _ in range(batch)]
        self.posts, self.lifts = iter(posts), list[int]()  # of each reply

    def __call__(self) -> None:
        for _ in range(POSTS[batch := len(self.listeners)] // batch):
            heard = []
            for listener in self.listeners:
                listener.reset()
                heard.append(listener.observe({"text": next(self.posts), "episode_done": True}))
            for act in self.agent.batch_act(heard):
                if (steps := int(act["metrics"]["gen_n_toks"]) - 1) != TOKENS:
                    raise RuntimeError(f"each reply should take {TOKENS} steps, not {steps}")
                self.lifts.append(sum("lift" in concept for concept in act.get("concepts", ())))


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--models", type=Path, help="Keep the models in this folder, for next time."
    )
    args = parser.parse_args()
    posts = [post for post, _ in pairs(args, "test")]
    logging.disable()
    common = {"no_cuda": args.device == "cpu", "datatype": "test", "skip_generation": False}
    common |= {"label_truncate": TOKENS}
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.models or Path(scratch)
        shared = (*task_flags(args), "--dict-file", folder / "dict", *NO_EVALUATION)
        for name, flags in (("ours", PAPER), ("seq2seq", SEQ2SEQ)):
            if not (folder / name).exists():
                train_model(folder / name, *flags, *shared, "-tstep", 1, "-bs", 1, "--seed", 0)
        agents = {
            name: scripted(create_agent_from_model_file(str(folder / file), common | options))
            for name, (file, options) in CONTENDERS.items()
        }
    print(f"{machine(args.device)}; ms a token, and speed against seq2seq\n")
    print(f"| Search | Batch | Lifts a reply | {' | '.join(agents)} |")
    print(f"|---|---|---|{'---|' * len(agents)}")
    ratios, (baseline, default, *_) = {}, agents
    for search, batch in ((search, batch) for search in SEARCHES for batch in POSTS):
        work = {name: Replier(agent, search, batch, posts) for name, agent in agents.items()}
        seconds, cells = interleaved(work, args.rounds), []
        if (lifts := statistics.mean(work[default].lifts)) < len(COPIED) - 0.5:
            raise RuntimeError(f"a reply should have about {len(COPIED)} lifts, not {lifts:.2f}")
        for name, own in seconds.items():
            cells.append(f"{1000 * statistics.median(own) / (TOKENS * POSTS[batch]):.2f}")
            cells[-1] += f", {Ratio.of(seconds[baseline], own)}" * (name != baseline)
        print(f"| {search} | {batch} | {lifts:.1f} | {' | '.join(cells)} |", flush=True)
        ratios[f"{search}, batch {batch}"] = Ratio.of(seconds[baseline], seconds[default])
        posts = posts[(1 + args.rounds) * POSTS[batch] :]
    record(args.out, f"decoding-{args.device}", "Decoding, against seq2seq", ratios)


if __name__ == "__main__":
    main()
