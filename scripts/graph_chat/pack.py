"""Makes the zoo's entry graph_chat/base from the weights that train.py wrote."""

import argparse
import json
import shutil
from pathlib import Path

import torch

import zoo
from concept_io import atomic_folder
from parlai_concepts.checkpoint import write_compact
from parlai_concepts.models.graph_chat.config import GraphChatConfig
from parlai_concepts.nn.encoder import DEFAULT_ENCODER
from parlai_concepts.vocabulary import SPECIAL_WORDS, write_dictionary
from parlai_concepts.walking.model import PathModel

HERE = Path(__file__).parent
SUMMARY = (
    "Answers questions from any graph that --kg names, with evidence and without training. "
    f"Its encoder, {DEFAULT_ENCODER}, is downloaded on first use."
)
LICENCE = "MIT; the encoder, which is not included, is under Apache 2.0"
CALIBRATION = (0.64, 1.37)  # slope and offset; the card says how they were fitted
# ParlAI expects the last two of any agent that writes.
OPTIONS = {"model": "graph_chat", "preset": "small", "inference": "greedy", "beam_size": 1}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path, help="The file that train.py wrote.")
    parser.add_argument("out", type=Path, help="The entry's folder, which is replaced.")
    options = parser.parse_args()
    model = PathModel(DEFAULT_ENCODER).eval()
    model.load_state_dict(torch.load(options.weights)["model"])
    model.calibration.copy_(torch.tensor(CALIBRATION))
    content = {
        "settings": GraphChatConfig().stored(None),
        "words": SPECIAL_WORDS,
        "encoder": model.encoder.fingerprint,
        "model": model.state_dict(),
        "packed": True,
    }
    with atomic_folder(options.out, zoo.CATALOGUE) as folder:
        write_compact(content, "graph_chat", folder / zoo.MODEL)
        write_dictionary(SPECIAL_WORDS, folder / "model.dict")
        saved = json.dumps(OPTIONS, indent=1)
        (folder / "model.opt").write_text(saved + "\n", "utf-8")
        shutil.copy(HERE / "card.md", folder / zoo.CARD)
        files = zoo.listed_files(folder)
        entry = zoo.Entry("graph_chat/base", "graph_chat", files, SUMMARY, LICENCE)
        zoo.write_catalogue(entry, folder / zoo.CATALOGUE)


if __name__ == "__main__":
    main()
