"""Each snippet follows HEADER. A wrong one comes with its code, and with words of its message."""

import re

import pytest
from packaging.version import parse

from compat._cli.scan.files import scan_file

HEADER = """\
import operator, sys, importlib.metadata
import numpy as np, onnx, onnxruntime as ort, torch, triton
from packaging import version
from packaging.version import Version as V
from .utils import get_torch_version, is_torch_version, torch_version_is, compare_version
"""
PARTS = "major, minor = map(int, torch.__version__.split('.')[:2])\n"
CUDA = "major, minor = (int(p) for p in torch.version.cuda.split('.'))\n"


def function(name, *lines):
    return f"def {name}(dtype):\n" + "".join(f"    {line}\n" for line in lines)


@pytest.fixture
def scan(tmp_path):
    def findings(snippet):
        (tmp_path / "code.py").write_text(HEADER + snippet, encoding="utf-8")
        found = scan_file(str(tmp_path / "code.py"))
        assert isinstance(found, list), found
        return found

    return findings


REPORTED = [
    ("torch.version.cuda >= '11.0'", "CP101", 'compat.at_least("torch.cuda", "11.0")'),
    ("'11.0' > torch.version.cuda", "CP101", 'not compat.at_least("torch.cuda", "11.0")'),
    ("ort.__version__ < '1.9'", "CP101", '"1.10"'),
    ("str(torch.__version__) >= '1.9'", "CP101", '"1.10"'),
    ("torch.__version__[:3] >= '1.9'", "CP101", '"torch"'),
    ("torch.__version__.split('+')[0] >= '2.4'", "CP101", '"2.10"'),
    ("torch.__version__.split('.') >= ['2', '4']", "CP101", '"2.10"'),
    ("importlib.metadata.version('ray') > '2.9'", "CP101", '"ray"'),
    ("get_distribution('ray').version > '2.9'", "CP101", '"ray"'),
    ("from torch.version import cuda as c\nLEAST = '11.8'\nc >= LEAST", "CP101", '"11.10"'),
    ("v = np.__version__\ndef f():\n    w = v\n    return w < '1.9'", "CP101", '"numpy"'),
    ("try:\n    v = ort.__version__\nexcept E:\n    v = None\nv < '1.9'", "CP101", "1.10"),
    ("torch.version.cuda < torch.version.hip", "CP101", '"2.10"'),
    ("float(torch.version.cuda) >= 11.8", "CP102", '"torch.cuda"'),
    ("float(torch.__version__[:3])", "CP102", "2.10"),
    ("float('.'.join(torch.__version__.split('.')[:2]))", "CP102", "2.10"),
    (PARTS + "float(f'{major}.{minor}')", "CP102", '"torch"'),
    ("torch_version_is(minimum=2.10)", "CP102", 'compat.at_least("torch", "2.10")'),
    ("version.parse(torch.__version__) >= version.parse(str(1.10))", "CP102", '"1.10"'),
    (PARTS + "major >= 2 and minor >= 1", "CP103", "3.0 is on the wrong side of 2.1"),
    (PARTS + "minor > 3 and 1 < major", "CP103", 'compat.at_least("torch", "2.4")'),
    (PARTS + "major < 2 or minor < 1", "CP103", 'not compat.at_least("torch", "2.1")'),
    (PARTS + "major <= 2 and minor <= 3", "CP103", "1.4 is on the wrong side of 2.4"),
    ("v = V(torch.__version__)\nv.major >= 2 and v.minor >= 1", "CP103", "3.0"),
    ("p = np.__version__.split('.')\nint(p[0]) >= 1 and int(p[1]) >= 20", "CP103", "2.0"),
    ("def f(major, minor):\n    return major >= 8 and minor >= 6", "CP103", ">= (8, 6)"),
    (CUDA + "if major == 12 and minor >= 4:\n    new()", "CP103", "13.0"),
    (CUDA + "if major == 11:\n    a()\nelif major == 12:\n    b()", "CP103", "13.0 takes no"),
    ("int(torch.__version__.split('.')[-1])", "CP104", "2.5.0a0+git"),
    ("a, b, c = torch.__version__.split('.')\nint(c)", "CP104", '"torch"'),
    ("tuple(map(int, torch.__version__.split('+')[0].split('.')))", "CP104", "a0"),
    ("[int(p) for p in torch.version.hip.split('.')[:3]]", "CP104", "-dd7f"),
    ("def f(v):\n    return [*map(int, v.split('.'))]\nf(triton.__version__)", "CP104", "triton"),
    ("version.parse(torch.__version__) <= version.parse('2.4')", "CP105", '"torch", "2.5")'),
    ("V('2.4.0') < V(torch.__version__) < V('2.6')", "CP105", '"torch", ">2.4.0")'),
    ("torch.__version__ == '2.4.1'", "CP105", "2.4.1 and 2.4.1+cu121"),
    ("torch.__version__ > (2, 4)", "CP105", "2.4.0+cu121"),
    ("get_torch_version() <= V('2.2')", "CP105", "2.2.0+cu121"),
    ("def now():\n    return V(ort.__version__)\nnow() != V('1.17.0')", "CP105", "onnxruntime"),
    ("is_torch_version('>', '2.2')", "CP105", 'compat.at_least("torch", "2.3")'),
    ("compare_version('torch', operator.le, '2.2.0')", "CP105", "<=2.2.0"),
    ("torch_version_is(max_version='2.2')", "CP105", "<=2.2"),
    ("import torchao\nV(torchao.__version__) > V('0.15.0')", "CP105", "0.15.0+cu121"),
    ("is_torch_less_or_equal('2.8')", "CP105", "<=2.8"),
    ("import os\nos.environ['RUNTIME_VERSION'] < '11.0'", "CP101", "not compat.parse_version("),
    ("import os\nos.getenv('CUDA_VERSION', '') >= '11.0'", "CP101", '"9.0"'),
    (PARTS + "NEW = major >= 2; FLAG = NEW and minor >= 1", "CP103", "3.0 is on the wrong side"),
    (PARTS + "a = major >= 1 and minor >= 12; b = major > 1", "CP103", "2.0 is on the wrong side"),
    (PARTS + "ready and major >= 2 and minor >= 1", "CP103", "3.0"),
    (PARTS + "not (major < 2 or minor < 1)", "CP103", 'use compat.at_least("torch", "2.1")'),
    ("V(torch.__version__).minor < 9", "CP103", "no major"),
    ("assert V(torch.__version__).major == 1", "CP103", "fails on 2.0"),
    (
        PARTS + "if major == 1 and minor < 12:\n    a()\nelif major == 2:\n    b()",
        "CP103",
        "1.12 and 3.0 take no branch",
    ),
    ("torch.__version__.startswith('2.1')", "CP108", 'compat.matches("torch", "==2.1.*")'),
    ("torch.__version__.startswith(('1.1', '1.2'))", "CP108", '"1.10.0"'),
    ("'2.1' in torch.__version__", "CP108", '"2.10.0"'),
    ("'2.1' not in torch.__version__", "CP108", '"!=2.1.*"'),
    ("torch.__version__[:3] == '2.1'", "CP108", '"2.10.0"'),
    ("np.__version__[:3] in ['1.1', '1.2']", "CP108", '"1.10.0"'),
    ("int(torch.__version__[2])", "CP108", "2.13.0"),
    ("import compat\ncompat.at_least('torch', 2.10)", "CP107", "is a float"),
    ("import compat\ncompat.supports('torch.fsdp2')", "CP107", "unknown feature"),
    (
        "from compat import matches\nmatches('torch', spec='2.1')",
        "CP107",
        "not a version specifier",
    ),
    ("import compat\ncompat.at_least('pytorch', '2.1')", "CP107", "Did you mean 'torch'"),
    ("import compat\ncompat.element_size('float')", "CP107", "depends on the framework"),
    ("import compat\ncompat.total_bytes(m, unknown='skip')", "CP107", "raise, ignore, walk"),
    ("import compat\ncompat.clip_grad_norm_(m, 1, groups=g)", "CP107", "groups"),
    ("import compat\ncompat.clip_grad_norm_(m, -1)", "CP107", "zero or more"),
    ("import compat.testing\ncompat.testing.override_version('torch', 2.1)", "CP107", "string"),
    (
        "import google.protobuf\nV(google.protobuf.__version__) >= V('4')",
        "CP205",
        "google.protobuf",
    ),
    (PARTS + "major >= 2", "CP205", 'compat.at_least("torch", "2") says'),
    (PARTS + "(major, minor) > (2, 4)", "CP205", 'compat.at_least("torch", "2.5") says'),
    ("V(torch.__version__) >= V('2.4')", "CP205", "release candidate or container build"),
    ("is_torch_greater_or_equal('2.8')", "CP205", 'compat.at_least("torch", "2.8") says'),
    ("torch_version_ge(2, 8)", "CP205", 'compat.at_least("torch", "2.8") says'),
    ("torch_version_lt('2.8')", "CP205", 'not compat.at_least("torch", "2.8") says'),
    ("torch_version_not_less_than('2.8')", "CP205", 'compat.at_least("torch", "2.8") says'),
    ("check_version(TORCH_VERSION, '2.0')", "CP205", 'compat.at_least("torch", "2.0") says'),
    ("digit_version(TORCH_VERSION) >= digit_version('1.8')", "CP205", '("torch", "1.8") says'),
    ("RequirementCache('torch>=2.1')", "CP205", 'compat.at_least("torch", "2.1") says'),
    ("SIZES = {torch.half: 2, torch.float: 4, torch.bfloat16: 4}", "CP106", "4 bytes, not 2"),
    ("BITS = {np.int8: 8, np.int16: 16, np.float64: 32}", "CP106", "compat.element_bits"),
    ("dtype_size = {'fp32': 4, 'bf16': 4}", "CP106", "bfloat16"),
    ("item_size = {onnx.TensorProto.FLOAT: 8}", "CP106", "float32 gets 8"),
    ("t = {torch.half: 2, torch.short: 2, torch.int: 4, torch.long: 4}", "CP106", "int64"),
    (function("itemsize", "return 2 if dtype is torch.half else 4"), "CP106", "bfloat16 gets 4"),
    (function("dtype_bytes", "if dtype == torch.bool:", "    return 1 / 8"), "CP106", "0.125"),
    (
        function("element_size", "if dtype in (torch.bfloat16,):", "    return 2", "return 4"),
        "CP106",
        "float16 gets 4",
    ),
    (
        function(
            "dtype_size",
            "if dtype == torch.int16 or torch.float16:",
            "    return 2",
            "elif dtype == torch.int32 or torch.float32:",
            "    return 4",
        ),
        "CP106",
        "always true, so float64 gets 2",
    ),
    ("t.numel() * t.element_size()", "CP201", "sparse"),
    ("a.b.element_size() * a.b.nelement()", "CP201", "compat.byte_size"),
    ("torch.empty((), dtype=d).element_size()", "CP202", "compat.element_size"),
    ("torch.finfo(d).bits // 8", "CP203", "complex"),
    ("count * torch.iinfo(d).bits // 8", "CP203", "iinfo"),
    ("SIZES = {torch.half: 2, torch.float: 4}", "CP204", "compat.element_size"),
    ("torch.__version__ < '2.3.0'", "CP205", "nightly"),
    ("V(np.__version__) > V('1.20')", "CP205", "counts as its release"),
    ("V(V(torch.__version__).base_version) <= V('2.4')", "CP205", '"<=2.4"'),
    ("V(torch.__version__.split('+')[0]) == V('2.4.0')", "CP205", '"==2.4.0"'),
    ("V(torch.__version__) <= V('2.4.99')", "CP205", "<=2.4.99"),
    ("is_torch_version('>=', '2.2')", "CP205", 'compat.at_least("torch", "2.2")'),
    ("torch_version_is(minimum=1.11)", "CP205", '"1.11"'),
    (PARTS + "(major, minor) >= (2, 4)", "CP205", 'compat.at_least("torch", "2.4")'),
    ("def f(norm, p):\n    norm **= p\n    dist.all_reduce(norm)", "CP206", "get_total_norm"),
    ("norm = norms.square().sum()\nall_reduce(norm)\nnorm ** (1 / 2)", "CP206", "float16"),
]


