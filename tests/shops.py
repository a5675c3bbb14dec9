"""Tables for the tests of models, training and the command."""

from pathlib import Path

import numpy as np
import pandas as pd

ROOT = Path(__file__).parent.parent
PENGUINS = ROOT / "examples" / "penguins.csv"
SHARED_DATA = ROOT.parent / "shared" / "data"
FEATURES = ["age", "income", "city"]


def shoppers(target, rows=400, seed=0):
    """Return FEATURES and a column `y`, which is "bought", "tier", "spend" or "visits"."""
    random = np.random.default_rng(seed)
    age, income = random.integers(18, 80, rows), random.normal(50_000, 9_000, rows).round()
    city = random.choice(["Lima", "Oslo", "Pune"], rows)
    score = (age - 50) / 20 - (income - 50_000) / 15_000 + (city == "Oslo")
    noisy = score + random.logistic(size=rows)
    targets = {
        "bought": np.where(noisy > 0, "yes", "no"),
        "tier": np.array(["bronze", "gold", "silver"])[np.digitize(noisy, [-1, 1])],
        "spend": 100 + 10 * noisy,
        "visits": random.poisson(np.exp(score / 2)),
    }
    return pd.DataFrame({"age": age, "income": income, "city": city, "y": targets[target]})


def design(table):
    """Return the matrix that the table route should make, built by pandas."""
    numbers = table[["age", "income"]]
    return np.hstack([(numbers - numbers.mean()) / numbers.std(ddof=0), pd.get_dummies(table.city)]).astype(
        float
    )
