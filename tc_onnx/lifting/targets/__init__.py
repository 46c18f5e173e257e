"""The languages that a lifted program is written in."""
