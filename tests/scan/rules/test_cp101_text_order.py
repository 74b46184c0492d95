import re

import pytest
from packaging.version import parse

from scanning import cases, faults

# Each follows `scanning.HEADER`, and comes with some words of its message.
REPORTED = {
    "CUDA's version": ("torch.version.cuda >= '11.0'", 'compat.at_least("torch.cuda", "11.0")'),
    "the bound on the left": (
        "'11.0' > torch.version.cuda",
        'not compat.at_least("torch.cuda", "11.0")',
    ),
    "onnxruntime's version": ("ort.__version__ < '1.9'", '"1.10"'),
    "str of torch's version": ("str(torch.__version__) >= '1.9'", '"1.10"'),
    "a slice": ("torch.__version__[:3] >= '1.9'", '"torch"'),
    "without its label": ("torch.__version__.split('+')[0] >= '2.4'", '"2.10"'),
    "a list of parts": ("torch.__version__.split('.') >= ['2', '4']", '"2.10"'),
    "from metadata": ("importlib.metadata.version('ray') > '2.9'", '"ray"'),
    "from pkg_resources": (
        """
        from pkg_resources import get_distribution
        get_distribution('ray').version > '2.9'
        """,
        '"ray"',
    ),
    "an alias and a named bound": (
        """
        from torch.version import cuda as c
        LEAST = '11.8'
        c >= LEAST
        """,
        '"11.10"',
    ),
    "through two variables": (
        """
        v = np.__version__
        def f():
            w = v
            return w < '1.9'
        """,
        '"numpy"',
    ),
    "with None as a fallback": (
        """
        try:
            v = ort.__version__
        except E:
            v = None
        v < '1.9'
        """,
        "1.10",
    ),
    "two versions": ("torch.version.cuda < torch.version.hip", '"2.10"'),
    "from os.environ": (
        """
        import os
        os.environ['RUNTIME_VERSION'] < '11.0'
        """,
        "not compat.parse_version(",
    ),
    "from os.getenv": (
        """
        import os
        os.getenv('CUDA_VERSION', '') >= '11.0'
        """,
        '"9.0"',
    ),
}
HARMLESS = {
    "an equality": "ort.__version__ == '1.17.0'",
    "a test for None": "torch.version.cuda is not None",
    "a saved version": "saved['version'] != torch.__version__",
    "a parameter": """
        def f(version):
            return version >= '1.2', int(version.split('.')[-1])
        """,
    "parsed afterwards": """
        v = ort.__version__
        v = V(v)
        v >= V('1.9')
        """,
    "hidden by a parameter": """
        v = ort.__version__
        def f(v):
            return v >= '1.9'
        """,
    "hidden by a loop": """
        v = ort.__version__
        for v in names:
            v >= '1.9'
        """,
    "a class's name in its method": """
        class A:
            v = ort.__version__
            def f(self):
                return v >= '1.9'
        """,
    "a circle": """
        a = b
        b = a
        def f():
            return f()
        f() >= '1.9', a >= '1.9'
        """,
    "other variables in the environment": """
        import os
        os.environ['API_VERSION'] == '1.0', os.environ['RANK'] < '1.0'
        """,
    "rebound through global": """
        v = ort.__version__
        def f():
            global v
            v = other
        v >= "1.9"
        """,
    "hidden by a comprehension": """
        v = ort.__version__
        [v >= "1.9" for v in names]
        """,
}


@cases(REPORTED)
def test_reported(after_header, case):
    code, words = case
    [found] = after_header(code)
    assert found.startswith("CP101 ") and words in found


@cases(HARMLESS)
def test_harmless(after_header, case):
    assert faults(after_header(case)) == []


@pytest.mark.parametrize("bound", ["1", "9", "1.0", "1.9", "1.10", "9.2", "11.0", "12.8", "2.4.1"])
def test_the_string_that_a_message_names_does_sort_wrongly(after_header, bound):
    (found,) = after_header(f"np.__version__ >= '{bound}'")
    sample = re.search(r'so "(.*?)"', found)[1]
    assert (sample >= bound) != (parse(sample) >= parse(bound))
