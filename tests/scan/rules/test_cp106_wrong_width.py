from scanning import cases, faults

# Each follows `scanning.HEADER`, and comes with some words of its message.
REPORTED = {
    "bytes": ("SIZES = {torch.half: 2, torch.float: 4, torch.bfloat16: 4}", "4 bytes, not 2"),
    "bits": ("BITS = {np.int8: 8, np.int16: 16, np.float64: 32}", "compat.element_bits"),
    "names of dtypes": ("dtype_size = {'fp32': 4, 'bf16': 4}", "bfloat16"),
    "ONNX's types": ("item_size = {onnx.TensorProto.FLOAT: 8}", "float32 gets 8"),
    "a table with no name": (
        "t = {torch.half: 2, torch.short: 2, torch.int: 4, torch.long: 4}",
        "int64",
    ),
    "a default that bfloat16 gets": (
        """
        def itemsize(dtype):
            return 2 if dtype is torch.half else 4
        """,
        "bfloat16 gets 4",
    ),
    "a fraction": (
        """
        def dtype_bytes(dtype):
            if dtype == torch.bool:
                return 1 / 8
        """,
        "0.125",
    ),
    "a default that float16 gets": (
        """
        def element_size(dtype):
            if dtype in (torch.bfloat16,):
                return 2
            return 4
        """,
        "float16 gets 4",
    ),
    "a dtype on its own": (
        """
        def dtype_size(dtype):
            if dtype == torch.int16 or torch.float16:
                return 2
            elif dtype == torch.int32 or torch.float32:
                return 4
        """,
        "always true, so float64 gets 2",
    ),
    "an entry that replaces a right one": (
        "SIZES = {torch.half: 2, torch.float: 4, torch.int: 4, torch.float16: 4}",
        "4 bytes, not 2",
    ),
}
HARMLESS = {
    "wire codes": "CODES = {torch.float: 1, torch.double: 2, torch.half: 3}",
    "flags": """
        FLAGS = {torch.int8: 1, torch.half: 2, torch.float: 4, torch.double: 8, torch.bfloat16: 16}
        """,
    "block sizes": "BLOCK_SIZE = {torch.half: 128, torch.bfloat16: 128, torch.float: 64}",
    "mantissa bits": "MANTISSA_BITS = {torch.half: 10, torch.float: 23}",
    "totals": "total_bytes = {torch.half: 0, torch.float: 0}",
    "narrow types": "element_size = {torch.uint4: 0.5, torch.int8: 1, **others}",
    "a vector's size": "vector_size = 8 if x.dtype == torch.half else 4",
    "a choice between two": "itemsize = 2 if x.dtype == torch.bfloat16 else 4",
    "a known dtype": """
        dtype = torch.float
        itemsize = 2 if dtype == torch.half else 4
        """,
    "both halves": """
        def itemsize(dtype):
            return 2 if dtype in (torch.half, torch.bfloat16) else 4
        """,
    "a default for the halves": """
        def itemsize(dtype):
            return 4 if dtype == torch.float else 2
        """,
    "a branch that is not understood": """
        def itemsize(dtype):
            return f() if dtype == torch.bfloat16 else 2 if dtype == 'half' else 4
        """,
    "an entry that a later key replaces": """
        SIZES = {torch.half: 4, torch.float: 4, torch.float16: 2}
        """,
}


@cases(REPORTED)
def test_reported(after_header, case):
    code, words = case
    [found] = after_header(code)
    assert found.startswith("CP106 ") and words in found


@cases(HARMLESS)
def test_harmless(after_header, case):
    assert faults(after_header(case)) == []
