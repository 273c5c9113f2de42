"""The commands that pack, list and serve models. Each imports its work only to run."""

from typing import Any

from parlai.core.params import ParlaiParser
from parlai.core.script import ParlaiScript, register_script

from concept_io import add_server_flags, at_least

from . import require_own
from ._commands import Command


@register_script("list_zoo")
class ListZoo(Command):
    @classmethod
    def setup_args(cls) -> Any:
        return cls.add_json_flag(ParlaiParser(False, False, "List the models of our zoo"))

    def work(self) -> tuple[dict[str, Any], str]:
        require_own("zoo")
        from tabulate import tabulate

        import zoo

        models = [
            {
                "model_file": f"zoo:{entry.name}/model",
                "megabytes": round(entry.size / 1e6, 1),
                "at_hand": zoo.is_at_hand(entry),
                "licence": entry.licence,
                "summary": entry.summary,
                "card": str(card) if (card := entry.home / zoo.CARD).exists() else entry.url,
            }
            for entry in zoo.entries().values()
        ]
        return {"models": models}, tabulate(models, "keys")


@register_script("pack_model")
class PackModel(Command):
    @classmethod
    def setup_args(cls) -> Any:
        parser = ParlaiParser(True, True, "Turn a training run into a small, movable zoo entry")
        add = parser.add_argument_group("Pack Model").add_argument
        add("--out", metavar="FOLDER", help="The entry's folder.")
        add("--name", help="Its name in the zoo. Default: the agent's and the folder's.")
        add("--url", help="Where you will upload the folder, or its archive if this ends in .zip.")
        add(
            "--private-words",
            choices=["stop", "drop", "keep"],
            default="stop",
            help="What to do about e-mail addresses, phone numbers and long ids.",
        )
        add(
            "--drop-words", metavar="FILE", help="Words that it must never write, one on each line."
        )
        add = parser.add_argument_group("Card").add_argument
        add("--summary", default="", help="One line on what it is.")
        add("--licence", "--license", default="not stated", help="Of the model.")
        add(
            "--data-terms", default="Not stated.", help="What it was trained on, and on what terms."
        )
        add("--limits", default="", help="What its users should know.")
        add("--sample-posts", metavar="FILE", help="Posts for it to reply to, one on each line.")
        add("-ne", "--num-examples", type=at_least(1), default=1000, help="Of --task, to test on.")
        parser.set_defaults(datatype="test")
        return cls.add_json_flag(parser)

    def work(self) -> tuple[dict[str, Any], str]:
        require_own("zoo")
        from ..packing._command import pack_model

        return pack_model(self.opt)


@register_script("serve_chat")
class ServeChat(ParlaiScript):
    @classmethod
    def setup_args(cls) -> Any:
        parser = ParlaiParser(True, True, "Serve a model as a page, a websocket and a JSON route")
        add = parser.add_argument_group("Server").add_argument
        add_server_flags(add, port=35496, per_minute=3000)
        add("--max-batch", type=at_least(1), default=32, help="Most replies that are made at once.")
        add("--max-visitors", type=at_least(1), default=1000, help="Most open websockets.")
        parser.set_defaults(interactive_mode=True)
        return parser

    def run(self) -> None:
        from ..chat._server import serve_chat

        serve_chat(self.opt)
