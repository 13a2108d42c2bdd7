"""Defining, planning, storing and running long graphs."""

import itertools
import pickle
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.growth import Subject, Work, pipeline_of
from benchmarks.growth.readers import linked
from feedline import Node, Pipeline, fn
from tests.helpers import encode, picture

Graph = Callable[[Node, int], Any]


def _chain(steps: list[Callable[[Any], Any]], value: Any, length: int) -> Any:
    for step in itertools.islice(itertools.cycle(steps), length):
        value = step(value)
    return value


def _with_boxes(images: Node, length: int) -> Any:
    boxes = fn.as_boxes(fn.random.uniform(range=(0.9, 1), shape=(3, 4)) * [0.1, 0.1, 0.8, 0.8], relative=True)
    return _chain(
        [partial(fn.flip, p=0.5), partial(fn.resize, size=(32, 32))], {"image": images, "boxes": boxes}, length
    )


def _choices(images: Node, length: int) -> Node:
    return _chain([lambda x: fn.one_of([fn.invert(x), fn.flip(x)])], images, length // 3)


_MIXED = [partial(fn.flip, p=0.5), partial(fn.brightness, brightness=1.01), fn.blur, partial(fn.resize, size=(32, 32))]
_GRAPHS: dict[str, Graph] = {
    "mixed chain": partial(_chain, _MIXED),
    "flips": partial(_chain, [fn.flip]),
    "chain with boxes": _with_boxes,
    "chain of one_of": _choices,
    "one wide one_of": lambda x, length: fn.one_of([fn.solarize(x, threshold=n % 256) for n in range(length)]),
    "arithmetic": lambda _, length: _chain([lambda x: x * 0.5 + x], fn.random.uniform(), length // 2),
}


def _defined(graph: Graph, length: int, folder: Path) -> Pipeline:
    if not (folder / "set").exists():
        linked([folder / f"set/0/{number}.jpg" for number in range(8)], encode(picture(32, 32)))
    return pipeline_of(graph(fn.decoders.image(fn.readers.file(file_root=folder / "set")[0]), length), 8)


def _building(graph: Graph, length: int, folder: Path) -> tuple[Work, float]:
    def work() -> None:
        with closing(_defined(graph, length, folder)) as pipe:
            pipe.explain()
            pipe.run()

    work()  # compiles its formulas
    return work, length


def _using(use: Callable[[Pipeline], Any], graph: Graph, length: int, folder: Path) -> tuple[Work, float]:
    pipe = _defined(graph, length, folder)
    pipe.run()
    return partial(use, pipe), length


_USES = {
    "serialize and deserialize": lambda pipe: Pipeline.deserialize(pipe.serialize()),
    "pickle and unpickle": lambda pipe: pickle.loads(pickle.dumps(pipe)),
}
_subject = partial(Subject, unit="an operator", sizes=(10, 100, 1000))
SUBJECTS = [
    *(
        _subject(f"{name}, build to first batch: operators", prepare=partial(_building, graph))
        for name, graph in _GRAPHS.items()
    ),
    *(
        _subject(f"{name}, a batch: operators", prepare=partial(_using, Pipeline.run, graph))
        for name, graph in _GRAPHS.items()
    ),
    *(
        _subject(f"{name}: operators", prepare=partial(_using, use, _GRAPHS["mixed chain"]))
        for name, use in _USES.items()
    ),
]
