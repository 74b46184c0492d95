"""What guards a line in its own file. NEW is a name that torch has from 2.4."""

import textwrap

import pytest

from scanning import cases

HEADER = """\
import contextlib, inspect, typing, unittest
import compat, pytest, torch
from packaging.version import parse
major, minor = map(int, torch.__version__.split('.')[:2])
"""
# N is the minor release that each lets through.
GATES = {
    "at_least": "compat.at_least('torch', '2.N')",
    "matches": "compat.matches('torch', '>=2.N,<3')",
    "torch's comparison": "torch.__version__ >= '2.N'",
    "parsed": "not parse(torch.__version__) < parse('2.N')",
    "a tuple": "tuple(map(int, torch.__version__.split('.')[:2])) >= (2, N)",
    "arithmetic": "major * 100 + minor >= 20N",
    "a helper beside another test": "is_torch_greater_or_equal('2.N') and ready",
    "a helper of two numbers": "torch_version_ge(2, N)",
    "a helper that is given the version": "check_version(torch_version, '2.N')",
    "a getter that is given the name": "parse(get_version_safe(torch.__name__)) >= parse('2.N')",
    "a requirement": "RequirementCache('torch>=2.N')",
}
SHAPES = {
    "if": """
        if GATE:
            NEW
        """,
    "else": """
        if not (GATE):
            pass
        else:
            NEW
        """,
    "a flag": """
        FLAG = GATE
        def f():
            return NEW if FLAG else None
        """,
    "and": "(GATE) and NEW",
    "a comprehension": "[NEW for x in y if GATE]",
    "while": """
        while GATE:
            NEW
        """,
    "an early return": """
        def f():
            if not (GATE):
                return
            NEW
        """,
    "continue": """
        for x in y:
            if not (GATE):
                continue
            NEW
        """,
    "a module that refuses": """
        def f():
            NEW
        if not (GATE):
            raise ImportError
        """,
    "assert": """
        assert GATE
        NEW
        """,
    "a function that answers": """
        def new():
            if not there:
                return False
            return GATE
        if new():
            NEW
        """,
    "a function that refuses": """
        def check():
            assert GATE
        def f():
            check()
            NEW
        """,
    "a constructor that refuses": """
        class A:
            def __init__(self):
                assert GATE
            def f(self):
                NEW
        """,
    "a flag on self": """
        class A:
            def g(self):
                self.ok = GATE
            def f(self):
                self.ok and NEW
        """,
    "a flag on self that branches set": """
        class A:
            def __init__(self):
                self.ok = False
                if GATE:
                    self.ok = True
            def f(self):
                self.ok and NEW
        """,
    "a property": """
        class A:
            @property
            def ok(self):
                return GATE
            def f(self):
                self.ok and NEW
        """,
    "skipif": """
        @pytest.mark.skipif(not (GATE), reason='old')
        def test():
            NEW
        """,
    "a marker with a name": """
        needs_new = pytest.mark.skipif(not (GATE), reason='old')
        @needs_new
        def test():
            NEW
        """,
    "skipUnless": """
        @unittest.skipUnless(GATE, 'old')
        class Test:
            x = NEW
        """,
    "pytest.skip": """
        def test():
            if not (GATE):
                pytest.skip()
            NEW
        """,
}
OTHER_GUARDS = {
    "hasattr": """
        if hasattr(torch.amp, 'custom_fwd'):
            NEW
        """,
    "hasattr of a name as old": """
        assert hasattr(torch.amp, 'custom_bwd'), 'too old'
        NEW
        """,
    "getattr with a default": """
        found = getattr(torch.amp, 'custom_fwd', None)
        if found is not None:
            NEW
        """,
    "dir": "'custom_fwd' in dir(torch.amp) and NEW",
    "find_spec": """
        from importlib.util import find_spec
        if find_spec('torch.distributed.device_mesh') is not None:
            import torch.distributed.device_mesh
        """,
    "a signature": """
        if 'fused' in inspect.signature(torch.optim.SGD).parameters:
            x = 1
            torch.optim.SGD(p, lr=1, fused=1)
        """,
    "a handler": """
        try:
            NEW
        except (KeyError, AttributeError):
            pass
        """,
    "suppress": """
        with contextlib.suppress(Exception):
            NEW
        """,
    "None for a missing import": """
        try:
            from torch.amp import custom_fwd
        except ImportError:
            custom_fwd = None
        if custom_fwd is not None:
            NEW
        """,
    "a flag that a try sets": """
        try:
            from torch.amp import custom_fwd
            OK = True
        except ImportError:
            OK = False
        if OK:
            NEW
        """,
    "a handler that returns": """
        def f():
            try:
                from torch.amp import custom_bwd
            except ImportError:
                return
            NEW
        """,
    "a fallback for old releases": """
        try:
            torch.compiler.is_compiling
        except AttributeError:
            torch.jit.script
        """,
    "TYPE_CHECKING": """
        if typing.TYPE_CHECKING:
            from torch.amp import custom_fwd
        """,
    "annotations from the future": """
        from __future__ import annotations
        import torch
        def f(x: NEW) -> NEW: ...
        """,
    "annotations that are not evaluated": """
        def f(y: 'NEW'):
            x: NEW = 1
        """,
    "require": """
        compat.require('torch', '>=2.4')
        NEW
        """,
    "a method that is given the bound": """
        class A:
            def has(self, v):
                return is_torch_version('>=', v) and x
            def f(self):
                return self.has('2.4') and NEW
        """,
    "a function of any name that is given the bound": """
        def modern(than):
            return parse(torch.__version__) >= parse(than)
        modern('2.4') and NEW
        """,
    "supports": "compat.supports('torch.foreach_norm') and NEW",
    "the requires marker": """
        @pytest.mark.requires(torch='>=2.4')
        def test():
            NEW
        """,
    "pytestmark": """
        pytestmark = pytest.mark.requires('torch>=2.4')
        def test():
            NEW
        """,
    "parts": "(major > 2 or (major == 2 and minor >= 4)) and NEW",
}
# Each with whether it runs at import.
NO_GUARDS = {
    "another test": ("ready() and NEW", True),
    "a probe for an older name": ("hasattr(torch, 'compile') and NEW", True),
    "a gate or something else": ("(compat.at_least('torch', '2.4') or ready) and NEW", True),
    "another package's gate": ("compat.at_least('triton', '2.4') and NEW", True),
    "a list that is filled later": (
        """
        waiting = []
        fill(waiting)
        waiting and NEW
        """,
        True,
    ),
    "a flag that a loop changes": (
        """
        is_first = True
        for x in y:
            if not is_first:
                NEW
            is_first = False
        """,
        True,
    ),
    "a handler for another error": (
        """
        try:
            NEW
        except ImportError:
            pass
        """,
        True,
    ),
    "an annotation": ("def f(x: NEW): ...", True),
    "a method's decorator": (
        """
        class A:
            @NEW
            def f(self): ...
        """,
        True,
    ),
    "a function": ("def f(): NEW", False),
    "a lambda": ("f = lambda: NEW", False),
    "a script's body": ("if __name__ == '__main__': NEW", False),
    "a handler around a definition": (
        """
        try:
            def f():
                NEW
        except AttributeError:
            pass
        """,
        False,
    ),
}
# Each with whether it keeps torch.mps.synchronize() to machines that have the device.
DEVICE_TESTS = {
    "equal": ("device == 'mps' and USE", True),
    "not equal": ("x if device.type != 'mps' else USE", True),
    "in the device's name": ("'mps' in str(device) and USE", True),
    "a prefix": ("device.startswith('mps') and USE", True),
    "torch's own test": ("torch.backends.mps.is_available() and USE", True),
    "a helper": ("is_mps_available() and USE", True),
    "a word that holds the letters": ("timestamps and USE", False),
    "the other branch": ("x if device == 'mps' else USE", False),
    "one of several devices": ("device in ('cuda', 'mps') and USE", False),
    "another device": ("device == 'xpu' and USE", False),
}


