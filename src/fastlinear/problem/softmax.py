"""The logistic loss for three classes or more: logsumexp(z) - z_y.

A row's dual variables are e - pi, with e its one-hot label and pi any probabilities; they are stored as pi.
"""

import numpy as np

from fastlinear.base.arrays import Floats
from fastlinear.kernels.compile import inline, kernel
from fastlinear.kernels.elementary import exp, log, log1p

_CLOSE_ENOUGH = 0.4  # under 1/2, so that the tangent of the probabilities stays positive


@inline
def softmax_row(z: Floats, pi: Floats) -> float:
    """Write one row's probabilities, and return logsumexp(z)."""
    top, total = z[0], 0.0
    for k in range(z.size):
        top = max(top, z[k])
    for k in range(z.size):
        pi[k] = exp(z[k] - top)
        total += pi[k]
    for k in range(z.size):
        pi[k] *= 1.0 / total
    return top + log(total)


@kernel
def softmax_rows(y: Floats, Z: Floats, probabilities: Floats, losses: Floats) -> None:
    """Write each row's probabilities and loss."""
    n, classes = Z.shape
    flat = probabilities.flat
    for i in range(n):
        top = Z[i, 0]
        for k in range(classes):
            top = max(top, Z[i, k])
        for k in range(classes):
            probabilities[i, k] = Z[i, k] - top
        losses[i] = top - Z[i, int(y[i])]
    for place in range(np.uint64(n * classes)):  # one long loop vectorises, however few the classes
        flat[place] = exp(flat[place])
    for i in range(n):
        others, label = 0.0, int(y[i])
        for k in range(classes):
            others += probabilities[i, k] if k != label else 0.0
        total = others + probabilities[i, label]
        for k in range(classes):
            probabilities[i, k] *= 1.0 / total
        losses[i] += log1p(others) if losses[i] == 0.0 and others < 1.0 else log(total)


@kernel
def softmax_conjugate(p: Floats, probabilities: Floats) -> float:
    """The weighted sum of the rows' conjugates."""
    total = 0.0
    for i in range(p.size):
        row = 0.0
        for k in range(probabilities.shape[1]):
            row += probabilities[i, k] * log(probabilities[i, k])
        total += p[i] * row
    return total


@kernel
def softmax_duals(y: Floats, p: Floats, probabilities: Floats, out: Floats) -> None:
    """Write p (e - pi) for each row."""
    for i in range(p.size):
        others, label = 0.0, int(y[i])
        for k in range(out.shape[1]):
            out[i, k] = -p[i] * probabilities[i, k]
            others += probabilities[i, k] if k != label else 0.0
        out[i, label] = p[i] * others  # 1 - pi would lose the digits of a confident row


@kernel
def softmax_bend(p: Floats, probabilities: Floats, moves: Floats) -> None:
    """Multiply each row of `moves` by p times the loss's Hessian, diag(pi) - pi pi'."""
    for i in range(p.size):
        mean = 0.0
        for k in range(moves.shape[1]):
            mean += probabilities[i, k] * moves[i, k]
        for k in range(moves.shape[1]):
            moves[i, k] = p[i] * probabilities[i, k] * (moves[i, k] - mean)


@inline
def softmax_dual_step(z: Floats, old: Floats, q: float, new: Floats, t: Floats, step: Floats) -> None:
    """Write the probabilities after a dual step from `old`. `t` and `step` are scratch.

    The new scores t solve t + q softmax(t) = z + q old. Newton's method finds them, with rises
    taken in the probability and falls in its logarithm, where the equation's convexity prevents overshoot.
    """
    classes = z.size
    for k in range(classes):
        t[k] = z[k]
    for _ in range(100):
        softmax_row(t, new)
        pull = share = 0.0
        for k in range(classes):
            damping = 1.0 / (1.0 + q * new[k])
            step[k] = ((z[k] - t[k]) - q * (new[k] - old[k])) * damping
            pull += new[k] * step[k]
            share += new[k] * damping
        mean, longest = pull / share, 0.0
        for k in range(classes):
            step[k] -= mean / (1.0 + q * new[k])
            longest += 1.0 if abs(step[k]) > _CLOSE_ENOUGH else 0.0
        if longest == 0.0:
            for k in range(classes):
                new[k] *= 1.0 + step[k]
            return
        for k in range(classes):
            t[k] += mean + (log(1.0 + step[k]) if step[k] > 0.0 else step[k])
    for k in range(classes):
        new[k] = old[k]
