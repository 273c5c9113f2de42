"""All that touches ParlAI's training loop: the survey of a corpus, stages, resuming, processes."""

from ._allocator import keep_freed_memory
from ._corpus import Conversation, conversations, turns_of
from ._hook import StagedAgent, install_training_hook
from ._processes import primary_first
from ._stages import on_subset, run_stage, stage_budget
from ._survey import Survey, surveyed
from ._vocabulary import choose_words

__all__: list[str] = []