def in_a_file(case):
    code = textwrap.dedent(case).replace("NEW", "torch.amp.custom_fwd")
    return {"code.py": code if "__future__" in code else HEADER + code}


@pytest.mark.parametrize("gate", GATES)
@cases(SHAPES)
def test_a_gate_guards_only_with_the_right_bound(findings, case, gate):
    def found_with(minor):
        text = GATES[gate].replace("N'", f"{minor}'").replace("N,", f"{minor},")
        text = text.replace("N)", f"{minor})").replace("20N", f"20{minor}")
        return findings(in_a_file(case.replace("GATE", text)))

    assert found_with(4) == []
    [found] = found_with(3)
    assert "is new in 2.4, so this fails on torch 2.3:" in found


@cases(OTHER_GUARDS)
def test_other_guards(findings, case):
    assert findings(in_a_file(case)) == []


@cases(NO_GUARDS)
def test_what_guards_nothing(findings, case):
    code, at_import = case
    [found] = findings(in_a_file(code))
    assert found.endswith("(runs at import)") == at_import


@cases(DEVICE_TESTS)
def test_a_test_of_the_device(findings, case):
    code, is_guarded = case
    found = findings(
        in_a_file(code.replace("USE", "torch.mps.synchronize()")), requires="torch>=1.13"
    )
    # In 2.0 the name exists, but `import torch` does not load torch.mps.
    assert [each[:5] for each in found] == ([] if is_guarded else ["CP301", "CP305"])


