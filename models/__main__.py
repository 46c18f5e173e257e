"""Fetches or exports models of the zoo, and prints their paths."""

import argparse
from pathlib import Path

import numpy as np

from models.zoo import CASES

parser = argparse.ArgumentParser(prog="python -m models", description=__doc__)
parser.add_argument("keys", nargs="*", metavar="KEY", help=f"default: all of {', '.join(CASES)}")
parser.add_argument("--feeds", type=Path, metavar="FOLDER", help="also save each feed there, as KEY.npz")
arguments = parser.parse_args()
if unknown := [key for key in arguments.keys if key not in CASES]:
    parser.error(f"there is no model {unknown[0]}; choose from {', '.join(CASES)}")
for key in arguments.keys or CASES:
    print(CASES[key].path(), flush=True)
    if arguments.feeds:
        arguments.feeds.mkdir(parents=True, exist_ok=True)
        np.savez(arguments.feeds / f"{key}.npz", allow_pickle=False, **CASES[key].feed())