@pytest.mark.parametrize("snippet, code, words", REPORTED)
def test_reported(scan, snippet, code, words):
    (found,) = scan(snippet)
    assert (found.code, found.severity) == (code, "fault" if code < "CP2" else "suggestion")
    assert words in found.message


HARMLESS = [
    "ort.__version__ == '1.17.0'",
    "torch.version.cuda is not None",
    "saved['version'] != torch.__version__",
    "sys.version_info.major >= 3 and sys.version_info.minor >= 8",
    "float(config.version) > 1.5",
    "def f(version):\n    return version >= '1.2', int(version.split('.')[-1])",
    "v = ort.__version__\nv = V(v)\nv >= V('1.9')",
    "v = ort.__version__\ndef f(v):\n    return v >= '1.9'",
    "v = ort.__version__\nfor v in names:\n    v >= '1.9'",
    "class A:\n    v = ort.__version__\n    def f(self):\n        return v >= '1.9'",
    "a = b\nb = a\ndef f():\n    return f()\nf() >= '1.9', a >= '1.9'",
    PARTS + "major > 2 or (major == 2 and minor >= 1)",
    PARTS + "if major >= 2 and minor >= 1 or major >= 3:\n    new()",
    PARTS + "if major > 2:\n    new()\nelif major == 2 and minor > 3:\n    new()",
    PARTS + "major >= 2 and minor >= 0",
    PARTS + "if major == 1 and minor < 8:\n    old()",
    PARTS + "if major == 2 and minor >= 1 and minor < 4:\n    work_around()",
    PARTS + "supported = major == 1 and minor >= 5",
    CUDA + "if major == 11:\n    a()\nelif major == 12:\n    b()\nelse:\n    c()",
    "if major == 8 and minor >= 6:\n    ampere()",
    "int(torch.version.cuda.split('.')[-1])",
    "int(torch.__version__.split('.')[1])",
    "[int(p) for p in torch.__version__.split('.') if p.isdigit()]",
    "[*map(int, V(torch.__version__).base_version.split('.'))]",
    "try:\n    int(torch.__version__.split('.')[2])\nexcept ValueError:\n    pass",
    "V(torch.version.cuda) <= V('12.1')",
    "V(torch.__version__).release[:2] <= (2, 4)",
    "V(torch.__version__) == V('2.4.0+cu121')",
    "V(torch.__version__) > V('2.4.0.dev0')",
    "is_torch_xla_version('>', '2.2')",
    "compare_version('torch', operator.gt, '2.2', use_base_version=True)",
    "import compat\ncompat.parse_version(torch.__version__) <= compat.parse_version('2.4')",
    "scale(1.10), prices.parse(1.10)",
    "major > 0 and minor > 0",
    "major_ticks >= 2 and minor_ticks >= 4",
    "CODES = {torch.float: 1, torch.double: 2, torch.half: 3}",
    "FLAGS = {torch.int8: 1, torch.half: 2, torch.float: 4, torch.double: 8, torch.bfloat16: 16}",
    "BLOCK_SIZE = {torch.half: 128, torch.bfloat16: 128, torch.float: 64}",
    "MANTISSA_BITS = {torch.half: 10, torch.float: 23}",
    "total_bytes = {torch.half: 0, torch.float: 0}",
    "element_size = {torch.uint4: 0.5, torch.int8: 1, **others}",
    "vector_size = 8 if x.dtype == torch.half else 4",
    "itemsize = 2 if x.dtype == torch.bfloat16 else 4",
    "dtype = torch.float\nitemsize = 2 if dtype == torch.half else 4",
    function("itemsize", "return 2 if dtype in (torch.half, torch.bfloat16) else 4"),
    function("itemsize", "return 4 if dtype == torch.float else 2"),
    function("itemsize", "return f() if dtype == torch.bfloat16 else 2 if dtype == 'half' else 4"),
    "t.storage().size() == t.numel()",
    PARTS + "a = major >= 1 and minor >= 12\nif a or major > 1:\n    new()",
    PARTS + "if major >= 2 and minor >= 1:\n    new()\nelif major >= 3:\n    new()",
    PARTS + "if major == 1:\n    if minor < 9:\n        old()",
    PARTS + "if major == 1 and minor < 8:\n    a()\nelif major == 2 and minor < 1:\n    b()",
    "torch.__version__.startswith('2.1.'), torch.__version__.startswith('2.')",
    "torch.__version__.startswith('1.8'), torch.__version__.startswith('2.10')",
    "'dev' in torch.__version__, '+cu' in torch.__version__, int(torch.__version__[0])",
    "torch.__version__[:4] == '1.10', torch.version.cuda == '12.1'",
    "import os\nos.environ['API_VERSION'] == '1.0', os.environ['RANK'] < '1.0'",
    "import compat\ncompat.at_least(name, bound), compat.element_size('fp8'), compat.mine(1.10)",
    "import compat\nwith pytest.raises(TypeError):\n    compat.at_least('torch', 2.1)",
    "from . import compat\ncompat.supports('anything')",
    "import compat\ndef is_torch_version(s, v):\n    return compat.matches('torch', s + v)\n"
    "is_torch_version('>', '2.2')",
]


