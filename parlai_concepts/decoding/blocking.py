"""What a reply must not hold: listed phrases, its own runs of words, and the context's."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from ..vocabulary import NULL, START, UNKNOWN, Lexicon

BlockList = Mapping[tuple[int, ...], tuple[int, ...]]  # the ids that may not follow each run of ids


def also_blocking(blocked: BlockList, spellings: Iterable[Sequence[int]]) -> BlockList:
    more = dict(blocked)
    for *beginning, last in spellings:
        more[tuple(beginning)] = (*more.get(tuple(beginning), ()), last)
    return more


def unwanted(texts: Sequence[str], lexicon: Lexicon) -> list[list[int]]:
    """The spellings of these phrases, also with a plural s, and the tokens that are not words."""
    tokens = lexicon.vocabulary.name_tokens
    phrases = [tokens(text + ending) for text in texts for ending in ("", "s")]
    spelled = (lexicon.encode(p, whole_names=whole) for p in phrases for whole in (False, True))
    spellings = [ids for ids in spelled if ids and UNKNOWN not in ids]
    if listed := set(phrases):
        for name, name_id in lexicon.phrases.items():
            parts = (name[start : end + 1] for end in range(len(name)) for start in range(end + 1))
            if not listed.isdisjoint(parts):
                spellings.append([name_id])
    return [[NULL], [START], [UNKNOWN], *spellings]


def runs(ids: Sequence[int], length: int) -> Iterator[Sequence[int]]:
    """None for a length below 1."""
    return (ids[i : i + length] for i in range(len(ids) - length + 1) if length > 0)


class Blocks:
    """The blocks of one example. A long list costs nothing, since endings are looked up.

    :param context: its runs of `context_run` ids are blocked.
    :param own_run: a reply's own runs of this many ids are blocked.
    """

    def __init__(
        self, listed: BlockList, own_run: int, context: Sequence[int] = (), context_run: int = 0
    ) -> None:
        self._listed = also_blocking(listed, runs(context, context_run)) if context else listed
        self._own_run, self._longest = own_run, max(map(len, self._listed), default=0)

    def after(self, ids: tuple[int, ...]) -> list[int]:
        """The ids that may not follow the beginning of a reply."""
        barred: list[int] = []
        for start in range(max(0, len(ids) - self._longest), len(ids) + 1):
            barred += self._listed.get(ids[start:], ())
        if (before := self._own_run - 1) <= 0:
            return barred + list(ids) * (before == 0)
        ending, places = ids[-before:], range(before, len(ids))
        return barred + [ids[i] for i in places if ids[i - before : i] == ending]
