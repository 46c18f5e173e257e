"""A task from program synthesis."""


def sum_of_squares(values):
    return sum(value * value for value in values)
