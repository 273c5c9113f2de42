"""Makes an unmodified ParlAI find our agents, teachers and commands.

`startup/` is installed at the top of site-packages, and calls `attach` when ParlAI is imported.
"""

import importlib.util
import sys
from pathlib import Path
from types import ModuleType, TracebackType

__all__: list[str] = []

SHIMS = Path(__file__).parent / "shims"


def attach(module: ModuleType) -> None:
    """Extend one of ParlAI's modules, which has just been imported."""
    if module.__name__ == "parlai.core.opt":
        from ._saved_options import guard

        guard(module.Opt)
        _print_input_errors_plainly()
    elif module.__name__ == "parlai.core.build_data":
        from ._zoo_paths import add_our_zoo

        add_our_zoo(module)
    elif module.__name__ == "parlai.scripts.eval_model":
        from ._eval_flag import add_human_eval

        add_human_eval(module)
    elif (shims := SHIMS / module.__name__.removeprefix("parlai.")).is_dir():
        module.__path__.append(str(shims))


def require_own(*packages: str) -> None:
    """Refuse to go on where a user's `tasks.py` or the like hides a package of ours."""
    from concept_io import InputError

    for name in packages:
        spec = importlib.util.find_spec(name)
        ours = Path(__file__).parents[2] / name / "__init__.py"
        if spec and spec.origin and Path(spec.origin).resolve() != ours.resolve():
            cause = f"hides the {name} package of parlai-concepts; rename it or use another folder"
            raise InputError(cause, spec.origin)


def _print_input_errors_plainly() -> None:
    previous = sys.excepthook

    def report(
        kind: type[BaseException], error: BaseException, trace: TracebackType | None
    ) -> None:
        errors = sys.modules.get("concept_io")
        if errors and isinstance(error, errors.InputError):
            print(f"error: {error}", file=sys.stderr)
        else:
            previous(kind, error, trace)

    sys.excepthook = report
