"""Time every feature through each interface that offers it, small and large, beside a peer or a baseline.

An estimator starts from an array, and `train` and `Model` from a file; imports and compilation are left out.
A command is a whole process. So is its peer's time on the small file; on the large one, the peer's is that
start-up plus its time in the process. Where both sides state one problem, a peer's solver counts only if it
comes within 0.1% of our objective, unless none does. The ratio is the peer's time over ours.
"""

import argparse
import contextlib
import json
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import breadth_peers
from breadth_data import file, table
from breadth_peers import L1, NUMBERS, timed
from datasets import PEER_PYTHON
from measuring import header, row
from numba.core import event

import fastlinear as fl
from fastlinear.base.errors import NotCertifiedWarning

SMALL, ALIKE = 1000, 1e-3
PEERS = [PEER_PYTHON, "-W", "ignore", str(Path(breadth_peers.__file__).resolve())]
type Ways = dict[str, Callable[[], object]]


@dataclass(frozen=True)
class Feature:
    name: str
    job: str  # the peers' job
    source: str
    ways: Callable[[str, int], Ways]  # our call for each interface, given the source and its rows
    problem: dict[str, Any] = field(default_factory=dict)  # settings by which to judge the peer's answer


class Result(NamedTuple):
    ratio: float
    cells: tuple[object, ...]


