"""Time short commands as whole processes: first with an empty kernel cache, then as they usually run."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PENGUINS = str(Path(__file__).resolve().parent.parent / "examples" / "penguins.csv")
TRAIN = ["train", PENGUINS, "--target", "species", "-o", "model"]
USUAL = [
    (["--help"], 0.3),
    (["inspect", "model"], 0.3),
    (TRAIN, 1.5),
    (["predict", "model", PENGUINS, "-o", "predictions.csv"], 1.5),
    (["evaluate", "model", PENGUINS], 1.5),
]


def seconds(arguments: list[str], folder: str) -> float:
    environment = os.environ | {"NUMBA_CACHE_DIR": f"{folder}/kernels"}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    started = time.perf_counter()
    command = [sys.executable, "-m", "fastlinear", *arguments]
    subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
    return time.perf_counter() - started


def main() -> None:
    print("| Command | Seconds | Goal |\n|---|---:|---:|")
    with tempfile.TemporaryDirectory() as folder:
        print(f"| `train`, first ever | {seconds(TRAIN, folder):.2f} | 15 |")
        for arguments, goal in USUAL:
            runs = [seconds(arguments, folder) for _ in range(4)]
            print(f"| `{arguments[0]}` | {statistics.median(runs[1:]):.2f} | {goal} |")


if __name__ == "__main__":
    main()
