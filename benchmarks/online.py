"""Online learning: regret against theory, loss and speed against Vowpal Wabbit, and calls against its peers.

`python online.py` prints every table; name some of regret, loss, speed, calls and workers to pick.
`picture OUT.png` draws the regret of the three schemes.
"""

import gzip
import itertools
import json
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import datasets
import jobs
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from measuring import header, row
from more_datasets import SHARED
from sklearn.linear_model import SGDClassifier

from fastlinear import DualAveraging, OnlineClassifier, OnlineRegressor, ProjectedGradient, regret
from fastlinear.online.regret import regret_bound
from fastlinear.online.settings import OnlineSettings

ROWS, SEEDS, SIGMA = 2**18, 20, (43 / 16) ** 0.5
RULES = ProjectedGradient(1, SIGMA, 8**0.5, 2), DualAveraging(1, SIGMA, 0.5**0.5, 2)
SERIAL, DMB = "serial", "mini-batch, b = 64, latency 16"


def apart(workers: int) -> dict:
    return {"batch_size": 1, "n_workers": workers, "sync": "none"}


# Each scheme with the mean regrets of the two rules in an independent simulation.
SCHEMES = {
    SERIAL: ({"batch_size": 1}, (440, 133)),
    "no communication, k = 4": (apart(4), (882, 298)),
    "no communication, k = 16": (apart(16), (1736, 684)),
    "no communication, k = 64": (apart(64), (3436, 1646)),
    "mini-batch, b = 64, latency 0": ({"batch_size": 64}, (309, 139)),
    DMB: ({"batch_size": 64, "latency": 16}, (336, 161)),
    "mini-batch, b = 64, latency 256": ({"batch_size": 64, "latency": 256}, (582, 393)),
    "mini-batch, b = 4096, latency 16": ({"batch_size": 4096, "latency": 16, "n_workers": 2}, (1192, 1264)),
}


def cube(seed: int) -> datasets.Dataset:
    """Corners of a cube in four dimensions; the best weights are all 1/2, with standard normal noise."""
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 2, (ROWS, 4)) - 0.5
    return X, X.sum(axis=1) / 2 + rng.standard_normal(ROWS)


def regrets() -> None:
    totals = {(name, rule): 0.0 for name in SCHEMES for rule in RULES}
    for X, y in map(cube, range(SEEDS)):
        for name, rule in totals:
            learner = OnlineRegressor(rule=rule, fit_intercept=False, **SCHEMES[name][0]).fit(X, y)
            totals[name, rule] += ROWS * learner.progressive_loss_ - ((X.sum(axis=1) / 2 - y) ** 2).sum() / 2
    header("Mean regret", "Projected gradient", "expected", "bound", "Dual averaging", "expected", "bound")
    for name, (scheme, expected) in SCHEMES.items():
        cells = []
        for rule, reference in zip(RULES, expected, strict=True):
            bound = regret_bound(OnlineSettings(rule=rule, **scheme), ROWS, 1 / 8)
            cells += [totals[name, rule] / SEEDS, reference, bound]
        row(name, *(f"{cell:,.0f}" for cell in cells))


def picture(path: str) -> None:
    figure = Figure((11.5, 4.4), layout="constrained")
    left, right = figure.subplots(1, 2)
    X, y = datasets.flights_late()
    order = np.random.default_rng(0).permutation(y.size)
    for name in [*list(SCHEMES)[3::-1], DMB]:
        scheme = SCHEMES[name][0]
        learner = OnlineRegressor(rule=RULES[0], fit_intercept=False, **scheme)
        regret(learner, *cube(0), l2=0).plot(left, label=name, bound=name == SERIAL)
        regret(OnlineClassifier(**scheme), X[order], y[order]).plot(right, label=name)
    left.set_ylim(top=6500)  # room for the legend
    left.set_title("Simulated: squared loss, projected gradient")
    right.set_title("New York flights, late or not: logistic loss, adaptive rule")
    figure.savefig(path, dpi=100)


