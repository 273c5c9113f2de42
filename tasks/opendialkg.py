"""`-t opendialkg`: chats on films, books, sport and music, with paths (Moon et al. 2019)."""

from ._opendialkg_files import OpenDialKG
from ._walk_teacher import WalkTeacher


class OpenDialKGTeacher(WalkTeacher):
    NAME, TITLE, READ = OpenDialKG.NAME, "OpenDialKG", OpenDialKG