@cases(
    {
        "an optimizer, whose subclasses give `closure` a default": """
            def train(optimizer: torch.optim.Optimizer):
                optimizer.step()
            """,
        "LAPACK's names on an unknown object": "F.linalg.potrf(x)",
        "a class for one device": """
            class XPUAccelerator:
                def teardown(self):
                    torch.xpu.empty_cache()
            """,
        "an enum whose members depend on Python": """
            from torch.distributed.algorithms.ddp_comm_hooks import DDPCommHookType
            DDPCommHookType.FP16_COMPRESS
            """,
        "a checkpoint with a pickler of its own": "torch.load(path, pickle_module=mine)",
        "a version that two branches parse": """
            if torch.__version__.endswith("+cpu"):
                installed = parse(torch.__version__.rstrip("+cpu"))
            else:
                installed = parse(torch.__version__)
            if installed < parse("1.7.0"):
                import torch._overrides
            """,
        "super() in an abstract class, which is mixed into others": """
            from abc import ABC
            class Recurrent(ABC, torch.nn.RNNBase):
                def forward(self, x, hx):
                    return super().forward(x, hx=hx)
            """,
        "a default that inspect does not see": "import torch.fx; torch.fx.Graph().placeholder('x')",
        "builtins whose overloads 2.7's binary hides": "torch.round(torch.transpose(x, 0, 1))",
    }
)
def test_what_only_looks_like_a_fault(findings, case):
    assert findings(in_a_file(case), requires="torch>=1.13") == []


def test_a_line_that_fails_by_accident_hides_no_later_one(findings):
    code = "torch.compiler.is_compiling\ntorch.compiler.is_dynamo_compiling\nNEW"
    first, second, third = findings(in_a_file(code))
    assert all("new in 2.3, so this fails on torch 2.1 to 2.2" in each for each in (first, second))
    assert "new in 2.4, so this fails on torch 2.1 to 2.3" in third


def test_a_line_in_one_branch_hides_nothing_after_it(findings):
    assert len(findings(in_a_file("if ready:\n    NEW\nNEW"))) == 2
