"""The one table of the formats of conversations. A table's headers are a JSON record's keys."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from ._tables import Columns, column_key, match_columns


def _names(*tiers: str) -> list[frozenset[str]]:
    """What a column may be called. A later tier often means something else, and yields."""
    return [frozenset(tier.split()) for tier in tiers]


_THREADS = "conversation conv convo dialog dialogue thread ticket chat session case"
_POST = _names(
    "post question prompt input src query request",
    "source context text message user customer human instruction q",
)
_RESPONSE = _names(
    "response answer reply output trg tgt completion",
    "target label labels assistant agent bot a",
    "answers responses replies chosen",
)
_CONVERSATION = _names(
    " ".join(name + end for name in _THREADS.split() for end in ("", "id", "no", "number")),
    "room roomid channel channelid interactionid callid issueid transcriptid",
)
_SPEAKER = _names(
    "speaker role",
    "from sender author speakerid senderid authorid user username party",
    "speakeridx speakername sendername authorname userid participant screenname agent who",
    "sendertype authortype authorrole senderrole usertype direction",
)
_TEXT = _names(
    "text message utterance content body messagetext",
    "messagebody messagecontent comment commentbody fulltext msg tweet",
)
_MESSAGES = _names(
    "messages conversations dialog dialogue turns",
    "conversation chat utterances log transcript comments content contents",
    "chosen history",
)
_LINKS = {
    "id": _names("id messageid msgid tweetid commentid postid utteranceid statusid"),
    "parent": _names(
        "replyto replytoid replytomessageid inreplyto inreplytoid inreplytostatusid parent "
        "parentid parentmessageid inreplytotweetid inresponseto inresponsetotweetid"
    ),
}
_LOG = {"conversation": _CONVERSATION, "speaker": _SPEAKER, "text": _TEXT}


class Format(NamedTuple):
    name: str
    columns: Columns


def _formats(name: str, **columns: Sequence[frozenset[str]]) -> list[Format]:
    return [Format(name, dict(zip(columns, c, strict=True))) for c in product(*columns.values())]


# The first that fits is taken.
FORMATS = [
    *_formats(
        "pairs",
        instruction=_names("instruction instructions"),
        post=[_POST[0], *_names("context")],
        response=_RESPONSE[:1],
    ),
    *_formats("pairs", post=_POST[:1], response=_RESPONSE[:1]),
    *_formats("a log", conversation=_CONVERSATION[:1], speaker=_SPEAKER[:2], text=_TEXT[:1]),
    *_formats("reply chains", **_LINKS, speaker=_SPEAKER, text=_TEXT),
    *_formats("pairs", post=_POST, response=_RESPONSE[:2]),
    *_formats("message lists", messages=_MESSAGES[:1]),
    *_formats("a log", **_LOG),
    *_formats("pairs", post=_POST, response=_RESPONSE[2:]),
]
JSON_FORMATS = [*FORMATS, *_formats("message lists", messages=_MESSAGES[1:])]
CONTENT = _formats(
    "message", content=_names("content text value message utterance", "parts body msg")
)
SPEAKER = _formats("message", role=[*_names("role speaker from sender author"), *_SPEAKER[1:]])
PAIR = _formats("pairs", post=_POST, response=_RESPONSE)
LINKS = {column: tiers[0] for column, tiers in _LINKS.items()}
IDS = (*sorted(_CONVERSATION[0], key=lambda name: (not name.endswith("id"), name)), "id")
KNOWN_HEADERS = frozenset(
    name for known in JSON_FORMATS for names in known.columns.values() for name in names
)


def flagged_formats(named: Mapping[str, str]) -> list[Format]:
    """The formats of a log some of whose headers flags have `named`."""
    given = {column: [frozenset([column_key(header)])] for column, header in named.items()}
    chains = _formats("reply chains", **{**_LINKS, "speaker": _SPEAKER, "text": _TEXT, **given})
    return _formats("a log", **{**_LOG, **given}) + chains * ("conversation" not in named)


class Matcher:
    """Finds the format of JSON records by their keys."""

    def __init__(self, formats: Sequence[Format]) -> None:
        self._formats = formats
        self._cached = lru_cache(maxsize=256)(self._match)

    def __call__(self, record: Mapping[str, object]) -> tuple[str, dict[str, str]]:
        """The format's name and the key of each of its columns. Both are empty if none fits."""
        return (self._cached if len(record) < 1000 else self._match)(tuple(record))

    def _match(self, keys: tuple[str, ...]) -> tuple[str, dict[str, str]]:
        spelled = {column_key(key) for key in keys}
        for name, columns in self._formats:
            if not any(spelled.isdisjoint(names) for names in columns.values()):
                return name, {c: keys[i] for c, i in match_columns(keys, columns).items()}
        return "", {}
