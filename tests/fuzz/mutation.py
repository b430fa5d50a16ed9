"""Small random changes to bytes, and to decoded documents."""

import copy
from random import Random

NUMBERS = [0, -1, 1, 2, 3, 7, 101, 2**31 - 1, 2**31, -(2**31), 2**53, 2**63 - 1, 2**64 - 1, -(2**63)]
FRACTIONS = [0.5, -0.0, 100.0, 1e-320, 1e308, float("nan"), float("inf")]
TEXTS = ["", " ", "x", "a/b", "root", "default", "*", "(", "0", "-1", "0-0", "x" * 600, "\0", "\n", "é", "²", "٣"]
TEXTS += ["true", "50%", "8GB", "1e999", "9Ei", "1n", "0s", "999999999d", "0001-01-01T00:00:00+23:00", "9" * 5000]
SHAPES = [None, True, False, [], [[]], [None], [{}], [1], {}, {"a": None}, {"a": {}}, {"": ""}]


class Mutator(Random):
    def times(self):
        return range(self.choice([1, 1, 1, 2, 2, 4]))

    def of_bytes(self, data, tokens):
        """`tokens` mean something in the format."""
        data = bytearray(data)
        for _ in self.times():
            at, other, size = self.randint(0, len(data)), self.randint(0, len(data)), self.choice([1, 2, 8, 60])
            match self.randrange(5):
                case 0:
                    data[at : at + 1] = self.randbytes(1)
                case 1:
                    del data[at : at + size]
                case 2:
                    data[at:at] = data[other : other + size]
                case 3:
                    data[at : at + self.randrange(2)] = self.choice(tokens)
                case 4:
                    data = data[:at] if self.random() < 0.2 else data[:at] + data[other:]
        return bytes(data)

    def of_document(self, document, oddities=()):
        """Most changes keep a value's type, so that the result gets past the reader's first check."""
        holder = [copy.deepcopy(document)]
        for _ in self.times():
            places = list(_places(holder[0])) or [(holder, 0)]
            (parent, key), roll = self.choice(places), self.random()
            alike = [other[name] for other, name in places if type(other[name]) is type(parent[key])]
            if roll < 0.1 and parent is not holder:
                del parent[key]
            elif roll < 0.15 and isinstance(parent, dict):
                parent[self.choice(TEXTS)] = parent.pop(key)
            elif roll < 0.2 and isinstance(parent, list):
                parent.append(copy.deepcopy(parent[key]))
            elif roll < 0.45:
                parent[key] = copy.deepcopy(self.choice(alike or SHAPES))
            elif roll < 0.8:
                parent[key] = self._like(parent[key])
            else:
                parent[key] = copy.deepcopy(self.choice(self.choice([NUMBERS, FRACTIONS, TEXTS, SHAPES, *oddities])))
        return holder[0]

    def _like(self, value):
        if isinstance(value, bool):
            return not value
        if isinstance(value, bytes):
            return self.choice(TEXTS).encode()
        choices = {int: NUMBERS, float: FRACTIONS, str: TEXTS}.get(type(value))
        return self.choice(choices) if choices else [] if isinstance(value, list) else {}


def _places(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from _places(value[key])
