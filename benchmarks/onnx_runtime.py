"""Check that exported models give our predictions under ONNX Runtime, which runs in the peers' Python."""

import pickle
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import datasets
import numpy as np
import pandas as pd

import fastlinear

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared" / "data"
PENGUINS = ROOT / "examples" / "penguins.csv"
LIMIT = 1e-5

CASES = {
    "penguins, softmax": (PENGUINS, {"target": "species"}),
    "penguins, hinge with Platt": (PENGUINS, {"target": "species", "loss": "hinge", "probability": True}),
    "penguins, squared": (PENGUINS, {"target": "body_mass_g", "categorical": "year"}),
    "adult, logistic": (SHARED / "adult.csv.gz", {"target": "income"}),
    "adult, bins and a cross": (
        SHARED / "adult.csv.gz",
        {"target": "income", "bins": {"age": 10}, "crosses": [("education", "occupation")]},
    ),
    "freMTPL2, Poisson": (
        SHARED / "freMTPL2freq.parquet",
        {"target": "ClaimNb", "exposure": "Exposure", "drop": "IDpol"},
    ),
}

# Lists cross between the two interpreters, whose NumPy releases may differ.
IN_RUNTIME = """
import pickle, sys, numpy, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1])
columns = pickle.load(sys.stdin.buffer)
feed = {
    item.name: numpy.array(columns[item.name], str if "string" in item.type else float)[:, None]
    for item in session.get_inputs()
}
outputs = zip(session.get_outputs(), session.run(None, feed))
pickle.dump({item.name: values.tolist() for item, values in outputs}, sys.stdout.buffer)
"""


def difference(path: Path, options: dict) -> tuple[int, float]:
    """Train on four fifths of a table. Return the size of the rest, and the largest difference on it."""
    table = pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path)
    rows = table[::5]
    model = fastlinear.train(table.drop(rows.index), **options)
    with tempfile.TemporaryDirectory() as folder:
        model.export(graph := f"{folder}/model.onnx")
        command = [datasets.PEER_PYTHON, "-I", "-c", IN_RUNTIME, graph]
        theirs = pickle.loads(subprocess.check_output(command, input=pickle.dumps(rows.to_dict("list"))))
    if model.classes is None:
        return len(rows), np.abs(theirs["prediction"] / model.predict(rows) - 1).max()
    if theirs["prediction"] != model.predict(rows).tolist():
        return len(rows), np.inf
    return len(rows), np.abs(theirs["probabilities"] - model.predict_proba(rows)).max()


def main() -> None:
    warnings.simplefilter("ignore", UserWarning)
    print("| Model | Rows | Largest difference |\n|---|---:|---:|")
    passed = True
    for name, (path, options) in CASES.items():
        if path.exists():
            rows, largest = difference(path, options)
            print(f"| {name} | {rows:,} | {largest:.1e} |", flush=True)
            passed &= largest <= LIMIT
    sys.exit(0 if passed else f"A difference is over {LIMIT:g}.")


if __name__ == "__main__":
    main()
