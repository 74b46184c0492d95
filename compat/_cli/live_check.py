"""The part of the report that imports a framework, and asks it questions with known answers."""

from __future__ import annotations

import json
from typing import Any, Callable

from .._clipping.api import get_total_norm
from .._features.selection import load, select, supports
from .._feeds.api import coerce_feeds
from .._sizes.dtypes import element_size
from .._sizes.totals import storage_bytes
from .._sizes.value import byte_size, dense_bytes
from .._versions.detection import detect
from .._versions.names import TORCH_BUILD

# An ONNX model, IR 3 and opset 7, that returns its float input "x" as "y".
_IDENTITY_MODEL = (
    b"\x08\x03:+\n\x10\n\x01x\x12\x01y\x22\x08Identity\x12\x01g"
    b"Z\t\n\x01x\x12\x04\n\x02\x08\x01b\t\n\x01y\x12\x04\n\x02\x08\x01B\x02\x10\x07"
)


def main(name: str) -> None:
    framework = load(name)
    adapters = [
        {"capability": change.capability, "adapter": change.adapter, "reason": reason}
        for change, reason in select(name)
    ]
    checks = _torch_checks(framework) if name == "torch" else _onnxruntime_checks(framework)
    parts = {part.split(".")[1]: detect(part).version for part in TORCH_BUILD if name == "torch"}
    built_with = {part: version and str(version) for part, version in parts.items()}
    answer = {"adapters": adapters, "checks": checks, "built_with": built_with}
    print("\n" + __name__ + json.dumps(answer))


def _torch_checks(torch: Any) -> list[dict[str, Any]]:
    def fractional_norm() -> float:
        norm = get_total_norm(torch.tensor([3.0, 4.0], dtype=torch.float64), 1.1)
        return round(float(norm), 12)

    return [
        _check("element size of float64", lambda: element_size(torch.zeros(1).double()), 8),
        _check("byte size of 2 rows of 10x10", lambda: byte_size(torch.zeros(10, 10)[:2]), 80),
        _check("storage behind those rows", lambda: storage_bytes(torch.zeros(10, 10)[:2]), 400),
        _check("norm of [3, 4], double p = 1.1", fractional_norm, 6.579242335644),
    ]


def _onnxruntime_checks(onnxruntime: Any) -> list[dict[str, Any]]:
    def session() -> Any:
        try:
            return onnxruntime.InferenceSession(_IDENTITY_MODEL, providers=["CPUExecutionProvider"])
        except TypeError:  # the oldest releases lack the argument, and some later ones demand it
            return onnxruntime.InferenceSession(_IDENTITY_MODEL)

    def input_bytes() -> int:
        if supports("onnxruntime.ort_value"):
            return byte_size(onnxruntime.OrtValue.ortvalue_from_shape_and_type([2, 10], "float32"))
        return dense_bytes(session().get_inputs()[0], shape=(2, 10))

    def fed_double() -> float:
        model = session()
        return float(model.run(None, coerce_feeds(model, {"x": 0.1}))[0])

    return [
        _check("element size of a float input", lambda: element_size(session().get_inputs()[0]), 4),
        _check("byte size of 2x10 floats", input_bytes, 80),
        _check("double 0.1 through a float model", fed_double, 13421773 / 2**27),
    ]


def _check(name: str, ask: Callable[[], object], expected: object) -> dict[str, Any]:
    try:
        got = ask()
    except Exception as error:  # whatever went wrong is the finding
        got = f"{type(error).__name__}: {error}"
    return {"name": name, "expected": expected, "got": got, "ok": got == expected}
