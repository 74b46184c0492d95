from scanning import cases

# Each follows `scanning.HEADER`, and comes with some words of its message.
REPORTED = {
    "a subpackage": (
        """
        import google.protobuf
        V(google.protobuf.__version__) >= V('4')
        """,
        "google.protobuf",
    ),
    "a major alone": (
        """
        PARTS
        major >= 2
        """,
        'compat.at_least("torch", "2", policy="base") says',
    ),
    "a tuple above": (
        """
        PARTS
        (major, minor) > (2, 4)
        """,
        'compat.at_least("torch", "2.5", policy="base") says',
    ),
    "a parsed version": (
        "V(torch.__version__) >= V('2.4')",
        "a release candidate or a container build",
    ),
    "a helper with the sign in its name": (
        "is_torch_greater_or_equal('2.8')",
        'compat.at_least("torch", "2.8", policy="base") says',
    ),
    "a helper of two numbers": (
        "torch_version_ge(2, 8)",
        'compat.at_least("torch", "2.8", policy="base") says',
    ),
    "a helper for below": (
        "torch_version_lt('2.8')",
        'not compat.at_least("torch", "2.8", policy="base") says',
    ),
    "a helper with a negation": (
        "torch_version_not_less_than('2.8')",
        'compat.at_least("torch", "2.8", policy="base") says',
    ),
    "a helper that is given the version": (
        "check_version(TORCH_VERSION, '2.0')",
        'compat.at_least("torch", "2.0", policy="base") says',
    ),
    "a parser to a tuple": (
        "digit_version(TORCH_VERSION) >= digit_version('1.8')",
        '("torch", "1.8", policy="base") says',
    ),
    "a requirement": (
        "RequirementCache('torch>=2.1')",
        'compat.at_least("torch", "2.1", policy="base") says',
    ),
    "torch's own comparison": ("torch.__version__ < '2.3.0'", "nightly"),
    "numpy's version": ("V(np.__version__) > V('1.20')", "counts as its own release"),
    "a base version": ("V(V(torch.__version__).base_version) <= V('2.4')", '"<=2.4"'),
    "without its label": ("V(torch.__version__.split('+')[0]) == V('2.4.0')", '"==2.4.0"'),
    "a patch of 99": ("V(torch.__version__) <= V('2.4.99')", "<=2.4.99"),
    "a helper with a sign": (
        "is_torch_version('>=', '2.2')",
        'compat.at_least("torch", "2.2", policy="base")',
    ),
    "a helper with a float": ("torch_version_is(minimum=1.11)", '"1.11"'),
    "a tuple at least": (
        """
        PARTS
        (major, minor) >= (2, 4)
        """,
        'compat.at_least("torch", "2.4", policy="base")',
    ),
}


@cases(REPORTED)
def test_reported(after_header, case):
    code, words = case
    [found] = after_header(code)
    assert found.startswith("CP205 ") and words in found
