"""CPU engines on a bare base: tokens a second, and perplexity beside that in float32.

A rival that is not installed is left out. To have them all:
`pip install ctranslate2 torchao gguf llama-cpp-python`. The last is built for this processor.
"""

import copy
import logging
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch
from _common import argument_parser, machine, pairs
from _timing import Ratio, record
from transformers import AutoModelForCausalLM, AutoTokenizer

from concept_io import detokenize, scratch_folder
from parlai_concepts.engine import Decoder

TOKENS = 20  # of each reply
BASES = ("distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct")
Prompts = Sequence[list[int]]


class Base:
    def __init__(self, name: str, folder: Path) -> None:
        self.name, self.folder = name, folder / Path(name).name
        self.lm: Any = AutoModelForCausalLM.from_pretrained(name).float().eval()
        self.tokenizer: Any = AutoTokenizer.from_pretrained(name)

    def engines(self, only: Collection[str] = ()) -> dict[str, "Engine"]:
        kinds: dict[str, tuple[type[Engine], str]] = {
            "transformers, float32": (Transformers, "transformers"),
            "torchao": (Torchao, "torchao"),
            "CTranslate2": (CTranslate2, "ctranslate2"),
            "llama.cpp": (LlamaCpp, "llama_cpp"),
            "ONNX Runtime": (OnnxRuntime, "onnxruntime"),
        }
        wanted = ((name, *kinds[name]) for name in only or kinds)
        return {name: kind(self) for name, kind, module in wanted if find_spec(module)}


class Engine(ABC):
    def __init__(self, base: Base) -> None:
        self.base = base

    @abstractmethod
    def write(self, prompts: Prompts) -> object:
        """`TOKENS` after each prompt, greedily."""

    def seconds(self, prompts: Prompts) -> float:
        start = time.perf_counter()
        self.write(prompts)
        return time.perf_counter() - start

    @abstractmethod
    def loss(self, ids: list[int]) -> float:
        """In nats, of all tokens but the first."""


def _loss(logits: torch.Tensor, ids: list[int]) -> float:
    return float(torch.nn.functional.cross_entropy(logits, torch.tensor(ids[1:]), reduction="sum"))


class Transformers(Engine):
    @cached_property
    def lm(self) -> Any:
        return self.base.lm

    def write(self, prompts: Prompts) -> object:
        width = max(map(len, prompts))
        ids = torch.tensor([[-1] * (width - len(prompt)) + prompt for prompt in prompts])
        lengths = {"min_new_tokens": TOKENS, "max_new_tokens": TOKENS}
        return self.lm.generate(
            ids.clamp_min(0), attention_mask=ids >= 0, do_sample=False, pad_token_id=0, **lengths
        )

    def loss(self, ids: list[int]) -> float:
        return _loss(self.lm(torch.tensor([ids[:-1]])).logits[0], ids)


class Torchao(Transformers):
    """Without `torch.compile`, which needs a compiler, and minutes for each model."""

    @cached_property
    def lm(self) -> Any:
        from torchao.quantization import Int8DynamicActivationInt8WeightConfig, quantize_

        quantize_(lm := copy.deepcopy(self.base.lm), Int8DynamicActivationInt8WeightConfig())
        return lm


class CTranslate2(Engine):
    @cached_property
    def generator(self) -> Any:
        import ctranslate2

        converter = ctranslate2.converters.TransformersConverter(self.base.name)
        folder = converter.convert(str(self.base.folder), quantization="int8")
        return ctranslate2.Generator(folder, intra_threads=torch.get_num_threads())

    def write(self, prompts: Prompts) -> object:
        return self.generator.generate_batch(
            list(map(self.base.tokenizer.convert_ids_to_tokens, prompts)),
            min_length=TOKENS,
            max_length=TOKENS,
            include_prompt_in_result=False,
        )

    def loss(self, ids: list[int]) -> float:
        (scored,) = self.generator.score_batch([self.base.tokenizer.convert_ids_to_tokens(ids)])
        return -float(sum(scored.log_probs))


class OnnxRuntime(Engine):
    """Our own engine with nothing around it, and with no memory of earlier prompts."""

    @cached_property
    def decoder(self) -> Decoder:
        decoder = Decoder.of(self.base.name, self.base.lm, self.base.tokenizer, "int8")
        assert decoder
        return decoder

    def write(self, prompts: Prompts) -> object:
        self.decoder.prefixes.clear()
        texts, states = zip(*map(self.decoder.read, prompts), strict=True)
        logits = self.decoder.logits(torch.cat(states))
        for _ in range(TOKENS - 1):
            logits = self.decoder.step([(texts, logits.numpy().argmax(1).tolist())])[0][2]
        return logits

    def loss(self, ids: list[int]) -> float:
        return _loss(self.decoder.logits(self.decoder.read(ids[:-1], len(ids) - 1)[1]), ids)


