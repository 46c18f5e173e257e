"""Models with loops, in ONNX's text syntax, and random ones."""

import random

import numpy as np

from tests.support.models import model_from_text, normal

CONSTANTS = {
    "zero": np.int64(0),
    "one": np.int64(1),
    "two": np.int64(2),
    "first": np.array([0]),
    "second": np.array([1]),
    "both": np.array([0, 1]),
    "yes": np.array(True),
    "nought": np.float32(0),
    "half": np.float32(0.5),
}
FEED = {"x": normal(6, 4), "y": normal(6, 4, seed=1), "v": normal(4)}


def model(text, outputs="z", rows=6, inputs="", opset=18, **constants):
    """It has the inputs of `FEED`, and `n` is the number of their rows."""
    head = f"g (float[{rows}, 4] x, float[{rows}, 4] y, float[4] v{inputs}) => ({outputs})"
    body = f"{{ shape = Shape(x)  n = Gather(shape, zero)  {text} }}"
    return model_from_text(f"{head} {body}", opset, **CONSTANTS | constants)


def loop(results, arguments, carried, body, gives, number="i", goes_on="go"):
    """`carried` names the body's inputs, and `gives` its outputs."""
    head = ", ".join(filter(None, [f"int64 {number}", f"bool go_{number}", carried]))
    goes_on = f"go_{number}" if goes_on == "go" else goes_on
    copies = "  ".join(f"out_{number}{n} = Identity({name})" for n, name in enumerate([goes_on, *gives.split(", ")]))
    tail = ", ".join(f"out_{number}{n}" for n in range(2 + gives.count(",")))
    return f" {results} = Loop({arguments}) <body = b ({head}) => ({tail}) {{ {body}  {copies} }}> "


def put(result, data, position, row, reduction="none"):
    """`result` is `data` with another row."""
    return f""" {result}_at = Unsqueeze({position}, both)  {result}_row = Unsqueeze({row}, first)
        {result} = ScatterND<reduction = "{reduction}">({data}, {result}_at, {result}_row) """


def random_model(seed):
    """A loop of rows and tables, whose iterations may or may not depend on each other."""
    rng, lines = random.Random(seed), []
    trips = rng.choice([0, 1, 2, 3, 3, 3, 3])
    rows, tables = ["v"], ["x", "y"]
    carried = {f"c{n}": rng.choice(["v", "x", "y"]) for n in range(rng.randint(1, 2))}
    constants = {f"k{n + 6}": np.int64(n) for n in range(-6, 7)}

    def node(op, *inputs):
        lines.append(f"t{len(lines)} = {op}({', '.join(inputs)})")
        return f"t{len(lines) - 1}"

    def position():
        step, start = rng.choice([(1, 0), (1, 0), (1, 0), (1, 1), (1, 3), (2, 0), (2, 1), (-1, 5), (-2, -1), (0, 2)])
        counted = node("Mul", rng.choice(["i", "count"]), f"k{step + 6}")
        return node("Add", counted, f"k{start + 6}")

    def row(depth=2):
        if not depth or rng.random() < 0.3:
            return rng.choice(rows) if rng.random() < 0.3 else node("Gather", rng.choice(tables), position())
        if rng.random() < 0.4:
            return node(rng.choice(["Tanh", "Neg", "Softmax", "Abs"]), row(depth - 1))
        return node(rng.choice(["Add", "Sub", "Mul", "Max"]), row(depth - 1), row(depth - 1))

    def folded(value):
        op = rng.choice(["Add", "Sub", "Mul", "Min", "Max"])
        for _ in range(rng.randint(1, 2)):
            changed = node(op, *rng.choice([[value, row()], [value, row()], [row(), value]]))
            arms = rng.sample([changed, value], 2)
            value = node("Where", node("Less", row(0), "nought"), *arms) if rng.random() < 0.3 else changed
            op = op if rng.random() < 0.8 else "Add"
        return value

    def written(table):
        at = position()
        for _ in range(rng.randint(1, 2)):
            own = node("Gather", table, at if rng.random() < 0.7 else position())
            new = rng.choice([row, lambda own=own: folded(own), lambda own=own: node("Softmax", own)])()
            lines.append(put(f"t{len(lines)}", table, at, new, rng.choice(["none", "none", "add", "max"])))
            table, at = f"t{len(lines) - 1}", at if rng.random() < 0.5 else position()
        return table

    gives = []
    for name, initial in carried.items():
        (rows if initial == "v" else tables).extend([name] * (rng.random() < 0.25))
    for name, initial in carried.items():
        forms = [folded, folded, folded, lambda _: row()] if initial == "v" else [written, written, written, folded]
        gives.append(name if rng.random() < 0.1 else rng.choice(forms)(name))
    gives += [node("Add", "count", "one"), *[row()] * bool(trips)]
    results = ", ".join(f"z{n}" for n in range(len(gives)))
    arguments = ", ".join([f"k{trips + 6}", "yes", *carried.values(), "zero"])
    text = loop(results, arguments, ", ".join([*carried, "count"]), "\n".join(lines), ", ".join(gives))
    return model(text, results, **constants)
