"""Making gradients, and their exact norms."""

import decimal
from decimal import Decimal

import pytest

from helpers import INF, build, quietly
from releases import avoids, require

torch = require("torch")
both_paths = pytest.mark.usefixtures("either_path")


def tensor(numbers, dtype="float32"):
    if dtype == "bfloat16":
        avoids("bfloat16 results")
    wide = torch.tensor(numbers, dtype=torch.float64)
    return build(dtype, lambda: wide.to(getattr(torch, dtype)))


def owner(grad):
    with quietly():
        parameter = grad.clone().requires_grad_()
        parameter.grad = grad
    return parameter


def listed(grad):
    return (grad.double().to_dense() if grad.is_sparse else grad.double()).reshape(-1).tolist()


def exact_norm(numbers, p):
    if p == INF:
        return max(map(abs, numbers))
    with decimal.localcontext(decimal.Context(prec=60, Emax=10**15, Emin=-(10**15))):
        return float(sum(abs(Decimal(n)) ** Decimal(p) for n in numbers) ** (1 / Decimal(p)))


def close(expected, tolerance):
    return pytest.approx(expected, rel=tolerance, abs=0, nan_ok=True)
