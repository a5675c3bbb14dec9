"""The best share of a step, found from the stored scores at its two ends without reading the matrix."""

from collections.abc import Callable
from math import inf, nan


def best_length(
    along: Callable[[float], tuple[float, float, float]],
    promised: float,
    gain: float,
    noise: float,
    longest: float,
) -> float:
    """Return a length at which the objective has nearly stopped falling, or 0 if none gains.

    `along` gives the gain, slope and curvature at a length. The slope starts at -promised, and the
    whole step gains `gain`. Gains within `noise` of each other count as equal.
    """
    low, high = 0.0, longest if gain > 0.5 * promised else 1.0
    best, best_gain = (1.0, gain) if gain > 0 else (0.0, 0.0)
    parabola = 0.5 * promised / (promised - gain) if promised > gain else 4.0 if gain > 0 else 0.0
    length = min(max(parabola, 0.1), 4.0, longest)
    for _ in range(60):
        gain, slope, curvature = along(length)
        if gain >= best_gain - noise:
            best, best_gain = length, gain
            if abs(slope) <= 0.1 * abs(promised):
                break
        low, high = (length, high) if slope < 0 and gain > -noise else (low, length)
        if high - low < 0.05 * low:
            break
        guess = length - slope / curvature if 0 < curvature < inf else nan
        if high == inf:
            length = min(guess, 4 * length) if guess > length else 4 * length
        elif low + 0.02 * (high - low) < guess < high - 0.1 * (high - low):
            length = guess
        else:
            length = (low * high) ** 0.5 if low else high / 8
    return best
