"""Models from raw tables: held-out AUC with no options, and claim frequency from a frame beside glum."""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import from_peer, header, row, seconds
from more_datasets import SHARED

if "--peer" in sys.argv:
    from glum import GeneralizedLinearRegressor
else:
    import fastlinear

CLASSES = [
    ("adult.csv.gz", "income", [], 0.90),
    ("womens_clothing_reviews.parquet", "Recommended IND", ["Rating"], 0.94),
]


def claims() -> pd.DataFrame:
    frame = pd.read_parquet(SHARED / "freMTPL2freq.parquet").drop(columns="IDpol")
    return frame.astype({"VehGas": "category"})


def glum_claims(out: str) -> None:
    frame = claims()

    def fit(**settings: float) -> "GeneralizedLinearRegressor":
        model = GeneralizedLinearRegressor(family="poisson", alpha=0, drop_first=True, **settings)
        columns = frame.drop(columns=["ClaimNb", "Exposure"])
        return model.fit(columns, frame.ClaimNb, offset=np.log(frame.Exposure))

    tight = fit(gradient_tol=1e-10)
    np.save(out, tight.predict(frame.drop(columns=["ClaimNb", "Exposure"]), offset=np.log(frame.Exposure)))
    print(json.dumps([seconds(fit), seconds(lambda: fit(gradient_tol=1e-10))]))


def compare_claims() -> None:
    frame = claims()
    with tempfile.TemporaryDirectory() as folder:
        peer_times = from_peer(out := str(Path(folder) / "glum.npy"))
        expected = np.load(out)
    header("freMTPL2, Poisson", "fastlinear (s)", "glum (s)", "Ratio", "Largest relative difference")
    for name, tol, peer in zip(("defaults", "tight"), (1e-4, 1e-12), peer_times, strict=True):

        def fit(tol: float = tol) -> "fastlinear.Model":
            return fastlinear.train(frame, "ClaimNb", loss="poisson", exposure="Exposure", l2=0, tol=tol)

        ours, difference = seconds(fit), np.abs(fit().predict(frame) / expected - 1).max()
        row(name, f"{ours:.2f}", f"{peer:.2f}", f"{peer / ours:.1f}x", f"{difference:.1e}")


def main() -> None:
    header("Table", "Least AUC on three random fifths", "Goal")
    for name, target, drop, goal in CLASSES:
        frame = (pd.read_parquet if name.endswith(".parquet") else pd.read_csv)(SHARED / name).drop(
            columns=drop
        )
        scores = []
        for seed in range(3):
            held = frame.sample(frac=0.2, random_state=seed)
            scores.append(fastlinear.train(frame.drop(held.index), target).evaluate(held)["auc"])
        row(name, f"{min(scores):.4f}", goal)
    compare_claims()


if __name__ == "__main__":
    glum_claims(sys.argv[-1]) if "--peer" in sys.argv else main()
