"""Neighbouring forms of Python. With torch>=2.1, only the lines marked `# fails` are reported."""

import sys

import pytest

from scanning import cases, files_in

HEADER = "import abc, functools, inspect, pytest, sys, torch, unittest\n"
WORDS = {
    "NEW_CLASS": "torch.nn.RMSNorm",  # from 2.4
    "NEW": "torch.amp.custom_fwd",  # from 2.4
    "GATE": "(torch.__version__ >= '2.4')",
    "MANY_CALLS": "; ".join(["work()"] * 300),
    "LONG_CHAIN": "\n    ".join(f"elif kind == {n}: flag, other = True, {n}" for n in range(40)),
    "DEEP_FLAG": "; ".join(["deep = not (deep or unknown())"] * 1500),
    "DEEP_CALL": "; ".join(["deep = deep.inner"] * 3000),
    "OF_A_TENSOR": "module_load",  # from 2.3
    "OF_A_MODULE": "set_submodule",  # from 2.5
}
FORMS = {
    "annotations that are evaluated": """
        at_the_top: NEW_CLASS  # fails
        class Holder:
            field: NEW_CLASS  # fails
        def f():
            local: NEW_CLASS = None
        """,
    "what stays a tensor": """
        def f(t: torch.Tensor, items):
            t += 1
            t.OF_A_TENSOR  # fails
            t[0].OF_A_TENSOR  # fails
            (t * 2).OF_A_TENSOR  # fails
            t.grad_dtype  # fails
            items += [1]
            items.grad_dtype
        class Mine:
            def module_load(self): ...
        """,
    "uses in every part of an expression": """
        def f(items):
            items[1:2:NEW]  # fails
            items[NEW:]  # fails
            lambda given=NEW: given  # fails
            lambda *, given=NEW: given  # fails
            [x for row in items for x in NEW]  # fails
            [x for x in items if GATE for _ in NEW]
            {NEW: x for x in items}  # fails
            f"{NEW}"  # fails
            del items[NEW].x  # fails
            assert items, NEW  # fails
            assert not GATE, NEW
        class A(metaclass=NEW): ...  # fails
        """,
    "a generator that runs after its try": """
        def f(items):
            try:
                now = list(NEW for _ in items)
                later = (NEW for _ in items)  # fails
            except AttributeError:
                pass
        """,
    "getattr with and without a default": """
        getattr(torch.amp, "custom_fwd")  # fails
        getattr(torch.amp, "custom_fwd", None)
        found = getattr(torch.amp, "custom_fwd", None)
        if found is not None:
            NEW
        if callable(found):
            NEW
        else:
            NEW  # fails
        if isinstance(found, type):
            NEW
        if found is None:
            NEW  # fails
        """,
    "probes of names and of parameters": """
        if "custom_fwd" in torch.amp.__dict__:
            NEW
        if "custom_fwd" in set(dir(torch.amp)):
            NEW
        if "custom_fwd" not in vars(torch.amp):
            NEW  # fails
        if "in_order" in torch.utils.data.DataLoader.__init__.__code__.co_varnames:
            NEW
        if "in_order" in inspect.signature(torch.utils.data.DataLoader).parameters.keys():
            NEW
        if "batch_size" in inspect.signature(torch.utils.data.DataLoader).parameters:
            NEW  # fails
        """,
    "a test of identity on more than a gate": """
        def f(wanted):
            if (GATE and wanted) is True:
                NEW
            if (not GATE and wanted) is False:
                NEW  # fails
            if (GATE or wanted) is not False:
                NEW  # fails
        """,
    "skip markers": """
        def needs_new(test):
            return unittest.skipUnless(GATE, "")(test)
        def needs_nothing(test):
            return test
        @needs_new
        def test_a():
            NEW
        @needs_nothing
        def test_b():
            NEW  # fails
        # file: pkg/test_marked.py
        pytestmark = [pytest.mark.slow, pytest.mark.skipif(not GATE, reason="")]
        def test_c():
            NEW
        # file: pkg/test_decorated.py
        from transformers.testing_utils import require_torch_version, is_torch_version
        @require_torch_version(">=", "2.4")
        def test_d():
            NEW
        @is_torch_version(">=", "2.4")
        def test_e():
            NEW  # fails
        """,
    "a flag on self that another method may change": """
        class Steady:
            def __init__(self):
                self.is_new = GATE
                if self.is_new:
                    NEW
        class Changing:
            def __init__(self):
                self.is_new = GATE
                self.force()
                if self.is_new:
                    NEW  # fails
            def force(self):
                self.is_new = True
        """,
    "a flag that is declared on its class": """
        class Holder:
            is_new: bool
            def __init__(self):
                self.is_new = GATE
            def run(self):
                if self.is_new:
                    NEW
                else:
                    NEW  # fails
        """,
    "bases that may or may not supply a method": """
        import elsewhere
        class Abstract(abc.ABC, torch.nn.Module):
            def run(self):
                self.OF_A_MODULE  # fails
        class Unseen(elsewhere.Mixin, torch.nn.Module):
            def run(self):
                self.OF_A_MODULE
        class UnseenLast(torch.nn.Module, elsewhere.Mixin):
            def run(self):
                self.OF_A_MODULE  # fails
        """,
    "what a module of the project's own gives": """
        class Net(torch.nn.Module):
            def forward(self) -> torch.Tensor: ...
        class Other(torch.nn.Module):
            def forward(self): ...
        Net()().grad_dtype  # fails
        Other()().grad_dtype
        """,
    "a keyword of Module on an unknown object": """
        def f(model):
            model.load_state_dict({}, assign=True)
            model.register_forward_hook(f, always_call=True)
            model.set_submodule("a", model, strict=True)  # fails
        """,
    "the same keyword, where the project takes it too": """
        class Mine:
            def set_submodule(self, name, module, strict): ...
        def f(model):
            model.set_submodule("a", model, strict=True)
        """,
    "that method of the project's, without the keyword": """
        class Mine:
            def set_submodule(self, name, module): ...
        def f(model):
            model.set_submodule("a", model, strict=True)  # fails
        """,
    "objects of another library's classes": """
        from tensordict import TensorDict
        from anndata import AnnData
        from jaxtyping import Float
        def f(a: TensorDict, b: AnnData, c: Float):
            a.OF_A_TENSOR
            b.OF_A_TENSOR
            c.OF_A_TENSOR  # fails
        """,
    "pieces of a version that is known only by its name": """
        from elsewhere import TORCH_VERSION, torch_major, torch_minor
        if TORCH_VERSION >= (2, 4):
            NEW
        if TORCH_VERSION > (2, 3):
            NEW
        if TORCH_VERSION >= (2, 3):
            NEW  # fails
        if TORCH_VERSION[:2] >= (2, 4):
            NEW
        if TORCH_VERSION[1] >= 4:
            NEW
        if TORCH_VERSION[1] >= 3:
            NEW  # fails
        if torch_minor == "4":
            NEW
        """,
    "helpers that are known only by their names": """
        from elsewhere import at_least, check_version, torch_version_ge, is_torch_version
        if at_least("torch", "2.4"):
            NEW
        if at_least("numpy", "2.4"):
            NEW  # fails
        if check_version("torch>=2.4,<3"):
            NEW
        if is_torch_version(">=2.4,whatever"):
            NEW  # fails
        if check_version("2.4", torch.__version__):
            NEW  # fails
        if torch_version_ge(2, 4):
            NEW
        if torch_version_ge(2, 3):
            NEW  # fails
        """,
    "a getter that is known only by its name": """
        from elsewhere import get_version
        if get_version("torch") >= "2.4":
            NEW
        if get_version("torch", "of its server") >= "2.4":
            NEW  # fails
        """,
    "a loop that changes a flag": """
        def f(items):
            is_new = GATE
            for _ in items:
                if is_new:
                    NEW  # fails
                is_new = True
        def g(items):
            while GATE and items:
                NEW
            else:
                NEW  # fails
            for _ in items:
                if not GATE:
                    continue
                NEW
            NEW  # fails
        """,
    "unpacking": """
        first, *middle, last = GATE, 1, 2, not GATE
        is_new, is_old = GATE, not GATE
        if is_new:
            NEW
        if is_old:
            NEW  # fails
        if last:
            NEW  # fails
        with open("a") as is_new:
            if is_new:
                NEW  # fails
        """,
    "a constructor and a function that refuse old releases": """
        class Checked:
            def __init__(self):
                assert GATE
        class Unchecked: ...
        def abstract():
            raise NotImplementedError
        def f():
            Checked()
            NEW
        def g():
            Unchecked()
            abstract()
            NEW  # fails
        """,
    "a call of what the same method has put on self": """
        class Net:
            def __init__(self):
                self.make = torch.utils.data.DataLoader
                self.make([], in_order=False)  # fails
                self.make([], batch_size=1)
        """,
    "when a handler runs": """
        def a_keyword_is_probed(model):
            try:
                torch.nn.Linear(1, 1).load_state_dict({}, assign=True)
            except TypeError:
                NEW
        def more_than_that_call(model):
            try:
                torch.nn.Linear(1, 1).load_state_dict({}, assign=True)
                model.run()
            except TypeError:
                NEW  # fails
        def a_call_of_a_name_that_all_have(model):
            try:
                torch.compile(model)
            except AttributeError:
                NEW  # fails
        def only_that_name():
            try:
                return torch.compile
            except AttributeError:
                NEW
        def a_flag_that_is_set_last():
            try:
                NEW
                is_new = True
            except AttributeError:
                is_new = False
            if is_new:
                NEW
        def a_flag_that_is_set_first(model):
            is_new = False
            try:
                if model:
                    is_new = True
                    NEW
            except AttributeError:
                pass
            if is_new:
                NEW  # fails
        def an_inner_try_that_lets_it_pass():
            try:
                try:
                    NEW
                except KeyError:
                    pass
            except AttributeError:
                torch.compiler.is_compiling  # fails
        def the_end(model):
            try:
                assert GATE
            finally:
                NEW  # fails
            NEW
        """,
    "a probe of an inherited method": """
        class Net(torch.nn.Module):
            def run(self):
                try:
                    self.OF_A_MODULE
                    NEW
                except AttributeError:
                    pass
                try:
                    self.OF_A_MODULE  # fails
                except KeyError:
                    pass
        """,
    "a gate after many calls that might have checked": """
        def work(): ...
        def f():
            MANY_CALLS
            if GATE:
                NEW
            NEW  # fails
        """,
    "who may call a private method": """
        class Base:
            def run(self):
                if GATE:
                    self._guarded()
                self._unguarded()
            def _guarded(self): ...
            def _unguarded(self): ...
        class Child(Base):
            def _guarded(self):
                NEW
            def _unguarded(self):
                NEW  # fails
            def _by_another_object(self):
                NEW
            def _by_a_string(self):
                NEW  # fails
            def go(self, other):
                if GATE:
                    other._by_another_object()
                    self._by_a_string()
                getattr(other, "_by_a_string")()
        """,
    "what a constructor's check protects": """
        class Checked:
            def __init__(self):
                assert GATE
            def method(self):
                NEW
            def __setattr__(self, name, value):
                NEW  # fails
            @classmethod
            def on_the_class(cls):
                NEW  # fails
            @staticmethod
            def static(value):
                NEW  # fails
        """,
    "an answer that is remembered": """
        _none, _zero = None, 0
        def remembered():
            global _none
            if _none is None:
                _none = GATE
            return _none
        def never_worked_out():
            global _zero
            if _zero is None:
                _zero = GATE
            return _zero
        if remembered():
            NEW
        if never_worked_out():
            NEW  # fails
        """,
    "flags of a device that cannot be read": """
        from elsewhere import USE_XPU, USE_FAST, is_xpu_available
        def f(on_xpu, options):
            if USE_XPU or on_xpu or options.use_xpu or is_xpu_available():
                torch.xpu.synchronize()
            if USE_FAST:
                torch.xpu.synchronize()  # fails
            no_xpu = options.no_xpu
            if no_xpu:
                torch.xpu.synchronize()  # fails
        """,
    "names that are no version": """
        from elsewhere import TORCH_VERSION_WARNING, MIN_TORCH_VERSION, TORCH_VERSION
        if TORCH_VERSION >= "2.4":
            NEW
        if TORCH_VERSION_WARNING >= "2.4":
            NEW  # fails
        if MIN_TORCH_VERSION >= "2.4":
            NEW  # fails
        """,
    "optional tensors": """
        from typing import Optional
        def f(a: Optional[torch.Tensor], b: "torch.Tensor", other: Optional[int]):
            a.grad_dtype  # fails
            b.grad_dtype  # fails
            other.grad_dtype
        # file: pkg/unions.py
        def g(a: torch.Tensor | None, b: torch.Tensor | int):
            a.grad_dtype  # fails
            b.grad_dtype
        """,
    "builtins that keep a gate, and ones that do not": """
        if bool(GATE):
            NEW
        if ascii(GATE):
            NEW  # fails
        if repr(GATE):
            NEW  # fails
        """,
    "the overloads of an operator, and of anything else": """
        import elsewhere
        if "custom_fwd" in torch.amp.overloads():
            NEW  # fails
        if "custom_fwd" in elsewhere.overloads():
            NEW  # fails
        """,
    "a function that is read after a later one": """
        def outer():
            def _inner():
                NEW
            if GATE:
                _inner()
        def _first(version=None):
            torch.Tensor.OF_A_TENSOR  # fails
        def _second():
            NEW
        _first()
        if GATE:
            _second()
        """,
    "modules that a call imports": """
        import importlib
        importlib.import_module("torch.nn.attention.flex_attention")  # fails
        importlib.import_module("torch.nn.functional")
        importlib.import_module("torch.amp").custom_fwd  # fails
        importlib.import_module("elsewhere").custom_fwd
        def test_a():
            pytest.importorskip("torch", minversion="2.4")
            NEW
        def test_b():
            pytest.importorskip("torch", "2.3")
            NEW  # fails
        def test_c():
            pytest.importorskip("numpy", "2.4")
            NEW  # fails
        """,
    "an attribute of a name with two bindings": """
        try:
            from apex import amp as home
        except ImportError:
            import torch as home
        inner = home.amp
        inner.custom_fwd  # fails
        inner.autocast
        """,
    "a flag from a long chain": """
        def f(kind):
            if not GATE:
                flag, other = False, 0
            LONG_CHAIN
            else:
                flag, other = True, 1
            if flag:
                NEW
            else:
                NEW  # fails
        """,
    "conditions too deep to keep": """
        from .flags import unknown
        def f():
            deep = unknown()
            DEEP_FLAG
            if deep:
                NEW  # fails
            if GATE and deep:
                NEW
        def g():
            deep = unknown
            DEEP_CALL
            if deep:
                NEW  # fails
        # file: pkg/flags.py
        def unknown(): ...
        """,
    "star imports, of which the last counts": """
        from .first import *
        from .second import *
        if RECENT:
            NEW
        if ONLY_FIRST:
            NEW
        if FROM_FURTHER:
            NEW
        if WRONG:
            NEW  # fails
        # file: pkg/first.py
        RECENT, ONLY_FIRST, WRONG = not GATE, GATE, GATE
        # file: pkg/second.py
        from .further import *
        RECENT, WRONG = GATE, not GATE
        # file: pkg/further.py
        from .second import *
        FROM_FURTHER = GATE
        """,
    "relative imports at each level": """
        RECENT = GATE
        # file: pkg/sub/__init__.py
        RECENT = not GATE
        # file: pkg/sub/inner/__init__.py
        # file: pkg/sub/inner/use.py
        from ... import RECENT as of_the_top
        from .. import RECENT as of_the_parent
        if of_the_top:
            NEW
        if of_the_parent:
            NEW  # fails
        """,
    "assignments that supply a name, and ones that may not": """
        def always():
            NEW = print
            NEW
        def before():
            NEW  # fails
            NEW = print
        def sometimes(wanted):
            if wanted:
                NEW = print
            NEW  # fails
        def where_it_lacks():
            if not GATE:
                NEW = print
            NEW
        def where_it_is_there():
            if GATE:
                NEW = print
            NEW  # fails
        def by_setattr():
            setattr(torch.amp, "custom_fwd", print)
            NEW
        def by_any_other_call():
            functools.reduce(torch.amp, "custom_fwd", print)
            NEW  # fails
        def on_one_object(t: torch.Tensor, other: torch.Tensor):
            t.grad_dtype = None
            t.grad_dtype
            other.grad_dtype  # fails
        """,
    "back-ports in the order in which files load": """
        from . import early, backports, late
        backports.install()
        from . import last
        # file: pkg/early.py
        NEW  # fails
        # file: pkg/backports.py
        NEW = print
        def install():
            NEW_CLASS = object
        def never_called():
            torch.Tensor.OF_A_TENSOR = print
        # file: pkg/late.py
        NEW
        NEW_CLASS  # fails
        # file: pkg/last.py
        NEW_CLASS
        torch.Tensor.OF_A_TENSOR  # fails
        """,
    "a back-port that may return first": """
        def install(wanted):
            if not wanted:
                return
            NEW = print
        install(sys.argv)
        NEW  # fails
        """,
    "the lines after branches": """
        def one_leaves(kind):
            if kind:
                assert GATE
            elif not GATE:
                return
            NEW
        def one_goes_on(kind):
            if kind:
                assert GATE
            NEW  # fails
        def a_name_that_one_changes(kind):
            is_new = GATE
            if kind:
                is_new = True
            if is_new:
                NEW  # fails
        def a_name_that_is_lowered(kind):
            is_new = GATE
            if kind:
                is_new = False
            if is_new:
                NEW
        """,
    "a marker from another file": """
        # file: pkg/marks.py
        needs_new = pytest.mark.skipif(not GATE, reason="")
        needs_old = pytest.mark.skipif(GATE, reason="")
        # file: pkg/test_it.py
        from .marks import needs_new, needs_old
        @needs_new
        def test_a():
            NEW
        @needs_old
        def test_b():
            NEW  # fails
        @needs_new
        class TestC:
            def test_c(self):
                NEW
        NEW  # fails
        """,
}
FROM_PYTHON_3_10 = """
    def f(flag):
        match GATE:
            case True as answer:
                NEW
            case _:
                NEW  # fails
        match flag:
            case NEW:  # fails
                pass
            case [NEW]:  # fails
                pass
        is_new = GATE
        match flag:
            case {"a": is_new}:
                if is_new:
                    NEW  # fails
    def g(items):
        is_new = GATE
        [(is_new := item) for item in items]
        if is_new:
            NEW  # fails
    """


def check(report, case):
    files = files_in(case)
    files["pkg/__init__.py"] = files.pop("code.py", "")
    for word, meaning in WORDS.items():
        files = {name: code.replace(word, meaning) for name, code in files.items()}
    files = {name: HEADER + code for name, code in files.items()}
    marked = [
        (name, number, line)
        for name, code in sorted(files.items())
        for number, line in enumerate(code.splitlines(), 1)
        if line.endswith("# fails")
    ]
    found = report(files, "--select", "CP301", "--requires", "torch>=2.1")
    assert found["errors"] == []
    places = sorted({(finding["path"], finding["line"]) for finding in found["findings"]})
    assert [(name, n, files[name].splitlines()[n - 1]) for name, n in places] == marked


@cases(FORMS)
def test_forms(report, case):
    check(report, case)


@pytest.mark.skipif(sys.version_info < (3, 10), reason="this Python lacks `match`")
def test_newer_forms(report):
    check(report, FROM_PYTHON_3_10)
