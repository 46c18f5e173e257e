"""A regular package, since any installed package called `tests` would hide a mere folder."""
