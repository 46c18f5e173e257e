"""Fetches a Piper voice, a speech model whose output is random in its values and its length, and prints its path."""

from pathlib import Path

from huggingface_hub import hf_hub_download


def fetch() -> Path:
    return Path(hf_hub_download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"))


if __name__ == "__main__":
    print(fetch())
