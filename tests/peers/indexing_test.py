"""Random index expressions select, write and refuse what NumPy's do.

The arguments are the program built from index_tool.cpp, and optionally a device. For each line,
which has the tensor's shape, the value's and the subscripts, it answers with three: for x[index],
x[index] = value and x[index] += value. Each is "error", or a shape, its elements and x's gradient.
"""

import os
import random
import subprocess
import sys
import unittest
from collections.abc import Iterator
from typing import Any

import numpy as np

TOOL, DEVICE = [*sys.argv[1:], "cpu"][:2]
del sys.argv[1:]

Shape = tuple[int, ...]
Index = tuple[Any, ...]


def counting(shape: Shape) -> Any:
    return np.arange(1, np.prod(shape, dtype=int) + 1).reshape(shape)


def broadcastable(shape: Shape, draw: random.Random) -> Shape:
    kept = shape[draw.choice([0, 0, draw.randint(0, len(shape))]) :]
    return tuple(1 if draw.random() < 0.2 else size for size in kept)


def subscripts(shape: Shape, draw: random.Random) -> Iterator[Any]:
    def position(size: int) -> int:
        return draw.randint(-size, size - 1) if size and draw.random() < 0.99 else size

    def filled(sizes: Shape, elements: range, dtype: type) -> Any:
        count = np.prod(sizes, dtype=int)
        return np.array(draw.choices(elements, k=int(count)), dtype).reshape(sizes)

    common = tuple(draw.choices([1, 2, 3], k=draw.randint(0, 2)))
    axis = 0
    while draw.random() < (0.9 if axis < len(shape) else 0.1):
        size = shape[axis] if axis < len(shape) else 1
        kind, taken = draw.choice("iissstttmmne"), 1
        if kind == "i":
            yield position(size)
        elif kind == "s":
            start, stop = (draw.choice([None, draw.randint(-6, 6)]) for _ in range(2))
            yield slice(start, stop, draw.choice([None, None, 1, 2, 3, -1, -1, -2, -3]))
        elif kind == "t":
            reach = size + (size == 0 or draw.random() < 0.05)
            yield filled(broadcastable(common, draw), range(-reach, reach), np.int64)
        elif kind == "m":
            taken = draw.choice([0, 1, 1, 1, 2])
            yield filled(shape[axis : axis + taken], range(2), bool)
        else:
            taken = draw.randint(0, max(len(shape) - axis, 0)) if kind == "e" else 0
            yield Ellipsis if kind == "e" else None
        axis += taken


def listed(numbers: Any) -> str:
    return " ".join(str(int(n)) for n in [len(numbers), *numbers])


def spelled(subscript: Any) -> str:
    if isinstance(subscript, np.ndarray):
        return f"{subscript.dtype} {listed(subscript.shape)} {listed(subscript.ravel())}"
    if isinstance(subscript, slice):
        return f"slice {subscript.start} {subscript.stop} {subscript.step}"
    return {None: "new_axis", Ellipsis: "ellipsis"}.get(subscript, f"integer {subscript}")


def line_of(y: Any, gradient: Any) -> str:
    return " ".join([str(list(y.shape)), *(str(n) for n in [*y.flat, *gradient.flat])])


def answers(shape: Shape, index: Index, value: Any) -> list[str]:
    x = counting(shape)
    sources = np.asarray(x[index]) - 1
    read = np.zeros(x.size, int)
    np.add.at(read, sources, counting(sources.shape))
    written, added = x.copy(), x.copy()
    written[index] = value
    added[index] += value
    # As in PyTorch, a place that is named twice passes its gradient on twice.
    visits = np.bincount(sources.ravel(), minlength=x.size).reshape(shape)
    return [
        line_of(sources + 1, read),
        line_of(np.asarray(written), np.asarray(x * (visits == 0))),
        line_of(np.asarray(added), np.asarray(x * np.maximum(visits, 1))),
    ]


def selects_nothing(shape: Shape, index: Index) -> bool:
    """Whatever its tensors of indices hold. We then look none up, and so find none out of range."""
    harmless = tuple(0 * s if getattr(s, "dtype", None) == np.int64 else s for s in index)
    try:
        return bool(np.size(counting(shape)[harmless]) == 0)
    except IndexError:
        return 0 in shape


def cases(count: int) -> Iterator[tuple[str, list[str]]]:
    for seed in range(count):
        draw = random.Random(seed)
        shape = tuple(draw.choices([0, *[1, 2, 3, 4, 5] * 6], k=draw.choice([0, 1, 2, 3, 3, 4, 4])))
        index = tuple(subscripts(shape, draw))[:6]
        try:
            selected = np.shape(counting(shape)[index])
            value = broadcastable(selected, draw) if draw.random() < 0.7 else ()
            expected = answers(shape, index, 1000 * counting(value))
        except IndexError:
            if selects_nothing(shape, index):
                continue
            selected, value, expected = (), (), ["error"] * 3
        # NumPy lets an empty mask stand for an axis of any size. Only an ellipsis misplaces one.
        has_empty_mask = any(getattr(s, "size", 1) == 0 for s in index)
        if len(selected) <= 8 and not (has_empty_mask and any(s is Ellipsis for s in index)):
            yield " ".join([listed(shape), listed(value), *map(spelled, index)]), expected


class Indexing(unittest.TestCase):
    def check(self, mode: str, count: int) -> None:
        requests, expected = zip(*cases(count), strict=True)
        lines = subprocess.check_output(
            [TOOL, DEVICE, mode],
            input="\n".join(requests),
            env={**os.environ, "TAPEWIND_FUSE": "always"},
            text=True,
        ).splitlines()
        self.assertEqual(len(lines), 3 * len(requests))
        for i, request in enumerate(requests):
            with self.subTest(request):
                self.assertEqual(lines[3 * i : 3 * i + 3], expected[i])

    def test_eager(self) -> None:
        self.check("eager", 20000 if DEVICE == "cpu" else 500)

    def test_fused(self) -> None:
        self.check("fused", 5000 if DEVICE == "cpu" else 50)


if __name__ == "__main__":
    unittest.main()