class LlamaCpp(Engine):
    """With its weights in Q8_0."""

    @cached_property
    def path(self) -> Path:
        import gguf

        config, path = self.base.lm.config, self.base.folder.with_suffix(".gguf")
        writer, gpt2 = gguf.GGUFWriter(path, config.model_type), config.model_type == "gpt2"
        writer.add_tokenizer_model("no_vocab")
        writer.add_vocab_size(config.vocab_size)
        writer.add_context_length(config.max_position_embeddings)
        writer.add_embedding_length(config.hidden_size)
        writer.add_block_count(config.num_hidden_layers)
        writer.add_feed_forward_length(4 * config.n_embd if gpt2 else config.intermediate_size)
        writer.add_head_count(config.num_attention_heads)
        writer.add_head_count_kv(config.n_head if gpt2 else config.num_key_value_heads)
        (writer.add_layer_norm_eps if gpt2 else writer.add_layer_norm_rms_eps)(1e-5)
        if not gpt2:
            writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
        kind, narrow = gguf.MODEL_ARCH[config.model_type.upper()], gguf.GGMLQuantizationType.Q8_0
        names = gguf.get_tensor_name_map(kind, config.num_hidden_layers)
        for name, weights in self.base.lm.named_parameters():
            array = (weights.T if ".c_" in name and weights.ndim > 1 else weights).detach().numpy()
            if name.endswith(("q_proj.weight", "k_proj.weight")):  # it rotates neighbours
                halves = array.reshape(-1, 2, config.head_dim // 2, array.shape[1])
                array = halves.swapaxes(1, 2).reshape(array.shape)
            own = str(names.get_name(name, (".weight", ".bias")))
            if array.ndim > 1 and "wpe" not in name:
                writer.add_tensor(own, gguf.quantize(array.copy(), narrow), raw_dtype=narrow)
            else:
                writer.add_tensor(own, array)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return path

    @cached_property
    def context(self) -> Any:
        import llama_cpp

        logging.getLogger("llama-cpp-python").setLevel(logging.ERROR)
        llama_cpp.llama_backend_init()
        settings = llama_cpp.llama_context_default_params()
        settings.n_ctx, settings.n_batch, settings.n_seq_max = 16 * 512, 16 * 512, 16
        settings.n_threads = settings.n_threads_batch = torch.get_num_threads()
        defaults = llama_cpp.llama_model_default_params()
        model = llama_cpp.llama_model_load_from_file(bytes(self.path), defaults)
        return llama_cpp.llama_init_from_model(model, settings)

    def _read(self, rows: Prompts, starts: Sequence[int], wanted: int = 1) -> Any:
        """The logits after each row's last `wanted` tokens."""
        import llama_cpp

        if not any(starts):
            llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(self.context), False)
        tokens = [(row, *token) for row, ids in enumerate(rows) for token in enumerate(ids)]
        batch = llama_cpp.llama_batch_init(len(tokens), 0, 1)
        batch.n_tokens = len(tokens)
        for n, (row, place, token) in enumerate(tokens):
            batch.token[n], batch.pos[n], batch.seq_id[n][0] = token, starts[row] + place, row
            batch.n_seq_id[n], batch.logits[n] = 1, place >= len(rows[row]) - wanted
        if llama_cpp.llama_decode(self.context, batch):
            raise RuntimeError("llama.cpp could not read a batch")
        llama_cpp.llama_batch_free(batch)
        shape = len(rows) * wanted, self.base.lm.config.vocab_size
        return np.ctypeslib.as_array(llama_cpp.llama_get_logits(self.context), shape)

    def write(self, prompts: Prompts) -> object:
        logits = self._read(prompts, [0] * len(prompts))
        for step in range(TOKENS - 1):
            rows = logits.argmax(1)[:, None].tolist()
            logits = self._read(rows, [len(prompt) + step for prompt in prompts])
        return logits

    def loss(self, ids: list[int]) -> float:
        return _loss(torch.from_numpy(self._read([ids[:-1]], [0], len(ids) - 1)), ids)


def rates(seconds: Mapping[str, Sequence[float]], batch: int) -> dict[str, float]:
    return {name: batch * TOKENS / median(own) for name, own in seconds.items()}


@torch.no_grad()
def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--lm", nargs="+", default=BASES)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    texts = ["\n".join(detokenize(text.split()) for text in pair) for pair in pairs(args, "test")]
    print(f"{machine()}; tokens a second, and times as fast as float32\n")
    print(
        "| Base | Engine | Batch 1 | Batch 16 | Perplexity over float32's |\n|---|---|---|---|---|"
    )
    ratios = {}
    with scratch_folder() as folder:
        for base in (Base(name, folder) for name in args.lm):
            engines, ids = base.engines(), base.tokenizer(texts[:200]).input_ids
            plain, cells = next(iter(engines)), {name: list[str]() for name in engines}
            for batch in (1, 16):
                seconds = {name: list[float]() for name in engines}
                for number in range(args.rounds):
                    prompts = [own[:24] for own in ids[number * batch :][:batch]]
                    for name, engine in engines.items():
                        if not number and batch == 1:
                            engine.write(prompts)
                        seconds[name].append(engine.seconds(prompts))
                for name, rate in rates(seconds, batch).items():
                    ratio = Ratio.of(seconds[plain], seconds[name])
                    cells[name].append(f"{rate:.0f}: {ratio}")
                    if name != plain and base.name == args.lm[-1]:
                        ratios[f"{name}, batch {batch}"] = ratio
            losses = {name: sum(map(engine.loss, ids[:40])) for name, engine in engines.items()}
            for name, own in cells.items():
                change = math.exp(
                    (losses[name] - losses[plain]) / sum(len(i) - 1 for i in ids[:40])
                )
                row = Path(base.name).name, name, *own, f"{change:.3f}"
                print("|", " | ".join(row), "|", flush=True)
    record(args.out, "engines", f"Engines on {Path(args.lm[-1]).name}, against float32", ratios)


if __name__ == "__main__":
    main()
