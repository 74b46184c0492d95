"""Tiny ONNX models, written as protobuf bytes.

The `onnx` package has no release that spans the matrix, and its default opset loads on no
onnxruntime. Field numbers are those of onnx.proto.
"""

import struct

FLOAT, UINT8, INT8, UINT16, INT16, INT32, INT64, STRING, BOOL, FLOAT16 = range(1, 11)
DOUBLE, UINT32, UINT64, COMPLEX64, COMPLEX128, BFLOAT16, FLOAT8E4M3FN = range(11, 18)


def _varint(number):
    low, rest = number & 0x7F, number >> 7
    return bytes([low | 0x80]) + _varint(rest) if rest else bytes([low])


def _field(number, value):
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    data = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | 2) + _varint(len(data)) + data


def _fields(number, values):
    return b"".join(_field(number, value) for value in values)


def tensor(element, shape=None):
    """A tensor type. A str dimension is symbolic, and no shape means any rank."""
    body = _field(1, element)
    if shape is not None:
        body += _field(2, _fields(1, [_field(2 if isinstance(d, str) else 1, d) for d in shape]))
    return _field(1, body)


def sequence(inner):
    return _field(4, _field(1, inner))


def mapping(key, value):
    return _field(5, _field(1, key) + _field(2, value))


def optional(inner):
    return _field(9, _field(1, inner))


def node(op, inputs, outputs, domain="", **attributes):
    """An operator. An attribute is an int, a list of str, or a type."""
    body = _fields(1, inputs) + _fields(2, outputs) + _field(4, op) + _field(7, domain)
    for name, value in attributes.items():
        if isinstance(value, int):
            encoded = _field(3, value) + _field(20, 2)
        elif isinstance(value, list):
            encoded = _fields(9, value) + _field(20, 8)
        else:
            encoded = _field(14, value) + _field(20, 13)
        body += _field(5, _field(1, name) + encoded)
    return body


def float_initializer(name, values):
    raw = struct.pack(f"<{len(values)}f", *values)
    return _field(1, len(values)) + _field(2, FLOAT) + _field(8, name) + _field(9, raw)


def model(nodes, inputs, outputs, initializers=(), ir=3, opset=7):
    """The defaults, IR 3 and opset 7, load on every release."""

    def declare(types):
        return [_field(1, name) + _field(2, type_) for name, type_ in types.items()]

    graph = _fields(1, nodes) + _field(2, "graph") + _fields(5, initializers)
    graph += _fields(11, declare(inputs)) + _fields(12, declare(outputs))
    opsets = [_field(1, "") + _field(2, opset), _field(1, "ai.onnx.ml") + _field(2, 1)]
    return _field(1, ir) + _field(7, graph) + _fields(8, opsets)


def session(serialized):
    import onnxruntime

    try:
        return onnxruntime.InferenceSession(serialized, providers=["CPUExecutionProvider"])
    except TypeError:  # `providers` came in 1.1
        return onnxruntime.InferenceSession(serialized)


def identity(element, shape=None, **versions):
    """A session that returns its input `x` as `y`."""
    type_ = tensor(element, shape)
    return session(model([node("Identity", ["x"], ["y"])], {"x": type_}, {"y": type_}, **versions))
