"""Tiny random bases, so that no test needs a hub."""

import torch
import transformers
from helpers import toy_pairs
from tokenizers import ByteLevelBPETokenizer

END = "<|endoftext|>"
TEMPLATE = (
    "{% for m in messages %}<|start|>{{ m['role'] }}\n{{ m['content'] }}" + END + "\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)


def make_base(folder, kind="GPT2", seed=0, tokens=330, window=128, spread=0.1, **given):
    """A Llama has a chat template. Names take several tokens."""
    bytewise, texts = ByteLevelBPETokenizer(), [f" {p} {r}" for p, r in toy_pairs(range(40))]
    bytewise.train_from_iterator(
        texts, tokens, special_tokens=[END, "<|start|>"], show_progress=False
    )
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=bytewise._tokenizer, eos_token=END
    )
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    sizes |= {"max_position_embeddings": window, "initializer_range": spread}
    sizes |= {"vocab_size": len(tokenizer), "eos_token_id": 0, "bos_token_id": 0}
    if kind != "GPT2":
        sizes["intermediate_size"] = 64
    if kind == "Llama":
        tokenizer.chat_template = TEMPLATE
    torch.manual_seed(seed)
    model = transformers.AutoModelForCausalLM.from_config(
        getattr(transformers, f"{kind}Config")(**sizes | given)
    )
    for part in (model, tokenizer):
        part.save_pretrained(folder)
    return model.eval(), tokenizer
