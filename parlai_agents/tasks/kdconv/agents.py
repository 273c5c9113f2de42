from parlai_agents.plugin import require_own

require_own("tasks", "kg")

from tasks.kdconv import KdConvTeacher as DefaultTeacher  # noqa: E402

__all__ = ["DefaultTeacher"]
