"""A 4 GB LIBSVM file and a 2 GB CSV under `--memory 500MB`, against the same command with no limit.

`python out_of_core.py 0.1` takes a tenth of each size; `libsvm` or `csv` picks one. The full run needs
about 20 GB of disk and 8 GB of memory. Its files are made in a temporary folder, and removed.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb
import numpy as np
from measuring import header, row

BUDGET_MB, MOST_SLOWDOWN = 500, 2.0
SAMPLE_ROWS = 20_000


def clicks(path: Path, n_rows: int) -> None:
    """30 fields hashed to 2**20 columns. An identifier's logarithm is uniform, as in a click log."""
    rng, fields, width = np.random.default_rng(0), np.arange(30), 2**20 // 30
    pairs = np.array([b" %7d:0.18257" % column for column in range(2**20)])
    labels, effects = np.array([b"\n-1".ljust(16), b"\n1".ljust(16)]), rng.normal(scale=0.3, size=2**20)
    with path.open("wb") as file:
        for _ in range(0, n_rows, SAMPLE_ROWS):
            identifiers = np.exp((4 + fields / 3) * rng.random((SAMPLE_ROWS, fields.size))).astype(int)
            columns = 1 + fields * width + identifiers % width
            clicked = effects[columns].sum(axis=1) + rng.logistic(size=SAMPLE_ROWS) > 1
            file.write(np.column_stack([labels[clicked.astype(int)], pairs[columns]]).tobytes())


def orders(path: Path, n_rows: int) -> None:
    """Ten numbers and six categories."""

    def uniform(field: int) -> str:
        return f"(hash(range * 64 + {field}) % 100000 / 100000)"

    numbers = [f"round(100 * {uniform(k)}, 3) AS x{k}" for k in range(10)]
    shops = [f"'shop-' || exp({2 + k} * {uniform(10 + k)})::INT AS c{k}" for k in range(6)]
    effects = [f"(x{k} - 50) / 100" for k in range(10)] + [f"hash(c{k}) % 9 / 8 - 0.5" for k in range(6)]
    label = f"({uniform(20)} < 1 / (1 + exp(-({' + '.join(effects)}))))::INT AS y"
    rows = f"SELECT range, {', '.join(numbers + shops)} FROM range({n_rows})"
    with duckdb.connect() as connection:
        connection.execute("SET enable_progress_bar = false")
        connection.execute(f"COPY (SELECT {label}, * EXCLUDE range FROM ({rows})) TO '{path}'")


def train(path: Path, *options: str) -> tuple[float, float, dict]:
    """Return the seconds, the peak resident megabytes and the certificate."""
    # A child inherits its parent's peak, so the command reports its own as it ends.
    report = (
        "import atexit, sys; from fastlinear.base.memory import peak_bytes; from fastlinear.cli import main; "
    )
    report += "atexit.register(lambda: print(peak_bytes())); main()"
    line = [sys.executable, "-c", report, "train", path, "-o", os.devnull, "--json", *options]
    began = time.perf_counter()
    *summary, peak = subprocess.check_output(line, text=True).splitlines()
    return time.perf_counter() - began, int(peak) / 1e6, json.loads("".join(summary))


def main() -> int:
    scale = next((float(word) for word in sys.argv[1:] if word[0].isdigit()), 1.0)
    files = {"libsvm": (clicks, 4e9, []), "csv": (orders, 2e9, ["--target", "y"])}
    header("File", "Rows", "In memory, s", "MB", f"Under {BUDGET_MB} MB, s", "MB", "Slowdown", "Relative gap")
    passed = True
    for name in [name for name in files if name in sys.argv] or files:
        write, size, options = files[name]
        limit = [*options, "--memory", f"{BUDGET_MB}MB"]
        with tempfile.TemporaryDirectory() as folder:
            write(path := Path(folder, f"rows.{name}"), SAMPLE_ROWS)
            train(path, *limit)  # compiles
            write(path, int(SAMPLE_ROWS * scale * size / path.stat().st_size))
            label = f"{path.stat().st_size / 1e9:.1f} GB {name}"
            (fast, large, _), (slow, peak, summary) = train(path, *options), train(path, *limit)
        gap, cells = summary["certificate"]["relative_gap"], (fast, large, slow, peak)
        row(
            label,
            f"{summary['rows']:,}",
            *(f"{cell:,.1f}" for cell in cells),
            f"{slow / fast:.2f}",
            f"{gap:.1e}",
        )
        passed &= peak < BUDGET_MB and slow <= MOST_SLOWDOWN * fast
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
