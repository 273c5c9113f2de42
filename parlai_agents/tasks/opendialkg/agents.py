from parlai_agents.plugin import require_own

require_own("tasks", "kg")

from tasks.opendialkg import OpenDialKGTeacher as DefaultTeacher  # noqa: E402

__all__ = ["DefaultTeacher"]
