"""Reading, writing and downloading, shared by the other packages.

Only `InputError` is public. The other names serve this project and may change.
"""

from ._atomic import atomic_file, atomic_folder, cache_folder, cached_folder, scratch_folder
from ._cache import CACHE_KINDS, TEXT_KINDS, cache_entries, clear_cache, label_cached
from ._conversations import Conversation, read_conversations, read_dialogues, with_exchanges
from ._csv_output import write_csv
from ._dialogues import Dialogue, Reading, Stated, from_messages
from ._downloads import Download, archive_members, damage_named, fetch, sha256_of, unpack
from ._errors import InputError, StrPath, Unavailable, excerpt, listed
from ._files import data_suffix, read_lines, read_list, read_text
from ._flags import (
    METRIC_TOKENIZERS,
    TOKEN,
    add_encoding_flag,
    add_log_flags,
    add_metric_flags,
    add_server_flags,
    amount,
    at_least,
    share,
)
from ._lexicon import is_ordinary, tag_of
from ._limits import check_messages
from ._logs import group_messages
from ._masking import masked
from ._messages import marked_turns
from ._placeholders import PLACEHOLDERS
from ._progress import progress
from ._records import holds_json, read_json, read_records
from ._redaction import redact, redact_conversation, redact_with_facts
from ._shelves import SHELF_VERSION, Shelf, ShelfWriter, training_order
from ._sources import corpus_files, data_files, split_named_by
from ._spans import longest_ending, token_spans
from ._tables import column_key, read_rows, read_table
from ._technical_text import UTTERANCE_END, bare, join_technical, split_technical
from ._text import TOKENIZER_VERSION, UNSPACED, detokenize, space_out, tokenize
from ._vectors import parse_vector, read_vectors
from ._workbooks import WORKBOOK_SUFFIXES, is_workbook, sheet_names

__all__ = ["InputError"]
