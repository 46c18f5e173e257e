"""`python -m models.export RECIPE FILE`"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from models.export import text, vision

RECIPES: dict[str, Callable[[Path], None]] = {
    "distilbert-script": partial(text.distilbert, dynamo=False),
    "distilbert-dynamo": partial(text.distilbert, dynamo=True),
    "smollm": text.smollm,
    "dinov2": vision.dinov2,
    "resnet18": vision.resnet18,
    "resnet50": vision.resnet50,
    "mobilenet": vision.mobilenet,
}

recipe, file = sys.argv[1:]
RECIPES[recipe](Path(file))