@pytest.mark.parametrize("snippet", HARMLESS)
def test_no_fault(scan, snippet):
    assert [found for found in scan(snippet) if found.severity == "fault"] == []


@pytest.mark.parametrize(
    "snippet",
    [
        "a.numel() * b.element_size()",
        "torch.finfo(d).bits < 32",
        "variance = x.pow(2).mean()\nall_reduce(variance)",
        "all_reduce(norm)\nnorm ** 2",
        "norms = x.norm(2, dim=1)\nnorms = norms ** 2\nall_reduce(norms)",
        "norms = torch.norm(x, 2, 1) ** 2\nall_reduce(norms)",
        "SIZES = {torch.half: 2, torch.float: 4, DataType.INT4: 0.5}",
        "SIZES = {torch.half: 2, torch.float: 4, **others}",
    ],
)
def test_no_suggestion(scan, snippet):
    assert scan(snippet) == []


@pytest.mark.parametrize("bound", ["1", "9", "1.0", "1.9", "1.10", "9.2", "11.0", "12.8", "2.4.1"])
def test_the_string_that_a_message_names_does_sort_wrongly(scan, bound):
    (found,) = scan(f"np.__version__ >= '{bound}'")
    sample = re.search(r'so "(.*?)"', found.message)[1]
    assert (sample >= bound) != (parse(sample) >= parse(bound))


@pytest.mark.parametrize("joiner", ["and", "or"])
@pytest.mark.parametrize("sign", ["<", "<=", ">", ">="])
def test_the_version_that_a_message_names_is_misjudged(scan, joiner, sign):
    gate = f"major {sign} 3 {joiner} minor {sign} 4"
    (found,) = scan(PARTS + gate)
    sample, bound = re.search(r"so (\S+) is on the wrong side of (\S+):", found.message).groups()

    def passes(text):
        return eval(gate, dict(zip(("major", "minor"), parse(text).release)))

    major, minor = parse(bound).release
    assert passes(bound) != passes(f"{major}.{minor - 1}")
    assert (passes(sample) == passes(bound)) != (parse(sample) >= parse(bound))
