"""This file sorts last, so in a whole run its first test has seen every call that the other tests made."""

import re
from pathlib import Path

import feedline
from feedline.cli.kernels import signatures
from tests.helpers import run_script
from tests.runtime.support import write_photos

LATER = """
import sys, tempfile
from pathlib import Path
from numba.core import event
from feedline import fn
from feedline.cli.kernels import signatures
from tests.helpers import encode, picture, pipeline_of, run_on_files, write_files
from tests.sources import kinds

with event.install_recorder("numba:compile") as compilations:
    for kind in kinds.ALL:
        (folder := Path(sys.argv[1], kind.__name__)).mkdir()
        pipeline_of(*kind(folder, range(4))(random_shuffle=True), cache="encoded").run()
    pixels = picture(40, 40)
    files = write_files(folder, [encode(pixels), encode(pixels, progressive=True), encode(pixels, "PNG")])
    run_on_files(files, lambda files: fn.rand_augment(fn.random_resized_crop(fn.decoders.image(files), size=9), 2, 9))
    for kernel, signature in signatures().items():
        kernel.compile(signature)
print(len(compilations.buffer))
"""
COMMAND = "from feedline.cli import main; main()"


def test_kernels_are_called_only_with_the_types_that_are_compiled():
    sources = [path.read_text() for path in Path(feedline.__file__).parent.rglob("*.py")]
    ours = [text for text in sources if re.search(r"core\.jit import .*\b(brief_)?kernel\b", text)]
    assert len(signatures()) == sum(len(re.findall(r"^@(brief_)?kernel$", text, re.MULTILINE)) for text in ours)
    for kernel, signature in signatures().items():
        assert set(kernel.signatures) <= {signature}, "State its types in cli/kernels.py."


def test_after_it_a_process_compiles_nothing(tmp_path):
    write_photos(tmp_path / "data", 2)
    result = run_script(
        COMMAND,
        *("warmup", "--this-cpu-only", "feedline.cli.workload:imagenet", "-a", f"root={tmp_path}/data"),
        *("-a", "batch_size=2"),
        timeout=600,
    )
    assert "are kept under" in result.stdout and "Made a batch" in result.stdout, result.stderr
    later = run_script(LATER, tmp_path)
    assert (later.stdout, later.stderr) == ("0\n", "")
