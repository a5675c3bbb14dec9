"""Seeded, narrow inputs for `breadth.py`. A file's name says which columns it holds; the target is `y`."""

from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
from breadth_peers import NUMBERS

TARGETS = "binary", "classes", "amount", "count", "claim"
COLUMNS = {
    "category": ["shop"],
    "cross": ["town", "kind"],
    "date": ["when"],
    "missing": ["holed"],
    "text": ["note"],
}


@cache
def everything(rows: int) -> pl.DataFrame:
    rng = np.random.default_rng([2027, rows])
    X = 0.85 * rng.normal(size=(rows, len(NUMBERS))) + 0.5 * rng.normal(size=(rows, 1))
    signal = X @ [0.9, -0.6, 0.4, 0, 0.2, -0.3]
    shop, town, kind = (rng.integers(0, levels, rows) for levels in (rows // 50, 20, 5))
    words = (20_000 ** rng.random((5, rows))).astype(int)  # a few common words and many rare ones
    count = rng.poisson(np.exp(signal / 2 - 0.5))
    effects = np.sin(shop) / 2 + np.cos(town * kind) / 2 + np.sin(words).sum(axis=0) / 3
    return pl.DataFrame(X, NUMBERS).with_columns(
        binary=(signal + effects + rng.logistic(size=rows) > 0.5).astype(int),
        classes=(X[:, :4] + rng.gumbel(size=(rows, 4))).argmax(axis=1),
        amount=signal + rng.standard_t(4, rows),
        count=count,
        claim=rng.gamma(2 * count, 0.5),
        shop=pl.format("s{}", pl.Series(shop)),
        town=pl.format("t{}", pl.Series(town)),
        kind=pl.format("k{}", pl.Series(kind)),
        when=np.datetime64("2020-01-01") + rng.integers(0, 1800, rows),
        holed=pl.Series(np.where(rng.random(rows) < 0.1, np.nan, X[:, 2]), nan_to_null=True),
        note=pl.concat_str([pl.format("w{}", pl.Series(place)) for place in words], separator=" "),
    )


def table(name: str, rows: int) -> pl.DataFrame:
    stem = name.partition(".")[0]
    if stem in TARGETS:
        return everything(rows).select(*NUMBERS, y=stem)
    return everything(rows).select(*NUMBERS[:2], *COLUMNS[stem], y="binary")


def file(name: str, rows: int) -> str:
    """Return the path of a file under the working folder, written on first use."""
    path = Path(str(rows), name)
    if path.exists():
        return str(path)
    path.parent.mkdir(exist_ok=True)
    data = table(name, rows)
    match path.suffix:
        case ".parquet":
            data.write_parquet(path)
        case ".jsonl":
            data.write_ndjson(path)
        case ".svm" | ".vw":
            label = pl.format("{} |" if path.suffix == ".vw" else "{}", 2 * pl.col("y") - 1)
            pairs = [pl.format(f"{i}:{{}}", pl.col(x).round(4)) for i, x in enumerate(NUMBERS, 1)]
            data.select(pl.concat_str(label, *pairs, separator=" ")).write_csv(path, include_header=False)
        case ".gz":
            data.write_csv(path, float_precision=4, compression="gzip", compression_level=1)
        case _:
            data.write_csv(path, float_precision=4)
    return str(path)
