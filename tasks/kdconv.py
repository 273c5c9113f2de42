"""`-t kdconv`: Chinese chats on films, music and travel, with triples (Zhou et al. 2020)."""

from ._kdconv_files import KdConv
from ._walk_teacher import WalkTeacher


class KdConvTeacher(WalkTeacher):
    NAME, TITLE, READ = KdConv.NAME, "KdConv", KdConv
