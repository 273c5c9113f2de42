"""Calls `parlai_agents.plugin.attach` on some of ParlAI's modules as they are imported.

Every Python start runs this file, so it imports nothing until ParlAI is imported.
"""

import sys

_WATCHED = {
    "parlai.agents",
    "parlai.core.build_data",
    "parlai.core.opt",
    "parlai.scripts",
    "parlai.scripts.eval_model",
    "parlai.tasks",
}


class _Finder:
    def find_spec(self, name: str, path: "list[str] | None", target: object = None) -> object:
        if name not in _WATCHED:
            return None
        from importlib.machinery import PathFinder

        spec = PathFinder.find_spec(name, path)
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_attach(module):  # type: ignore[no-untyped-def]
            execute(module)
            try:
                from parlai_agents.plugin import attach
            except ImportError:  # hidden or half removed; ParlAI must work all the same
                return
            attach(module)

        spec.loader.exec_module = execute_and_attach  # type: ignore[method-assign]
        return spec


sys.meta_path.insert(0, _Finder())  # type: ignore[arg-type]
