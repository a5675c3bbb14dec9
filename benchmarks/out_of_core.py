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
from measuring import header, row

BUDGET_MB, MOST_SLOWDOWN = 500, 2.0
SAMPLE_ROWS = 20_000


def heavy_tailed(field: int, spread: float) -> str:
    """SQL for an identifier whose logarithm is uniform, as in a click log."""
    return f"floor(exp({spread} * (hash(range * 64 + {field}) % 1000003) / 1000003))::BIGINT"


def clicks(n_rows: int) -> tuple[str, str]:
    """30 fields, hashed to 2**20 columns."""
    fields, width = range(30), 2**20 // 30
    columns = ", ".join(f"1 + {k * width} + {heavy_tailed(k, 4 + k / 3)} % {width} AS c{k}" for k in fields)
    score = " + ".join(f"(hash(c{k}) % 1000) / 1000 - 0.5" for k in fields)
    pairs = ", ".join(f"' ', c{k}, ':0.182574'" for k in fields)
    label = f"CASE WHEN (hash(-range) % 1000) / 1000 < 1 / (1 + exp(1 - ({score}))) THEN 1 ELSE -1 END"
    return (
        f"SELECT concat({label}, {pairs}) FROM (SELECT range, {columns} FROM range({n_rows}))",
        "HEADER false",
    )


def orders(n_rows: int) -> tuple[str, str]:
    """Ten numbers and six categories."""
    numbers = ", ".join(f"(hash(range * 64 + {k}) % 100000) / 1000 AS x{k}" for k in range(10))
    labels = ", ".join(f"'shop-' || {heavy_tailed(10 + k, 2 + k)} AS c{k}" for k in range(6))
    score = " + ".join(
        [*(f"(x{k} - 50) / 100" for k in range(10)), *(f"hash(c{k}) % 9 / 8 - 0.5" for k in range(6))]
    )
    label = f"((hash(-range) % 1000) / 1000 < 1 / (1 + exp(-({score}))))::INT AS y"
    return (
        f"SELECT {label}, * EXCLUDE range FROM (SELECT range, {numbers}, {labels} FROM range({n_rows}))",
        "HEADER",
    )


def write(path: Path, query, n_rows: int) -> None:
    sql, options = query(n_rows)
    with duckdb.connect() as connection:
        connection.execute("SET enable_progress_bar = false")
        connection.execute(f"COPY ({sql}) TO '{path}' (FORMAT csv, {options})")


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
        query, size, options = files[name]
        limit = [*options, "--memory", f"{BUDGET_MB}MB"]
        with tempfile.TemporaryDirectory() as folder:
            write(path := Path(folder, f"rows.{name}"), query, SAMPLE_ROWS)
            train(path, *limit)  # compiles
            write(path, query, int(SAMPLE_ROWS * scale * size / path.stat().st_size))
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
