import re

import pytest
from packaging.version import parse

from scanning import cases, faults

# Each follows `scanning.HEADER`, and comes with some words of its message.
REPORTED = {
    "at least": (
        """
        PARTS
        major >= 2 and minor >= 1
        """,
        "3.0 is on the wrong side of 2.1",
    ),
    "mirrored": (
        """
        PARTS
        minor > 3 and 1 < major
        """,
        'compat.at_least("torch", "2.4", policy="base")',
    ),
    "below": (
        """
        PARTS
        major < 2 or minor < 1
        """,
        'not compat.at_least("torch", "2.1", policy="base")',
    ),
    "at most": (
        """
        PARTS
        major <= 2 and minor <= 3
        """,
        "1.4 is on the wrong side of 2.4",
    ),
    "a parsed version": (
        """
        v = V(torch.__version__)
        v.major >= 2 and v.minor >= 1
        """,
        "3.0",
    ),
    "numpy's parts": (
        """
        p = np.__version__.split('.')
        int(p[0]) >= 1 and int(p[1]) >= 20
        """,
        "2.0",
    ),
    "parameters": (
        """
        def f(major, minor):
            return major >= 8 and minor >= 6
        """,
        ">= (8, 6)",
    ),
    "one major and its later minors": (
        """
        CUDA
        if major == 12 and minor >= 4:
            new()
        """,
        "13.0",
    ),
    "a chain of two majors": (
        """
        CUDA
        if major == 11:
            a()
        elif major == 12:
            b()
        """,
        "13.0 takes no",
    ),
    "through a flag": (
        """
        PARTS
        NEW = major >= 2; FLAG = NEW and minor >= 1
        """,
        "3.0 is on the wrong side",
    ),
    "a flag that is never completed": (
        """
        PARTS
        a = major >= 1 and minor >= 12; b = major > 1
        """,
        "2.0 is on the wrong side",
    ),
    "beside another test": (
        """
        PARTS
        ready and major >= 2 and minor >= 1
        """,
        "3.0",
    ),
    "negated": (
        """
        PARTS
        not (major < 2 or minor < 1)
        """,
        'use compat.at_least("torch", "2.1", policy="base")',
    ),
    "a minor alone": ("V(torch.__version__).minor < 9", "no major"),
    "an asserted major": ("assert V(torch.__version__).major == 1", "fails on 2.0"),
    "a chain with a hole": (
        """
        PARTS
        if major == 1 and minor < 12:
            a()
        elif major == 2:
            b()
        """,
        "1.12 and 3.0 take no branch",
    ),
}
HARMLESS = {
    "Python's version": "sys.version_info.major >= 3 and sys.version_info.minor >= 8",
    "a whole comparison": """
        PARTS
        major > 2 or (major == 2 and minor >= 1)
        """,
    "the next major beside it": """
        PARTS
        if major >= 2 and minor >= 1 or major >= 3:
            new()
        """,
    "the next major first": """
        PARTS
        if major > 2:
            new()
        elif major == 2 and minor > 3:
            new()
        """,
    "a minor of 0": """
        PARTS
        major >= 2 and minor >= 0
        """,
    "an old window": """
        PARTS
        if major == 1 and minor < 8:
            old()
        """,
    "a window": """
        PARTS
        if major == 2 and minor >= 1 and minor < 4:
            work_around()
        """,
    "a flag for one major": """
        PARTS
        supported = major == 1 and minor >= 5
        """,
    "a chain with an else": """
        CUDA
        if major == 11:
            a()
        elif major == 12:
            b()
        else:
            c()
        """,
    "a compute capability": """
        if major == 8 and minor >= 6:
            ampere()
        """,
    "the axes of an ellipse": "major > 0 and minor > 0",
    "ticks": "major_ticks >= 2 and minor_ticks >= 4",
    "a flag that is completed": """
        PARTS
        a = major >= 1 and minor >= 12
        if a or major > 1:
            new()
        """,
    "a later branch": """
        PARTS
        if major >= 2 and minor >= 1:
            new()
        elif major >= 3:
            new()
        """,
    "nested tests": """
        PARTS
        if major == 1:
            if minor < 9:
                old()
        """,
    "a chain of old windows": """
        PARTS
        if major == 1 and minor < 8:
            a()
        elif major == 2 and minor < 1:
            b()
        """,
}


@cases(REPORTED)
def test_reported(after_header, case):
    code, words = case
    [found] = after_header(code)
    assert found.startswith("CP103 ") and words in found


@cases(HARMLESS)
def test_harmless(after_header, case):
    assert faults(after_header(case)) == []


@pytest.mark.parametrize("joiner", ["and", "or"])
@pytest.mark.parametrize("sign", ["<", "<=", ">", ">="])
def test_the_version_that_a_message_names_is_misjudged(after_header, joiner, sign):
    gate = f"major {sign} 3 {joiner} minor {sign} 4"
    (found,) = after_header(f"PARTS\n{gate}")
    sample, bound = re.search(r"so (\S+) is on the wrong side of (\S+):", found).groups()

    def passes(text):
        return eval(gate, dict(zip(("major", "minor"), parse(text).release)))

    major, minor = parse(bound).release
    assert passes(bound) != passes(f"{major}.{minor - 1}")
    assert (passes(sample) == passes(bound)) != (parse(sample) >= parse(bound))
