"""R's infert and attitude tables, and a small made-up one."""

import numpy as np
import pandas as pd
import pytest
from shops import SHARED_DATA


def shared(name):
    if not (path := SHARED_DATA / f"{name}.csv").exists():
        pytest.skip("needs the shared data")
    return pd.read_csv(path)


def infert_with_codes():
    frame = shared("infert")
    return frame.assign(education=frame.education.map({"0-5yrs": 0, "12+ yrs": 1, "6-11yrs": 2}))


def visitors(rows=120):
    random = np.random.default_rng(0)
    age, city = random.integers(18, 80, rows).astype(float), random.choice(["Oslo", "Lima", "NA"], rows)
    note = [" ".join(random.choice(["good", "bad", "so", "Very"], 3)) for _ in range(rows)]
    spend = (age - 50) / 10 + (city == "Oslo") + random.logistic(size=rows)
    return pd.DataFrame({"age": age, "city": city, "note": note, "spend": spend, "bought": spend > 0})
