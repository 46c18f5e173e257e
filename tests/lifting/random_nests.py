"""Random loop nests as Python text. Most subscripts stay in range, and many nests are recurrences."""

import random

ARRAYS = {"A": 2, "B": 2, "C": 2, "x": 1, "y": 1, "z": 1}
PARAMETERS = ["n", "m", *ARRAYS, "p", "alpha"]


def random_nest(seed):
    return _Writer(random.Random(seed)).function()


class _Writer:
    def __init__(self, generator):
        self.random, self.lines = generator, []
        self.targets = generator.sample(sorted(ARRAYS), generator.randint(1, 3))

    def function(self):
        self.lines = [f"def nest({', '.join(PARAMETERS)}):", "    s = 0.0", "    t = 1.0"]
        for _ in range(self.random.randint(1, 2)):
            self.loop([], 1)
        return "\n".join([*self.lines, "    return s", ""])

    def chance(self, probability):
        return self.random.random() < probability

    def add(self, indent, text):
        self.lines.append("    " * indent + text)

    def loop(self, counters, indent):
        size, counter = self.random.choice("nm"), "ijk"[len(counters)]
        ranges = [size] * 6 + [f"1, {size}", f"{size} - 1, -1, -1", f"0, {size}, 2", "3", f"1, {size} - 1"]
        for outer in counters:
            ranges += [outer, f"{outer} + 1", f"{outer}, {size}", f"{outer} + 1, {size}", f"{outer}, {outer} + 2"]
        self.add(indent, f"for {counter} in range({self.random.choice(ranges)}):")
        self.block([*counters, counter], indent + 1)

    def block(self, counters, indent):
        for _ in range(self.random.choice([1, 1, 1, 1, 2, 2])):
            if len(counters) < 3 and self.chance(0.55 / len(counters)):
                self.add(indent, "t = 0.0") if self.chance(0.3) else None
                self.loop(counters, indent)
            elif indent < 5 and self.chance(0.15):
                self.add(indent, f"if {self.condition(counters)}:")
                self.add(indent + 1, "continue") if self.chance(0.15) else self.block(counters, indent + 1)
                if self.chance(0.4):
                    self.add(indent, "else:")
                    self.store(counters, indent + 1)
            else:
                self.store(counters, indent)

    def store(self, counters, indent):
        target = self.random.choice("st") if self.chance(0.25) else self.element(self.targets, counters)
        value = self.value(counters, 2)
        forms = ["{0} = {1}"] * 4 + ["{0} += {1}"] * 4 + ["{0} -= {1}", "{0} *= {1}", "{0} = max({0}, {1})"]
        self.add(indent, self.random.choice(forms).format(target, value))

    def condition(self, counters):
        if self.chance(0.4):
            return f"{self.value(counters, 0)} > {self.random.choice(['0.0', self.value(counters, 0)])}"
        first, other = self.random.choice(counters), self.random.choice([*counters, "0", "2", "n - 1"])
        test = self.random.choice([f"{first} {op} {other}" for op in ("<", "==", "!=", ">=")] + [f"{first} % 2 == 0"])
        return f"{test} {self.random.choice(['and', 'or'])} {self.condition(counters)}" if self.chance(0.2) else test

    def value(self, counters, depth):
        if depth and self.chance(0.6):
            left, right = self.value(counters, depth - 1), self.value(counters, depth - 1)
            if self.chance(0.1):
                return f"({left} if {self.condition(counters)} else {right})"
            return f"({left} {self.random.choice('**+-')} {right})"
        if self.chance(0.2):
            return self.random.choice(["alpha", "0.5", "t", "t", *counters])
        return self.element(sorted(ARRAYS if self.chance(0.3) else ARRAYS.keys() - self.targets), counters)

    def element(self, names, counters):
        name, order = self.random.choice(names), self.random.sample(counters, len(counters)) * 2
        return f"{name}[{', '.join(self.subscript(order[axis], counters) for axis in range(ARRAYS[name]))}]"

    def subscript(self, counter, counters):
        other = self.random.choice(counters)
        unusual = [f"{counter} + 1", f"{counter} - 1", f"{counter} + {other}", f"2 * {counter}", f"{counter} // 2"]
        return (
            self.random.choice([*unusual, "0", "-1", f"n - 1 - {counter}", f"p[{counter}]"])
            if self.chance(0.25)
            else counter
        )