def command(*arguments: str) -> bool:
    """Run the command, and return whether it compiled."""
    done = subprocess.run([sys.executable, "-m", "fastlinear", *arguments], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{arguments}: {done.stderr}")
    return "compil" in done.stderr.lower()


def flags(settings: dict[str, Any]) -> list[str]:
    return [
        f"--{key.replace('_', '-')}" + f"={value}" * (value is not True) for key, value in settings.items()
    ]


def arrays(source: str, rows: int) -> tuple[Any, Any]:
    data = table(source, rows)
    return data.select(NUMBERS).to_numpy(order="c", writable=True), data["y"].to_numpy(writable=True)


def training(settings: dict[str, Any], options: list[str] | None, source: str, rows: int) -> Ways:
    path, target = file(source, rows), {} if source.endswith((".svm", ".vw")) else {"target": "y"}
    options = flags(target) + (flags(settings) if options is None else options)
    return {
        "`train`": partial(fl.train, path, **target, **settings),
        "command": partial(command, "train", path, "-o", "model", *options),
    }


def reading(name: str, job: str, source: str, options: list[str] | None = None, **settings: Any) -> Feature:
    return Feature(name, job, source, partial(training, settings, options))


def from_frame(source: str, rows: int) -> Ways:
    return {"`train`": partial(fl.train, table(source, rows).to_pandas(), "y")}


def fitting(name: str, target: str, options: list[str] | None = None, **settings: Any) -> Feature:
    kind = "FastLinear" + ("Classifier" if target in ("binary", "classes") else "Regressor")
    estimator = getattr(fl, kind + "CV" * ("cv" in settings))

    def ways(source: str, rows: int) -> Ways:
        fit = partial(estimator(**settings).fit, *arrays(source, rows))
        return {"estimator": fit} | training(settings, options, source, rows)

    problem = {} if settings.keys() & {"cv", "probability"} else {"loss": estimator().loss} | settings
    return Feature(name, name, f"{target}.parquet", ways, problem)


def streaming(name: str, rule: object, job: str) -> Iterator[Feature]:
    def estimator(source: str, rows: int) -> Ways:
        return {"estimator": partial(fl.OnlineClassifier(rule=rule).fit, *arrays(source, rows))}

    def process(source: str, rows: int) -> Ways:
        return {"command": partial(command, "online", file(source, rows), "-o", "model", "--rule", name)}

    yield Feature(f"online, {name}", "partial_fit", "binary.parquet", estimator)
    yield Feature(f"online, {name}", job, "binary.vw", process)


@cache
def trained(source: str, rows: int) -> tuple[fl.Model, str, str]:
    """Return our model, its file and its data, and leave the peer's model beside them."""
    subprocess.run([*PEERS, "prepare", path := file(source, rows)], check=True)
    (model := fl.train(path, "y")).save(saved := f"{rows}/model")
    return model, saved, path


def using(name: str, source: str, rows: int) -> Ways:
    model, saved, path = trained(source, rows)
    call, arguments = {
        "predict": (partial(model.write_predictions, path, "out.csv"), [path, "-o", "out.csv"]),
        "evaluate": (partial(model.evaluate, path), [path]),
        "export": (partial(model.export, "out.onnx"), ["out.onnx"]),
        "save": (partial(model.save, "model"), None),
        "load": (partial(fl.load, saved), None),
    }[name]
    return {"`Model`": call} | ({"command": partial(command, name, saved, *arguments)} if arguments else {})


def predicting(source: str, rows: int) -> Ways:
    X, y = arrays(source, rows)
    return {"estimator": partial(fl.FastLinearClassifier().fit(X[:SMALL], y[:SMALL]).predict_proba, X)}


FEATURES = [
    *(
        fitting(loss, "binary", loss=loss)
        for loss in ("logistic", "hinge", "squared_hinge", "smoothed_hinge")
    ),
    fitting("softmax", "classes", loss="logistic"),
    fitting("squared", "amount"),
    fitting("huber", "amount", loss="huber", delta=1.0),
    fitting("absolute", "amount", loss="absolute"),
    fitting("quantile", "amount", loss="quantile", quantile=0.8),
    fitting("epsilon_insensitive", "amount", loss="epsilon_insensitive", epsilon=0.5),
    fitting("poisson", "count", loss="poisson"),
    fitting("tweedie", "claim", loss="tweedie"),
    fitting("lasso", "amount", l2=0, l1=L1),
    fitting("elastic net", "amount", l2=L1, l1=L1),
    fitting("no penalty", "binary", l2=0),
    fitting("non-negative", "amount", ["--non-negative=*", f"--l2={L1}"], positive=True, l2=L1),
    fitting("penalty factor", "amount", ["--penalty-factor=x0=0"], penalty_factor=[0, 1, 1, 1, 1, 1]),
    fitting("class weights", "binary", class_weight="balanced"),
    fitting("Platt scaling", "binary", loss="squared_hinge", probability=True),
    fitting("CV, logistic", "binary", cv=5),
    fitting("CV, lasso", "amount", cv=5, l2=0, l1="auto"),
    reading("read CSV", "numbers", "binary.csv"),
    reading("read CSV, gzip", "numbers", "binary.csv.gz"),
    Feature("read a pandas frame", "frame", "binary.parquet", from_frame),
    reading("read JSON Lines", "numbers", "binary.jsonl"),
    reading("read LIBSVM", "LIBSVM", "binary.svm"),
    reading("read Vowpal Wabbit", "vw", "binary.vw"),
    *(reading(f"{kind} column", kind, f"{kind}.csv") for kind in ("category", "date", "missing", "text")),
    reading("bins", "bins", "binary.parquet", ["--bins=x0"], bins={"x0": 10}),
    reading("cross", "cross", "cross.csv", ["--cross=town,kind"], crosses=[("town", "kind")]),
    reading("disk, against a peer in memory", "numbers", "binary.csv", memory="2GB"),
    Feature("predict", "predict matrix", "binary.parquet", predicting),
    *(
        Feature(use, use, "category.csv", partial(using, use))
        for use in ("predict", "evaluate", "save", "load")
    ),
    Feature("export, against saving", "save", "category.csv", partial(using, "export")),
    *streaming("adaptive", "adaptive", "vw"),
    *streaming("projected-gradient", fl.ProjectedGradient(1, 1, 1), "vw sgd"),
    *streaming("dual-averaging", fl.DualAveraging(1, 1, 1), "vw ftrl"),
]


def our_seconds(call: Callable[[], object]) -> tuple[float, Any]:
    """Time `call`, and again if it compiled."""
    with event.install_recorder("numba:compile") as compilations:
        seconds, result = timed(call)
    return timed(call) if compilations.buffer or result is True else (seconds, result)


def excess(feature: Feature, rows: int, answer: list[Any] | None, objective: float | None) -> float:
    """Return how far the objective of a peer's answer is above ours."""
    if not feature.problem or answer is None or objective is None:
        return 0.0
    return fl.certify(*arrays(feature.source, rows), *answer, **feature.problem).primal / objective - 1


def compare(feature: Feature, sizes: list[int]) -> Iterator[Result]:
    paths = {rows: file(feature.source, rows) for rows in sorted({SMALL, *sizes})}
    ours, objectives = {}, {}
    for rows in paths:
        for way, call in feature.ways(feature.source, rows).items():
            if rows == SMALL and way != "command":
                call()  # pays for imports
            if rows in sizes:
                ours[rows, way], result = our_seconds(call)
                if hasattr(result, "certificate_"):
                    objectives[rows] = result.certificate_.primal
    cap = max(2.0, 1.5 * max(ours.values()))
    started = time.time()
    done = subprocess.run([*PEERS, feature.job, str(cap), *paths.values()], stdout=subprocess.PIPE, text=True)
    if done.returncode != -signal.SIGALRM:
        done.check_returncode()
    first_job_done, *runs = map(json.loads, done.stdout.splitlines())
    _, first_peer, *first_seconds, _ = runs[0]
    start_up = first_job_done - started - sum(first_seconds)
    for rows in sizes:
        finished = [
            (max(excess(feature, rows, answer, objectives.get(rows)), ALIKE), solving, reading, name)
            for path, name, reading, solving, answer in runs
            if path == paths[rows]
        ]
        off, solving, reading, peer = min(finished, default=(0, cap, 0, first_peer))
        peer += f", {off:.1%} off" * (off > ALIKE)
        before = {"estimator": 0, "`Model`": 0, "`train`": reading, "command": start_up + reading}
        over = "" if finished else "over "
        for way in before.keys() & {way for _, way in ours}:
            mine, theirs = ours[rows, way], before[way] + solving
            times = f"{mine:.3g}", peer, f"{over}{theirs:.3g}", f"{over}{theirs / mine:.2f}"
            yield Result(theirs / mine, (feature.name, way, f"{rows:,}", *times))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the features whose name holds one of these")
    parser.add_argument("--rows", type=int, nargs="+", default=[SMALL, 1_000_000], help="1,000 or more")
    options = parser.parse_args()
    if min(options.rows) < SMALL or len(set(options.rows) - {SMALL}) > 1:
        parser.error("--rows takes 1000, one larger size, or both")
    warnings.simplefilter("error", NotCertifiedWarning)
    results = []
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for feature in FEATURES:
            if not options.words or any(word in feature.name for word in options.words):
                started = time.perf_counter()
                results += compare(feature, options.rows)
                print(f"{feature.name}: {time.perf_counter() - started:.1f} s", file=sys.stderr)
    header("Feature", "Interface", "Rows", "fastlinear, s", "Peer", "Peer, s", "Ratio")
    for result in sorted(results):
        row(*result.cells)


if __name__ == "__main__":
    main()
