from argparse import ArgumentParser

from concept_io import at_least

from ..plugin import require_own
from . import Options, Result


def add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("Pack Model").add_argument
    add("--out", metavar="FOLDER", help="Write the packed model to this folder.")
    add("--name", help="List the model in the zoo under this name, not as AGENT/FOLDER.")
    add("--url", help="Say where you will upload the folder. An address in .zip makes an archive.")
    add(
        "--private-words",
        choices=["stop", "drop", "keep"],
        default="stop",
        help="Do this if the vocabulary holds e-mail addresses, phone numbers or long ids.",
    )
    add(
        "--drop-words",
        metavar="FILE",
        help="Remove the words in this file, one a line, so that the model never writes them.",
    )
    add = parser.add_argument_group("Card").add_argument
    add("--summary", default="", help="Describe the model on its card in this one line.")
    add("--licence", "--license", default="not stated", help="State this licence for the model.")
    add(
        "--data-terms",
        default="Not stated.",
        help="Say on the card what the model was trained on, and on what terms.",
    )
    add("--limits", default="", help="Say on the card what the model's users should beware of.")
    add(
        "--sample-posts",
        metavar="FILE",
        help="Show on the card the model's replies to the posts in this file, one a line.",
    )
    add(
        "--sample-conversations",
        metavar="FILE",
        help="Show on the card whole conversations with the user's turns in this file: one a line, "
        "with an empty line between conversations, or JSON with `turns` and `facts`.",
    )
    add(
        "--task-conversations",
        type=at_least(0),
        default=0,
        help="Also show this many with the user's turns and facts of the first ones of --task. "
        "This puts their text on the card.",
    )
    add(
        "--offensive-replies",
        metavar="TEXT",
        default="",
        help="Say on the card how many offensive replies you counted, and among which posts.",
    )
    add(
        "-ne",
        "--num-examples",
        type=at_least(1),
        default=1000,
        help="Test the packed model on this many examples of --task.",
    )
    parser.set_defaults(datatype="test")


def run(opt: Options) -> Result:
    require_own("zoo")
    from ..work import pack_model

    return pack_model.run(opt)
