"""`rx_fast_linear` beside nimbusml 1.8.0, which wraps MicrosoftML's engine: from a frame to a model.

Both get the penalties that we choose automatically, and otherwise their defaults. nimbusml is timed on one
thread and on two, and the faster counts. Both sets of weights are judged, matched by name, on scaled features
that pandas and scikit-learn build. A word such as "text" on the command line picks a table.
nimbusml runs this file in Python 3.7, which is installed with micromamba on first use.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

if "--peer" in sys.argv:
    from nimbusml import Pipeline
    from nimbusml.feature_extraction.categorical import OneHotVectorizer
    from nimbusml.feature_extraction.text import NGramFeaturizer
    from nimbusml.feature_extraction.text.extractor import Ngram
    from nimbusml.linear_model import FastLinearBinaryClassifier
else:
    from datasets import CACHE
    from measuring import header, row, seconds
    from more_datasets import SHARED
    from sklearn.feature_extraction.text import TfidfVectorizer

    from fastlinear.microsoftml import categorical, featurize_text, rx_fast_linear

REPEATS = 3


def adult():
    frame = pd.read_csv(SHARED / "adult.csv.gz")
    frame["label"] = frame.pop("income").str.contains(">")
    return frame.rename(columns=lambda name: name.replace("-", "_").replace(".", "_"))


def reviews():
    frame = pd.read_parquet(SHARED / "womens_clothing_reviews.parquet").dropna(subset="Review Text")
    # The two tokenisers part ways on line breaks and beyond ASCII, and the features are to be the same.
    text = frame["Review Text"].str.replace(r"[^!-~]+", " ", regex=True)
    return pd.DataFrame({"text": text, "label": frame["Recommended IND"] == 1})


def kinds(frame):
    """Return the names of the features, and of those among them that are strings."""
    names = [name for name in frame if name != "label"]
    return names, [name for name in names if not pd.api.types.is_numeric_dtype(frame[name])]


def run_peer(path, l2, l1):
    frame = pd.read_csv(path, keep_default_na=False)
    names, strings = kinds(frame)
    frame = frame.astype({name: np.float32 for name in names if name not in strings})
    results = {}
    for threads in 1, 2:
        times = []
        for _ in range(REPEATS + 1):
            start = time.perf_counter()
            if strings == ["text"]:
                step = NGramFeaturizer(
                    word_feature_extractor=Ngram(), char_feature_extractor=None, columns=strings
                )
            else:
                step = OneHotVectorizer(columns=strings)
            learner = FastLinearBinaryClassifier(
                feature=names, label="label", l2_regularization=l2, l1_threshold=l1, number_of_threads=threads
            )
            model = Pipeline([step, learner]).fit(frame, verbose=0)
            times.append(time.perf_counter() - start)
        results[statistics.median(times[1:])] = model
    fastest = min(results)
    print(json.dumps([fastest, results[fastest].summary().iloc[0].astype(float).to_dict()]))


def peer_python():
    home = CACHE / "nimbusml"
    if not (home / "bin" / "python").exists():
        create = ["micromamba", "create", "-qy", "-p", home, "-c", "conda-forge", "python=3.7", "pip"]
        subprocess.run(create, check=True)
    if not any(home.glob("lib/*/site-packages/nimbusml")):
        subprocess.run([home / "bin" / "pip", "install", "-q", "nimbusml==1.8.0"], check=True)
    return home / "bin" / "python"


def scaled_features(frame):
    """Return the matrix and the names of its columns, made without fastlinear."""
    names, strings = kinds(frame)
    if strings == ["text"]:
        counter = TfidfVectorizer(use_idf=False, token_pattern=r"\S+")
        return counter.fit_transform(frame.text), [f"text.{word}" for word in counter.get_feature_names_out()]
    table = pd.get_dummies(frame[names], prefix_sep=".").astype(float)
    return (table / table.abs().max()).to_numpy(), list(table)


def objective(X, labels, bias, weights, l2, l1):
    losses = np.logaddexp(0, np.where(labels, -1, 1) * (X @ weights + bias))
    every = np.append(weights, bias)
    return losses.mean() + l2 * (every @ every / 2 + l1 * np.abs(every).sum())


def compare(title, frame):
    names, strings = kinds(frame)

    def fit():
        step = featurize_text(cols=strings) if strings == ["text"] else categorical(cols=strings)
        return rx_fast_linear("label ~ " + " + ".join(names), frame, ml_transforms=[step], verbose=0)

    ours, model = seconds(fit, REPEATS), fit()
    penalties = [model.get_algo_args()[name] for name in ("l2_weight", "l1_weight")]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "rows.csv"
        frame.to_csv(path, index=False)
        command = [peer_python(), __file__, "--peer", path, *map(str, penalties)]
        theirs, peer = json.loads(subprocess.check_output(command, text=True).splitlines()[-1])

    X, slots = scaled_features(frame)
    coef = model.coef_
    own = [coef.get(slot, coef.get(slot.partition(".")[2], 0.0)) for slot in slots]
    other = [peer.get(f"Weights.{slot}", peer.get(f"Weights.{slot.partition('.')[2]}")) for slot in slots]
    assert None not in other and len(peer) == len(slots) + 1, "the two have different features"
    values = [
        objective(X, frame.label, bias, np.array(weights), *penalties)
        for bias, weights in [(coef["(Bias)"], own), (peer["Bias"], other)]
    ]
    size = f"{len(frame):,} x {len(slots):,}"
    row(title, size, f"{ours:.3f}", f"{theirs:.3f}", f"{theirs / ours:.1f}x", *(f"{v:.6f}" for v in values))


if __name__ == "__main__":
    if "--peer" in sys.argv:
        run_peer(sys.argv[2], *map(float, sys.argv[3:]))
    else:
        header("Table", "Rows x slots", "fastlinear (s)", "nimbusml (s)", "Ratio", "Our objective", "Theirs")
        for title, load in ("Adult: categories and numbers", adult), ("Clothing reviews: text", reviews):
            if all(word in title for word in sys.argv[1:]):
                compare(title, load())
