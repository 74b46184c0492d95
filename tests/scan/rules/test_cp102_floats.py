from scanning import cases, faults

# Each follows `scanning.HEADER`, and comes with some words of its message.
REPORTED = {
    "CUDA's version": ("float(torch.version.cuda) >= 11.8", '"torch.cuda"'),
    "a slice": ("float(torch.__version__[:3])", "2.10"),
    "joined parts": ("float('.'.join(torch.__version__.split('.')[:2]))", "2.10"),
    "an f-string": (
        """
        PARTS
        float(f'{major}.{minor}')
        """,
        '"torch"',
    ),
    "a helper's bound": (
        "torch_version_is(minimum=2.10)",
        'compat.at_least("torch", "2.10", policy="base")',
    ),
    "a parser's bound": ("version.parse(torch.__version__) >= version.parse(str(1.10))", '"1.10"'),
}
HARMLESS = {
    "a configuration's version": "float(config.version) > 1.5",
    "floats that are no versions": "scale(1.10), prices.parse(1.10)",
}


@cases(REPORTED)
def test_reported(after_header, case):
    code, words = case
    [found] = after_header(code)
    assert found.startswith("CP102 ") and words in found


@cases(HARMLESS)
def test_harmless(after_header, case):
    assert faults(after_header(case)) == []
