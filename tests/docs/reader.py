"""Follows a page as its reader would, and then runs the graphs that the page only defined."""

import ast
import builtins
import inspect
import os
import re
import shlex
import sys
from pathlib import Path
from unittest import mock

import numpy as np
from click.testing import CliRunner

from feedline import Pipeline
from feedline.cli import main
from feedline.graph.node import nodes_in, ops_behind
from tests.docs.examples import blocks_of
from tests.docs.given import ARGUMENTS
from tests.helpers import pipeline_of


def commands_in(text):
    """The words of each shell line, without comments."""
    return [words for line in text.replace("\\\n", " ").splitlines() if (words := shlex.split(line, comments=True))]


def _run_feedline(words):
    outside = [word for word in words if re.search(r"(^|=)[/~]", word)]
    assert not outside, "An example's paths must be relative, so that its test stays in its own folder."
    arguments, target = (words[:-2], words[-1]) if words[-2:-1] == [">"] else (words, os.devnull)
    with mock.patch.object(sys, "path", [*sys.path]):  # a command may import the script
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    sys.modules.pop("train", None)
    assert result.exit_code == 0, f"feedline {shlex.join(words)}\n{result.output}"
    Path(target).write_text(result.stdout)


def _ops_of(pipeline):
    return set(ops_behind(nodes_in(pipeline.definition().outputs)))


class Reader:
    def __init__(self, page, given, monkeypatch):
        self.names = {"__name__": "__main__", "__builtins__": builtins} | given
        self._page, self._defined, self._ran = page, [], set()
        running = Pipeline._running

        def watched(pipeline, *arguments):
            self._ran |= _ops_of(pipeline)
            return running(pipeline, *arguments)

        monkeypatch.setattr(Pipeline, "_running", watched)

    def run_python(self, block):
        """A statement at a time, since one may take the names of the last. Errors give the page's own lines."""
        for statement in ast.parse("\n" * (block.line - 1) + block.text).body:
            before = dict(self.names)
            exec(compile(ast.Module([statement], []), self._page, "exec"), self.names)
            new = [value for name, value in self.names.items() if value is not before.get(name)]
            self._defined.append((statement, new))

    def run_commands(self, block):
        """A command's `train.py` is the page's first Python example."""
        for example in blocks_of(self._page, "python")[:1]:
            Path("train.py").write_text(example.text)
        for program, *arguments in commands_in(block.text):
            if program == "feedline":
                _run_feedline(arguments)

    def run_the_rest(self):
        """Last first, as a later graph often holds an earlier one."""
        for statement, values in reversed(self._defined):
            for pipeline in self._pipelines(statement, values):
                if not _ops_of(pipeline) <= self._ran:
                    batch = pipeline.run()
                    pipeline.close()
                    for output in batch.values() if isinstance(batch, dict) else batch:
                        sample = np.asarray(output[0])
                        assert sample.dtype.kind != "f" or np.isfinite(sample).all(), f"line {statement.lineno}"

    def _pipelines(self, statement, values):
        yield from (value for value in values if isinstance(value, Pipeline))
        if nodes := nodes_in(values):
            yield pipeline_of(*nodes)
        if "pipeline_def" in ast.unparse(getattr(statement, "decorator_list", [])) and not self._has_run(statement):
            (make,) = values
            yield make(**{name: ARGUMENTS[name] for name in _required(make)}, batch_size=4)

    def _has_run(self, definition):
        lines = range(definition.lineno, definition.end_lineno + 1)
        return any(op.call.file == str(self._page) and op.call.line in lines for op in self._ran)


def _required(function):
    named = (each for each in inspect.signature(function).parameters.values() if "*" not in str(each))
    return [each.name for each in named if each.default is each.empty and each.name != "batch_size"]
