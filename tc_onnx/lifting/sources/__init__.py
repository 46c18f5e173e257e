"""The languages that loops come in. Each is parsed to a `Program`, and never executed."""
