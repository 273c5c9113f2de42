"""Makes the zoo's entry concept_lm/instruct: a walk for an untrained base."""

import argparse
import json
import shutil
from pathlib import Path

import torch

import zoo
from concept_io import atomic_folder
from parlai_concepts.checkpoint import write_compact
from parlai_concepts.loading import in_our_zoo
from parlai_concepts.models.concept_lm.config import ConceptLmConfig
from parlai_concepts.models.concept_lm.teaching import SCORER, fresh_chooser
from parlai_concepts.pipelines.inventory import Inventory
from parlai_concepts.vocabulary import SPECIAL_WORDS, write_dictionary

SUMMARY = (
    "Any instruct model that --lm names, untrained, reading the paths that graph_chat's walk "
    "finds in the graph that --kg names."
)
LICENCE = "MIT; the language model and the encoder, which are not included, have their own terms"
SETTINGS = {
    "lm": "HuggingFaceTB/SmolLM2-360M-Instruct",
    "kg": "none",
    "lm_instruction": "Reply in one short sentence. Use the facts if they help. Invent none.",
}
OPTIONS = {
    "model": "concept_lm",
    "preset": "small",
    "inference": "greedy",
    "beam_size": 1,
    "text_truncate": 1024,
    "label_truncate": 64,
    "beam_block_ngram": -1,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="The entry's folder, which is replaced.")
    out, config = parser.parse_args().out, ConceptLmConfig.of(SETTINGS)
    torch.manual_seed(0)
    chooser = fresh_chooser(config.encoder, str(in_our_zoo(SCORER)))
    assert chooser.scorer
    weights = chooser.scorer.state_dict(prefix="chooser.scorer.")
    content: dict[str, object]
    content = {"settings": config.stored(None), "words": SPECIAL_WORDS, "base": {}, "dropped": []}
    content |= {"encoder": chooser.scorer.encoder.fingerprint, "model": weights, "packed": True}
    content |= {"inventory": Inventory.empty().to_saved()}
    with atomic_folder(out, zoo.CATALOGUE) as folder:
        write_compact(content, "concept_lm", folder / zoo.MODEL)
        write_dictionary(SPECIAL_WORDS, folder / "model.dict")
        (folder / "model.opt").write_text(json.dumps(OPTIONS, indent=1) + "\n", "utf-8")
        shutil.copy(Path(__file__).with_name("instruct.md"), folder / zoo.CARD)
        files = zoo.listed_files(folder)
        entry = zoo.Entry("concept_lm/instruct", "concept_lm", files, SUMMARY, LICENCE)
        zoo.write_catalogue(entry, folder / zoo.CATALOGUE)


if __name__ == "__main__":
    main()
