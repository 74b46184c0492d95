from scanning import cases, faults

# Each follows `scanning.HEADER`, and comes with some words of its message.
REPORTED = {
    "the last item": ("int(torch.__version__.split('.')[-1])", "2.5.0a0+git"),
    "unpacked": (
        """
        a, b, c = torch.__version__.split('.')
        int(c)
        """,
        '"torch"',
    ),
    "without its label": ("tuple(map(int, torch.__version__.split('+')[0].split('.')))", "a0"),
    "HIP's version": ("[int(p) for p in torch.version.hip.split('.')[:3]]", "-dd7f"),
    "passed to a function": (
        """
        def f(v):
            return [*map(int, v.split('.'))]
        f(triton.__version__)
        """,
        "triton",
    ),
    "an asserted count": ('assert len(torch.__version__.split(".")) == 3', "a nightly"),
    "a count that raises": (
        """
        if len(torch.__version__.split(".")) != 3:
            raise ValueError
        """,
        "more parts",
    ),
}
HARMLESS = {
    "CUDA's last part": "int(torch.version.cuda.split('.')[-1])",
    "the minor": "int(torch.__version__.split('.')[1])",
    "behind isdigit": "[int(p) for p in torch.__version__.split('.') if p.isdigit()]",
    "a base version": "[*map(int, V(torch.__version__).base_version.split('.'))]",
    "inside try": """
        try:
            int(torch.__version__.split('.')[2])
        except ValueError:
            pass
        """,
    "a count of the first parts": 'assert len(torch.__version__.split(".")[:3]) == 3',
    "a count that only branches": """
        if len(torch.__version__.split(".")) == 3:
            pass
        """,
}


@cases(REPORTED)
def test_reported(after_header, case):
    code, words = case
    [found] = after_header(code)
    assert found.startswith("CP104 ") and words in found


@cases(HARMLESS)
def test_harmless(after_header, case):
    assert faults(after_header(case)) == []


def test_a_version_that_a_later_method_passes_to_a_helper(after_header):
    [found] = after_header("""
        def at_most(version, limit):
            major, minor, _ = map(int, version.split("."))
        class Cache:
            def put(self):
                at_most(triton.__version__, "3.0")
        """)
    assert found.startswith("CP104")
