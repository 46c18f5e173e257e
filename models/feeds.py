"""Seeded inputs that resemble what each kind of model sees in use."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]

SMOLLM_LAYERS = 30
_SMOLLM_CACHE_HEADS, _SMOLLM_HEAD_WIDTH, _SMOLLM_VOCABULARY = 3, 64, 49152
_BERT_START, _BERT_END, _BERT_WORDS = 101, 102, (1996, 30522)
# The start of "The rainbow is a division of light", in the voice's alphabet.
_PHONEMES = (
    41, 59, 3, 88, 120, 18, 74, 26, 15, 27, 100, 3, 74, 38, 3, 50, 3, 17, 74, 34, 120, 74, 108, 59, 26, 3, 102, 34, 3,
    24, 10,
)  # fmt: skip


def images(batch: int = 1, seed: int = 0) -> Arrays:
    """Normalised pictures with detail at several scales, as photographs have."""
    random = np.random.default_rng(seed)
    layers = [
        random.standard_normal((batch, 3, 224 // cell, 224 // cell)).repeat(cell, 2).repeat(cell, 3)
        for cell in (1, 4, 16, 56)
    ]
    return {"pixel_values": (np.sum(layers, axis=0) / 2).astype(np.float32)}


def sentences(length: int, batch: int = 1, *, segments: bool = False) -> Arrays:
    """For encoders with BERT's vocabulary."""
    ids = np.random.default_rng(0).integers(*_BERT_WORDS, (batch, length))
    ids[:, 0], ids[:, -1] = _BERT_START, _BERT_END
    feed = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    return feed | {"token_type_ids": np.zeros_like(ids)} if segments else feed


def cache_names(prefix: str) -> list[str]:
    return [f"{prefix}.{layer}.{kind}" for layer in range(SMOLLM_LAYERS) for kind in ("key", "value")]


def decoder_step(length: int, past: int, batch: int = 1) -> Arrays:
    """For SmolLM2: `length` new tokens after `past` cached ones."""
    random = np.random.default_rng(0)
    feed: Arrays = {
        "input_ids": random.integers(0, _SMOLLM_VOCABULARY, (batch, length)),
        "attention_mask": np.ones((batch, past + length), np.int64),
        "position_ids": np.tile(np.arange(past, past + length), (batch, 1)),
    }
    shape = (batch, _SMOLLM_CACHE_HEADS, past, _SMOLLM_HEAD_WIDTH)
    return feed | {name: random.standard_normal(shape, np.float32) for name in cache_names("past_key_values")}


def speech() -> Arrays:
    """For Piper: 64 symbols, which are a start, phonemes with a blank after each, and an end. The noise is off."""
    ids = np.array([[1, *(symbol for phoneme in _PHONEMES for symbol in (phoneme, 0)), 2]])
    return {"input": ids, "input_lengths": np.array([ids.size]), "scales": np.array([0, 1, 0], np.float32)}
