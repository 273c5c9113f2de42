"""The steps of packing. The entry's folder appears whole or not at all."""

import json
import re
import zipfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import torch

import zoo
from concept_io import InputError, atomic_file, atomic_folder, bare, masked, read_list

from ..chatbot import Chatbot
from ..checkpoint import Checkpoint, is_checkpoint, read_checkpoint, read_options, write_compact
from ..config import Options, Settings
from ..loading import settled
from ..models import find_model
from ..pipelines import Unwanted
from ..vocabulary import write_dictionary
from .card import Facts, card_lines
from .samples import Script, played, read_scripts

# All of a run's options that chatting needs. The others hold paths, or concern training.
_KEPT = re.compile(
    r"model|preset|inference|beam_(size|min_length|length_penalty|delay|\w*block_ngram)|top[kp]"
    r"|temperature|history_size|person_tokens|use_reply|delimiter|split_lines|(text_|label_)?truncate"
    r"|rerank_\w+"
)
_POSTS = (
    "Hello! How are you today?",
    "What kind of music do you like?",
    "My computer will not start.",
    "I cooked dinner for my family.",
    "Can you help me with a problem?",
)

# From a packed model's file, and the flags that it cannot do without, to its figures.
Evaluate = Callable[[Path, Options], Mapping[str, float]]


@dataclass(frozen=True, kw_only=True)
class Packing(Settings):
    """The flags of `pack_model`."""

    model_file: str = ""
    out: str = ""
    name: str | None = None
    url: str | None = None
    private_words: Literal["stop", "drop", "keep"] = "stop"
    drop_words: str | None = None
    summary: str = ""
    licence: str = "not stated"
    data_terms: str = "Not stated."
    limits: str = ""
    sample_posts: str | None = None
    sample_conversations: str | None = None
    offensive_replies: str = ""
    datatype: str = "test"

    def check(self) -> None:
        if not self.out:
            raise InputError("name the entry's folder with --out")
        if not is_checkpoint(self.model_file or ""):
            cause = "name a trained model of ours with --model-file"
            raise InputError(cause, self.model_file or None)
        if Path(self.out).resolve() == Path(self.model_file).resolve().parent:
            raise InputError("is the model's own folder; name another with --out", self.out)


def pack(
    packing: Packing,
    given: Options,
    command: str,
    evaluate: Evaluate,
    scripts: Sequence[Script] = (),
) -> tuple[zoo.Entry, Facts]:
    """:param given: flags that change the model's stored settings, or its way of decoding.
    :param command: how it was trained, for its card.
    :param scripts: conversations for the card, beside those of `--sample-conversations`.
    """
    old, out = read_checkpoint(packing.model_file), Path(packing.out)
    saved = read_options(packing.model_file)
    options = {key: value for key, value in {**saved, **given}.items() if _KEPT.fullmatch(key)}
    posts = read_list(packing.sample_posts) if packing.sample_posts else _POSTS
    if packing.sample_conversations:
        scripts = [*read_scripts(packing.sample_conversations), *scripts]
    with atomic_folder(out, zoo.CATALOGUE) as draft:
        needed, dropped, private = _write_model(old, saved, given, packing, draft)
        (draft / "model.opt").write_text(json.dumps(options, indent=1) + "\n", "utf-8")
        chatbot = Chatbot.load(draft / zoo.MODEL, no_cuda=True, precision="fp32", **needed)
        torch.manual_seed(0)
        entry = zoo.Entry(
            packing.name or f"{old['agent']}/{out.resolve().name}",
            old["agent"],
            zoo.listed_files(draft),
            packing.summary,
            packing.licence,
            packing.url,
            samples=[[post, chatbot.reply(post).text] for post in posts],
        )
        conversations = [(script, played(chatbot, script)) for script in scripts]
        figures, inference = evaluate(draft / zoo.MODEL, needed), options.get("inference", "greedy")
        holds = find_model(old["agent"]).HOLDS
        made = command, old.get("progress"), dropped, private
        facts = Facts(*made, figures, inference, holds, conversations, packing.offensive_replies)
        lines = card_lines(entry, facts, packing.data_terms, packing.datatype, packing.limits)
        (draft / zoo.CARD).write_text("\n".join(lines) + "\n", "utf-8")
        entry = replace(entry, files=zoo.listed_files(draft))
        if (entry.url or "").endswith(".zip"):
            entry = _archived(entry, draft)
        zoo.write_catalogue(entry, draft / zoo.CATALOGUE)
    return entry, facts


def _write_model(
    old: Checkpoint, saved: Options, given: Options, packing: Packing, folder: Path
) -> tuple[Options, int, int]:
    """The settings that the packed model lacks, and the counts of dropped and of private words."""
    kind = find_model(old["agent"], old.path)
    # The pipeline refuses a model that leaks, with better advice than the config has.
    config = kind.CONFIG.of({**settled(kind.CONFIG, old, saved, given), "allow_gold_leak": True})
    private = list(dict.fromkeys(filter(_looks_private, kind.own_words(config, old))))
    if private and packing.private_words == "stop":
        cause = f"{len(private):,} of its words look like e-mail addresses, phone numbers or ids"
        advice = "pass --private-words drop or --private-words keep"
        raise InputError(f"{cause}, such as {', '.join(private[:5])}; {advice}", old.path)
    listed = read_list(packing.drop_words) if packing.drop_words else []
    unwanted = Unwanted(listed, private * (packing.private_words == "drop"))
    new, settings = kind.prune(config, old, unwanted, folder), config.stored(None)
    write_compact({**new, "settings": settings, "packed": True}, kind.NAME, folder / zoo.MODEL)
    write_dictionary(new["words"], folder / "model.dict")
    needed = {name: getattr(config, name) for name, value in settings.items() if value == ""}
    return needed, len(unwanted.dropped), len(set(private) - unwanted.dropped)


def _looks_private(name: str) -> bool:
    """Booking codes are in capitals, which a dictionary has lost."""
    return masked(spelled := bare(name).upper()) != spelled


def _archived(entry: zoo.Entry, folder: Path) -> zoo.Entry:
    path = folder / str(entry.url).rpartition("/")[2]
    with atomic_file(path) as draft, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in entry.files:
            archive.write(folder / name, name)
    return replace(entry, archive=zoo.listed_file(path))
