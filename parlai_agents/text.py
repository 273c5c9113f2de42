"""ParlAI's dictionary and history, as views of a pipeline's own."""

from typing import Any, Self

from parlai.core.dict import DictionaryAgent
from parlai.core.torch_agent import History

from parlai_concepts.pipelines import Pipeline
from parlai_concepts.replies import facts_of
from parlai_concepts.vocabulary import END, TechnicalVocabulary, Vocabulary

TOKENIZER = "concept"


class Dictionary(DictionaryAgent):
    vocabulary = Vocabulary()  # for `parlai build_dict`, which only needs its tokeniser

    @classmethod
    def of(cls, vocabulary: Vocabulary) -> Self:
        dictionary = cls({"dict_tokenizer": TOKENIZER})
        dictionary.vocabulary = vocabulary
        for word, count in vocabulary.counts.items():
            dictionary[word] = count
        return dictionary

    def concept_tokenize(self, text: str) -> list[str]:
        return self.vocabulary.split(text)

    def txt2vec(self, text: str, vec_type: Any = list) -> Any:
        return vec_type(self.vocabulary.encode(self.vocabulary.split(text)))


class TechnicalDictionary(Dictionary):
    vocabulary = TechnicalVocabulary()


def turns_of(message: Any) -> list[Any]:
    """Our teachers list the `turns` of a text that holds several. A mutator may outdate them."""
    turns, text = message.get("turns"), message.get("text")
    return turns if isinstance(turns, list) and "\n".join(map(str, turns)) == text else [text]


class TurnHistory(History):
    """Passes each turn on to `own`, which the model reads. Vectors are made only on request."""

    def __init__(self, opt: Any, pipeline: Pipeline[Any], longest: int | None, words: Any) -> None:
        super().__init__(opt, maxlen=longest, size=opt["history_size"], dict_agent=words)
        self.delimiter_tok: list[int] = self.delimiter_tok or [END]
        self._pipeline, self.own = pipeline, pipeline.history()

    def reset(self) -> None:
        super().reset()
        self.own = self._pipeline.history()

    def update_history(self, obs: Any, temp_history: str | None = None) -> None:
        self.own.postscript = temp_history or ""
        self.own.learn(facts_of(obs.get("facts")))
        for turn in turns_of(obs):
            super().update_history({self.field: turn}, temp_history)
            if turn is not None:
                self.own.hear(turn)

    def add_reply(self, text: str) -> None:
        super().add_reply(text)
        self.own.say(text)

    def _update_vecs(self, text: str) -> None:
        pass

    def get_history_vec_list(self) -> list[list[int]]:
        return list(map(self.parse, self.history_strings))

    def get_history_vec(self) -> Any:
        self.history_vecs = self.get_history_vec_list()
        return super().get_history_vec()
