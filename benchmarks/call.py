"""The far end of `launch.call`: `python -m benchmarks.call REQUEST RESULT`."""

import pickle
import sys
from pathlib import Path


def main(request: Path, result: Path) -> None:
    function, arguments = pickle.loads(request.read_bytes())
    result.write_bytes(pickle.dumps(function(*arguments)))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
