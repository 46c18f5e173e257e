"""The models that speed is judged on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from models import minilm, piper
from models.exported import exported
from models.feeds import Arrays, decoder_step, images, sentences, speech


@dataclass(frozen=True)
class Case:
    key: str
    title: str
    path: Callable[[], Path]  # fetches or exports the file on first use
    feed: Callable[[], Arrays]
    target: float  # the speed-up to reach over the faster rival

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shapes to pin."""
        return {name: array.shape for name, array in self.feed().items()}


def _export(recipe: str) -> Callable[[], Path]:
    return partial(exported, recipe)


_CASES = (
    Case("minilm-128", "MiniLM, 128 tokens", minilm.fetch, partial(sentences, 128, segments=True), 1.18),
    Case("minilm-16", "MiniLM, 16 tokens", minilm.fetch, partial(sentences, 16, segments=True), 1.5),
    Case("distilbert-script", "DistilBERT, TorchScript", _export("distilbert-script"), partial(sentences, 128), 1.2),
    Case("distilbert-dynamo", "DistilBERT, dynamo", _export("distilbert-dynamo"), partial(sentences, 128), 1.2),
    Case("smollm-64", "SmolLM2-135M, 64 tokens", _export("smollm"), partial(decoder_step, 64, past=0), 1.1),
    Case("smollm-1", "SmolLM2-135M, 1 after 128", _export("smollm"), partial(decoder_step, 1, past=128), 1.15),
    Case("dinov2", "DINOv2-small", _export("dinov2"), images, 1.2),
    Case("resnet18", "ResNet-18", _export("resnet18"), images, 1.6),
    Case("resnet50", "ResNet-50", _export("resnet50"), images, 1.3),
    Case("mobilenet", "MobileNetV2", _export("mobilenet"), images, 1.35),
    Case("piper", "Piper, 64 phonemes", piper.fetch, speech, 1.4),
)
CASES = {case.key: case for case in _CASES}