def table_lines(table: pd.DataFrame, positive: pd.Series, numbers: list[str]) -> Iterator[str]:
    """Yield Vowpal Wabbit text in a fixed random order, with the numbers unscaled."""
    records = table.assign(_label=np.where(positive, 1, -1)).sample(frac=1, random_state=0)
    for record in records.to_dict("records"):
        label = record.pop("_label")
        features = (
            f"{name}:{value}" if name in numbers else re.sub(r"[\s:|]", "_", f"{name}={value}")
            for name, value in record.items()
            if value == value
        )
        yield f"{label} | {' '.join(features)}\n"


def text_lines(texts: pd.Series, positive: pd.Series) -> Iterator[str]:
    for index in np.random.default_rng(0).permutation(len(texts)):
        words = re.findall(r"\w\w+", texts.iloc[index].lower())
        yield f"{1 if positive.iloc[index] else -1} | {' '.join(words)}\n"


def flights() -> Iterator[str]:
    table = pd.read_csv(jobs.flights_csv()[0])
    return table_lines(table, table.pop("label") == 1, ["distance", "dep_delay"])


def adult() -> Iterator[str]:
    table = pd.read_csv(SHARED / "adult.csv.gz")
    return table_lines(table, table.pop("income") == ">50K", list(table.select_dtypes("number")))


def a9a() -> Iterator[str]:
    with gzip.open(SHARED / "a9a.gz", "rt") as lines:
        yield from (line.replace(" ", " | ", 1) for line in lines)


def news() -> Iterator[str]:
    table = datasets.orange_corpus("20newsgroups")
    return text_lines(table.Text, table.Category.str.startswith("comp"))


def clothing() -> Iterator[str]:
    table = pd.read_parquet(SHARED / "womens_clothing_reviews.parquet").dropna(subset="Review Text")
    return text_lines(table["Review Text"], table["Recommended IND"] == 1)


def sms() -> Iterator[str]:
    table = pd.read_csv(SHARED / "SMSSpamCollection", sep="\t", names=["label", "text"], quoting=3)
    return text_lines(table.text, table.label == "spam")


def claims() -> Iterator[str]:
    table = pd.read_parquet(SHARED / "freMTPL2freq.parquet").drop(columns="IDpol")
    table = table.sample(100_000, random_state=0)
    return table_lines(table, table.pop("ClaimNb") > 0, list(table.select_dtypes("number")))


def taxi() -> Iterator[str]:
    table = pd.read_csv(SHARED / "taxi-fare-train.csv.gz")
    return table_lines(table, table.pop("fare_amount") > 10, list(table.select_dtypes("number")))


def rcv1() -> Iterator[str]:
    with gzip.open(SHARED / "rcv1_small.dat.gz", "rt") as lines:
        yield from lines


def ours(path: Path) -> tuple[float, float, float, float]:
    """Return rows, progressive loss, seconds and peak MB of a whole process."""
    with tempfile.TemporaryDirectory() as folder:
        command = [jobs.FASTLINEAR, "online", str(path), "-o", "model", "--json", "--quiet"]
        seconds, peak, output = jobs.measure(command, Path(folder))
    return json.loads(output)["rows"], json.loads(output)["progressive_loss"], seconds, peak


def theirs(path: Path) -> tuple[float, float, float, float]:
    with tempfile.TemporaryDirectory() as folder:
        seconds, peak, output = jobs.measure(jobs.python(jobs.vw, path, "-b 20 -f model"), Path(folder))
    rows, loss = map(float, output.split())
    return rows, loss / rows, seconds, peak


def losses() -> None:
    streams = {"clicks (synthetic)": jobs.clicks_vw(), "reviews": jobs.reviews_vw()}
    # The adaptive rule's constants were chosen before the last four were tried.
    for lines in flights, news, *([adult, a9a, clothing, sms, claims, taxi, rcv1] if SHARED.exists() else []):
        streams[lines.__name__] = jobs.once(f"{lines.__name__}.vw", lines)
    header("Progressive log loss", "Rows", "fastlinear", "Vowpal Wabbit")
    for name, path in streams.items():
        rows, loss, *_ = ours(path)
        row(name, f"{rows:,}", f"{loss:.5f}", f"{theirs(path)[1]:.5f}")


