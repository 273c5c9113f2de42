"""Tokens a second of `concept_lm`, beside its base in transformers' own `generate`.

Both decode greedily, and every reply is made 20 tokens long. The time runs from the post's text to
the reply's. Ours includes retrieval, spelling concepts on first sight, and the explanation.
"""

import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from _common import NO_EVALUATION, argument_parser, machine, pairs, record, task_flags, train
from decoding import TOKENS, milliseconds
from parlai.core.agents import create_agent_from_model_file
from transformers import AutoModelForCausalLM, AutoTokenizer


def base_milliseconds(base: Any, tokenizer: Any, prompts: Sequence[str]) -> float:
    start = time.perf_counter()
    written = base.generate(
        **tokenizer(prompts, return_tensors="pt", padding=True).to(base.device),
        do_sample=False,
        min_new_tokens=TOKENS,
        max_new_tokens=TOKENS,
        pad_token_id=tokenizer.pad_token_id,
    )
    tokenizer.batch_decode(written)
    return 1000 * (time.perf_counter() - start) / (TOKENS * len(prompts))


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--lm", default="distilbert/distilgpt2")
    parser.add_argument("--model-file", type=Path, help="Default: one that trains for a step.")
    args = parser.parse_args()
    posts = [post for post, _ in pairs(args, "test")]
    with tempfile.TemporaryDirectory() as folder:
        if not (model_file := args.model_file):
            flags = ("-m", "concept_lm", "--lm", args.lm, "--lm-tuning", "lora", "-tstep", 1)
            train(model_file := Path(folder, "model"), *flags, *task_flags(args), *NO_EVALUATION)
        options = {"inference": "greedy", "label_truncate": TOKENS, "datatype": "test"}
        agent = create_agent_from_model_file(str(model_file), options)
    base: Any = AutoModelForCausalLM.from_pretrained(agent.opt["lm"])
    base = base.float().to(agent.pipeline.device)
    tokenizer = AutoTokenizer.from_pretrained(agent.opt["lm"], padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token

    print(f"{machine(agent.pipeline.device.type)}; tokens a second\n")
    print("| Batch | Base | concept_lm | Ratio |\n|---|---|---|---|")
    ratios, subwords = {}, agent.pipeline.subwords
    for batch, rounds in ((1, 20), (16, 3)):
        times = []
        for _ in range(1 + rounds):  # the first is not timed
            asked, posts = posts[:batch], posts[batch:]
            prompts = [subwords._prompt_text([subwords._clean(post)], "") for post in asked]
            times.append((base_milliseconds(base, tokenizer, prompts), milliseconds(agent, asked)))
        theirs, ours = (1000 * rounds / sum(column) for column in zip(*times[1:], strict=True))
        print(f"| {batch} | {theirs:.1f} | {ours:.1f} | {ours / theirs:.2f} |", flush=True)
        ratios[f"batch {batch}"] = ours / theirs
    record(args.out, "lm_decoding", "concept_lm, against its base", ratios)


if __name__ == "__main__":
    main()
