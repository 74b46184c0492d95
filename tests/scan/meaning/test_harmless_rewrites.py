"""A finding depends only on what the code does. harmless_rewrites.py has the rewrites."""

import ast

import pytest
from generated_packages import Generator
from harmless_rewrites import REWRITES, findings_in, rewritten
from small_packages import CLEAN, FAULTY, package

pytestmark = pytest.mark.skipif(not hasattr(ast, "unparse"), reason="this Python lacks ast.unparse")
A_GATE_BEHIND_A_HELPER = """
import torch
from packaging.version import parse
def installed():
    return parse(torch.__version__)
def plain():
    return parse(parse(torch.__version__).base_version)
installed() > parse("2.4.0"), plain() > parse("2.5.0")
"""


def check(files, folder, seed):
    before = findings_in(files, folder / "before")
    assert findings_in(rewritten(files, REWRITES, seed), folder / "after") == before, seed
    return before


@pytest.mark.parametrize("first", [0, 40])
def test_generated_packages(tmp_path, first):
    seeds = range(first, first + 40)
    found = [check(Generator(seed).package(), tmp_path / str(seed), seed) for seed in seeds]
    assert any(found) and not all(found)


def test_small_packages(tmp_path):
    codes = [*CLEAN.values(), *(code for _, code in FAULTY.values())]
    for seed, code in enumerate(codes):
        check(package(code), tmp_path / str(seed), seed)


@pytest.mark.parametrize("seed", range(3))
def test_a_gate_behind_a_helper(tmp_path, seed):
    [(_, code, message)] = check({"a.py": A_GATE_BEHIND_A_HELPER}, tmp_path, seed)
    assert code == "CP105" and "2.4.0" in message
