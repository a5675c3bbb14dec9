"""A second set of cases, on other data, losses and penalties. `optima.py` reproduces their optima."""

import more_datasets as data
from cases import Case

MORE_CASES = [
    Case(
        "taxi-quantile", data.taxi_sample, "quantile", 1, 0.251622934972, l1_ratio=1, shape={"quantile": 0.8}
    ),
    Case("taxi-huber", data.taxi_standardised, "huber", 1, 0.330789261774, shape={"delta": 1.0}),
    Case("dictionary-lasso", data.dictionary, "squared", 2, 0.00457844041963, l1_ratio=1),
    Case("adult-hinge", data.adult, "hinge", 0.1, 0.341744063686),
    Case("reuters-softmax", data.reuters, "softmax", 1, 0.629908253315),
    Case("small-logistic", data.small, "logistic", 1, 0.550516522063),
    Case("clothing-weak-logistic", data.clothing_liked, "logistic", 1000, 0.0107339841314),
    Case("clothing-elastic-net", data.clothing, "squared", 1, 0.247517894742, l1_ratio=0.5),
    Case(
        "clothing-svr",
        data.clothing_centred,
        "epsilon_insensitive",
        1,
        0.296751555551,
        intercept=False,
        shape={"epsilon": 0.1},
    ),
    Case("claims-tweedie", data.claims, "tweedie", 1, 0.690789836773, shape={"power": 1.5}),
    Case("bonus-ridge", data.bonus, "squared", 1, 89.4762874598),
]
