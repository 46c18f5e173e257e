"""Language models, with their batch and lengths left open."""

from pathlib import Path
from typing import Any

import torch
import transformers

from models.export.writing import write
from models.feeds import cache_names, decoder_step, sentences

_TOKENS = {0: "batch_size", 1: "sequence_length"}


def distilbert(path: Path, *, dynamo: bool) -> None:
    network = transformers.AutoModel.from_pretrained("distilbert/distilbert-base-uncased")
    padded = sentences(9, batch=2)
    padded["attention_mask"][1, 6:] = 0  # or a trace may take the shortcut for a mask that hides nothing
    axes = dict.fromkeys([*padded, "last_hidden_state"], _TOKENS)
    write(path, network, _encode, [padded, sentences(128)], ["last_hidden_state"], axes, dynamo=dynamo)


def smollm(path: Path) -> None:
    """One graph for a prompt and for each later token, with the inputs and outputs that Optimum's exports have."""
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    network = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    axes = {
        "input_ids": _TOKENS,
        "attention_mask": {0: "batch_size", 1: "total_sequence_length"},
        "position_ids": _TOKENS,
    } | {cache: {0: "batch_size", 2: "past_sequence_length"} for cache in cache_names("past_key_values")}
    # The exporter fixes any size that is 0 or 1 in the trace.
    feeds = [decoder_step(5, past=7, batch=2), decoder_step(8, past=0), decoder_step(1, past=128)]
    write(path, network, _decode, feeds, ["logits", *cache_names("present")], axes)


def _encode(network: Any, ids: Any, mask: Any) -> list[Any]:
    return [network(input_ids=ids, attention_mask=mask).last_hidden_state]


def _decode(network: Any, ids: Any, mask: Any, positions: Any, *past: Any) -> list[Any]:
    cache = transformers.DynamicCache(config=network.config)
    for layer, keys, values in zip(cache.layers, past[::2], past[1::2], strict=True):
        # Set directly, since `update` would leave a concatenation with an empty tensor in the graph.
        layer.lazy_initialization(keys, values)
        layer.keys, layer.values = keys, values
    logits = network(input_ids=ids, attention_mask=mask, position_ids=positions, past_key_values=cache).logits
    return [logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))]