def speed() -> None:
    ours(jobs.reviews_vw())  # the first run after installing also compiles
    with tempfile.NamedTemporaryFile(dir=datasets.CACHE, suffix=".vw") as repeated:
        for _ in range(5):
            with jobs.clicks_vw().open("rb") as clicks:
                shutil.copyfileobj(clicks, repeated)
        repeated.flush()
        runs = [("fastlinear", *ours(path)) for path in (jobs.clicks_vw(), Path(repeated.name))]
        runs.append(("Vowpal Wabbit", *theirs(Path(repeated.name))))
    header("Whole process", "Rows", "Seconds", "Rows a second", "Peak MB")
    for name, rows, _, seconds, peak in runs:
        row(name, f"{rows:,.0f}", f"{seconds:.1f}", f"{rows / seconds:,.0f}", f"{peak:.0f}")


def microseconds_a_row(model: object, calls: list[datasets.Dataset]) -> float:
    model.partial_fit(*calls[0], classes=[-1, 1])
    start = time.perf_counter()
    for call in calls[1:]:
        model.partial_fit(*call)
    return 1e6 * (time.perf_counter() - start) / sum(y.size for _, y in calls[1:])


def river_rows(source: str, optimiser: str) -> None:
    from river import linear_model, optim

    with Path(source).open() as lines:
        split = map(str.split, itertools.islice(lines, 20_000))
        rows = [(dict.fromkeys(words, 1.0), label == "1") for label, _, *words in split]
    model = linear_model.LogisticRegression(getattr(optim, optimiser)(0.1))
    start = time.perf_counter()
    for x, y in rows:
        model.learn_one(x, y)
    print(1e6 * (time.perf_counter() - start) / len(rows))


def calls() -> None:
    X, y = datasets.clicks()
    blocks = [(X[start : start + 10_000], y[start : start + 10_000]) for start in range(0, 500_000, 10_000)]
    singles = [(X[start : start + 1], y[start : start + 1]) for start in range(20_000)]
    microseconds_a_row(OnlineClassifier(), singles[:3])
    header("Microseconds a click row", "fastlinear", "Peer", "", "Speed-up")
    pairs = [
        [microseconds_a_row(model, blocks) for model in (OnlineClassifier(), SGDClassifier("log_loss"))]
        for _ in range(3)
    ]
    mine, other = map(statistics.median, zip(*pairs, strict=True))
    row("blocks of 10,000", f"{mine:.2f}", "SGDClassifier", f"{other:.2f}", f"{other / mine:.1f}x")
    mine = microseconds_a_row(OnlineClassifier(), singles)
    for optimiser in "SGD", "AdaGrad":
        other = float(subprocess.check_output(jobs.python(river_rows, jobs.clicks_vw(), optimiser)))
        row("one row a call", f"{mine:.1f}", f"river, {optimiser}", f"{other:.1f}", f"{other / mine:.1f}x")


def workers() -> None:
    rng = np.random.default_rng(0)
    X, y = datasets.clicks()
    wide = rng.normal(size=(40_000, 200))
    streams = {"clicks": (X[:300_000], y[:300_000]), "dense, 10 classes": (wide, wide[:, :10].argmax(axis=1))}
    header("Seconds for a pass", "Batch", "1 worker", "2 workers", "Speed-up")
    for (name, rows), size in itertools.product(streams.items(), (1024, 16_384)):
        learners = [OnlineClassifier(batch_size=size, n_workers=count) for count in (1, 2)]
        one, two = (min(timeit.repeat(partial(each.fit, *rows), number=1, repeat=3)) for each in learners)
        row(name, f"{size:,}", f"{one:.3f}", f"{two:.3f}", f"{one / two:.1f}x")


def main() -> None:
    tables = {"regret": regrets, "loss": losses, "speed": speed, "calls": calls, "workers": workers}
    if sys.argv[1:2] == ["picture"]:
        return picture(sys.argv[2])
    for name in sys.argv[1:] or tables:
        tables[name]()


if __name__ == "__main__":
    main()
