"""Fetches all-MiniLM-L6-v2 as published in ONNX form, and prints its path."""

from pathlib import Path

from huggingface_hub import hf_hub_download


def fetch() -> Path:
    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


if __name__ == "__main__":
    print(fetch())
