"""From `--lm` to a base. No code is fetched, and whatever goes wrong is one message."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from concept_io import InputError

from ...checkpoint import Checkpoint
from .base import Base
from .subwords import Subwords
from .templates import ChatTemplate, template_of

_PROBE = "Do you play the guitar in a band?"


def is_folder(name: str) -> bool:
    return Path(name).expanduser().is_dir()


def locate(name: str) -> str:
    return str(Path(name).expanduser().absolute()) if is_folder(name) else name


@contextmanager
def explained(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub, the files and each architecture fail in their own ways
        cause = str(error).strip().partition("\n")[0][:300]
        advice = "--lm must be a causal language model's name on the hub, or its folder"
        raise InputError(f"{advice}; {name}: {cause}") from None


def load_subwords(
    name: str,
    use_template: bool,
    detokenized: bool,
    trained: Mapping[str, Any],
    instruction: str = "",
) -> Subwords:
    """:param trained: what a checkpoint knows of its base. Its template is the one of training."""
    from transformers import AutoTokenizer

    with explained(name):
        tokenizer = AutoTokenizer.from_pretrained(locate(name), trust_remote_code=False)
        if "template" in trained or not use_template:
            source = trained.get("template")
        else:
            source = template_of(tokenizer, locate(name))
        marks = tokenizer.special_tokens_map
        template = ChatTemplate(source, trained.get("date"), marks) if source else None
        return Subwords(
            tokenizer, template=template, detokenized=detokenized, instruction=instruction
        )


def load_base(name: str, subwords: Subwords, dtype: torch.dtype = torch.float32) -> Base:
    from transformers import AutoModelForCausalLM

    with explained(name):
        lm = AutoModelForCausalLM.from_pretrained(
            locate(name), trust_remote_code=False, torch_dtype="auto"
        )
        return Base(lm, subwords, dtype)


@torch.no_grad()
def check_causal(name: str, base: Base, subwords: Subwords) -> None:
    """Reading a reply whole must give what reading it token by token gives."""
    with explained(name):
        prompt, reply = subwords.prompt([_PROBE], 64), torch.tensor([subwords.reply(_PROBE)[:3]])
        whole, cut = (base.read([prompt], tokens)[1] for tokens in (reply, reply[:, :1]))
        if not torch.allclose(whole[0], cut[0], rtol=1e-4, atol=1e-4):
            raise ValueError("it is not causal: it reads later tokens too")
        past = base.begin([prompt] * 2)[2].select(torch.tensor([1]))
        if not torch.allclose(base.step(reply[:, 0], past)[1][0], whole[1], rtol=1e-3, atol=1e-2):
            raise ValueError("its key-value cache does not work as transformers' others do")


def check_same(part: str, fingerprint: str, name: str, checkpoint: Checkpoint) -> None:
    """A model that has no `base` was never trained, and takes any."""
    with checkpoint.damage_reported():
        if (trained := checkpoint["base"]) and fingerprint != trained[part]:
            cause = f"was trained with the {part} of {trained['name']}, and {name} has another"
            raise InputError(f"{cause}; pass that base's name or folder as --lm", checkpoint.path)
