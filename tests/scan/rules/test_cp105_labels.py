from scanning import cases, faults

# Each follows `scanning.HEADER`, and comes with some words of its message.
REPORTED = {
    "at most": (
        "version.parse(torch.__version__) <= version.parse('2.4')",
        '"torch", "2.5", policy="base")',
    ),
    "a chained comparison": (
        "V('2.4.0') < V(torch.__version__) < V('2.6')",
        '"torch", ">2.4.0", policy="base")',
    ),
    "equal": ("torch.__version__ == '2.4.1'", "2.4.1 and 2.4.1+cu121"),
    "a tuple": ("torch.__version__ > (2, 4)", "2.4.0+cu121"),
    "a getter": ("get_torch_version() <= V('2.2')", "2.2.0+cu121"),
    "a function of this file": (
        """
        def now():
            return V(triton.__version__)
        now() != V('3.1.0')
        """,
        "triton",
    ),
    "a helper with a sign": (
        "is_torch_version('>', '2.2')",
        'compat.at_least("torch", "2.3", policy="base")',
    ),
    "a helper with an operator": ("compare_version('torch', operator.le, '2.2.0')", "<=2.2.0"),
    "a helper with a keyword": ("torch_version_is(max_version='2.2')", "<=2.2"),
    "torchao's version": (
        """
        import torchao
        V(torchao.__version__) > V('0.15.0')
        """,
        "0.15.0+cu121",
    ),
    "a helper with the sign in its name": ("is_torch_less_or_equal('2.8')", "<=2.8"),
}
HARMLESS = {
    "CUDA's version": "V(torch.version.cuda) <= V('12.1')",
    "the release's numbers": "V(torch.__version__).release[:2] <= (2, 4)",
    "a bound with a label": "V(torch.__version__) == V('2.4.0+cu121')",
    "a dev bound": "V(torch.__version__) > V('2.4.0.dev0')",
    "another package's helper": "is_torch_xla_version('>', '2.2')",
    "a helper that takes the base": """
        compare_version('torch', operator.gt, '2.2', use_base_version=True)
        """,
    "compat's own versions": """
        import compat
        compat.parse_version(torch.__version__) <= compat.parse_version('2.4')
        """,
    "a helper that calls compat": """
        import compat
        def is_torch_version(s, v):
            return compat.matches('torch', s + v)
        is_torch_version('>', '2.2')
        """,
}


@cases(REPORTED)
def test_reported(after_header, case):
    code, words = case
    [found] = after_header(code)
    assert found.startswith("CP105 ") and words in found


@cases(HARMLESS)
def test_harmless(after_header, case):
    assert faults(after_header(case)) == []


def test_a_package_whose_builds_have_no_label(after_header):
    assert faults(after_header("V(ort.__version__) != V('1.17.0')")) == []
