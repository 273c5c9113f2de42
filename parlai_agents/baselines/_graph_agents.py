"""ConceptFlow's baselines as agents. They share its retrieval, sizes and checkpoints."""

from typing import Any, ClassVar

from ..conceptflow import _options
from ..conceptflow._agent import ConceptflowAgent
from ._ccm import Ccm
from ._copynet import CopyNet
from ._memnet import MemNet
from ._seq2seq import Seq2Seq


def _presets(**fixed: Any) -> dict[str, dict[str, Any]]:
    presets = {
        name: preset | _options.FORMERLY | fixed for name, preset in _options.PRESETS.items()
    }
    return presets | {"paper": presets["paper"] | {"batchsize": 100}}


class MemnetAgent(ConceptflowAgent):
    """Reads the triples of the post's concepts."""

    NAME, PRESETS, CHAT_FIELD = "baselines/memnet", _presets(), ""
    MODEL: ClassVar[type[Seq2Seq]] = MemNet

    @classmethod
    def add_flags(cls, parser: Any) -> None:
        _options.add_size_flags(parser)
        _options.add_graph_flags(parser)
        parser.set_defaults(**_options.ONE_HOP_ONLY)


class CopynetAgent(MemnetAgent):
    """Also copies the neighbours of the post's concepts."""

    NAME, MODEL, CHAT_FIELD = "baselines/copynet", CopyNet, ConceptflowAgent.CHAT_FIELD


class CcmAgent(CopynetAgent):
    """Attends to each concept's graph, and then to its triples."""

    NAME, MODEL = "baselines/ccm", Ccm


class Seq2seqAgent(MemnetAgent):
    """Attends to the post, and knows no graph."""

    NAME, MODEL, PRESETS = "baselines/seq2seq", Seq2Seq, _presets(kg="none")

    @classmethod
    def add_flags(cls, parser: Any) -> None:
        _options.add_size_flags(parser)
        parser.set_defaults(**_options.ONE_HOP_ONLY, **_options.GRAPH_DEFAULTS)
