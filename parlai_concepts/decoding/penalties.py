"""What a reply pays for saying again what the conversation has said."""

from collections import Counter
from collections.abc import Callable, Sequence, Set

from ..vocabulary import END
from .blocking import runs
from .settings import Decoding

Ids = Sequence[int]


class Penalties:
    """Those of one example, in nats.

    :param earlier: the turns before the post, and in `own` those of them that the model said.
    :param forms: of the word that an id spells, by which its inflections are known. A mark or a
        function word has none.
    """

    def __init__(
        self,
        settings: Decoding,
        post: Ids,
        earlier: Sequence[Ids],
        own: Sequence[Ids],
        forms: Callable[[int], Set[str]],
    ) -> None:
        self._settings, self._forms = settings, forms
        self._heard, self._pairs = self._words(post), set(map(tuple, runs(post, 2)))
        self._said = Counter(form for turn in own for form in self._words(turn))
        self._runs = {tuple(run) for turn in earlier for run in runs(turn, 3)}

    def _words(self, ids: Ids) -> set[str]:
        return set[str]().union(*map(self._forms, ids))

    def after(self, ids: Ids) -> Callable[[int], float]:
        """What each token costs after the beginning of a reply."""
        written, settings = self._words(ids), self._settings
        nothing_new = bool(written) and all(f & self._heard for f in map(self._forms, ids) if f)

        def cost(token: int) -> float:
            forms, run = self._forms(token), (*ids[-2:], token)
            echoes = 2 * nothing_new if token == END else run[-2:] in self._pairs
            turns = max((self._said[form] for form in forms), default=0)
            repeats = turns**3 + (run in self._runs) + 4 * bool(forms & written)
            return settings.rerank_echo * echoes + settings.rerank_repeat * repeats

        return cost
