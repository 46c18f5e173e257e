"""What stops a translation. Whoever catches these knows the line."""


class Obstacle(Exception):
    """Sound C that a loop program cannot express."""


class Mistake(Exception):
    """What a C compiler would reject too."""
