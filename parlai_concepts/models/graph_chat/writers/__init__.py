"""From a finding to the words of a reply."""

import re
from typing import Protocol

from concept_io import InputError

from ....engine import Engine
from ..finding import Finding
from .checked import CheckedWriter, Complete, warn_of
from .language_models import LocalModel, ServedModel
from .plain import PlainWriter
from .sentences import question_about


class Writer(Protocol):
    def write(self, finding: Finding) -> str: ...


def make_writer(
    spec: str = "plain", model: str = "", timeout: float = 20.0, engine: Engine = "auto"
) -> Writer:
    """A model that cannot be loaded gives a warning, and the plain writer.

    :param spec: "plain", an instruct model's name or folder, or an OpenAI-compatible address.
    :param model: the model to ask for at an address.
    :param timeout: the seconds that a model may take over one reply.
    :param engine: what runs a model in this process.
    """
    if spec.strip().casefold() == "plain":
        return PlainWriter()
    if not 0 < timeout < float("inf"):
        raise InputError(f"--writer-timeout must be a number of seconds above 0, not {timeout}")
    if re.fullmatch(r"[\w.-]+:\d+(/.*)?", spec):
        raise InputError(f"--writer needs a whole address, such as http://{spec}")
    served = spec.casefold().startswith(("http://", "https://"))
    name = re.sub(r"(?<=//)[^/]*@|\?.*", "", spec)  # without a password or a key
    try:
        complete: Complete = (
            ServedModel(spec, model, timeout) if served else LocalModel(spec, timeout, engine)
        )
    except Exception as error:  # the hub, the files and each architecture fail in their own ways
        warn_of(name, error)
        return PlainWriter()
    return CheckedWriter(name, complete, timeout)
