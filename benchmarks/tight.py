"""Fit every case at tol=1e-9, and check each certificate against the recorded optimum.

Arguments pick cases by name.
"""

import sys
import time

from entrants import estimator
from measuring import header, loaded_cases, row

TOL = 1e-9
RECORDED_TO = 1e-9  # relative


def main(words: list[str]) -> int:
    header("Case", "Seconds", "Relative gap", "Above the recorded optimum", "Certified")
    failures = 0
    for case, data in loaded_cases(words):
        estimator(case, data, 0.1).fit(*data)  # loads the kernels
        start = time.perf_counter()
        model = estimator(case, data, TOL).fit(*data)
        seconds, proof = time.perf_counter() - start, model.certificate_
        excess = case.objective(data, (model.coef_, model.intercept_)) / case.optimum - 1
        sound = (
            proof.converged and proof.dual <= case.optimum * (1 + RECORDED_TO) and excess < TOL + RECORDED_TO
        )
        failures += not sound
        row(
            case.name,
            f"{seconds:.2f}",
            f"{proof.relative_gap:.0e}",
            f"{excess:.0e}",
            "yes" if sound else "NO",
        )
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
