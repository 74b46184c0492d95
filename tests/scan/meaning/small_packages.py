"""Small packages, each of which a user imports as `pkg`, and then calls `pkg.run()`.

Every case says what the scan must give for torch>=2.1. test_real_releases.py also runs each one,
and so has the installed torch judge the scan. NEW stands for a name that torch has from 2.4, and
GATE for a test that is true from 2.4. Every file starts with `import torch`.
"""

from scanning import files_in

CLEAN = {
    "a probe in a helper of any name": """
        def has(module, name):
            return hasattr(module, name)
        def run():
            if has(torch, "accelerator"):
                torch.accelerator
        """,
    "a back-port in a module that loads first": """
        from . import backports, model
        # file: pkg/backports.py
        import torch.nn.functional as F
        if not hasattr(F, "rms_norm"):
            F.rms_norm = len
        # file: pkg/model.py
        torch.nn.functional.rms_norm
        """,
    "a back-port in a function that the package calls": """
        from .backports import apply
        apply()
        def run():
            torch.nn.functional.rms_norm
            torch.ones(1).module_load
        # file: pkg/backports.py
        def apply():
            torch.Tensor.module_load = None
            if hasattr(torch.nn.functional, "rms_norm"):
                return
            torch.nn.functional.rms_norm = len
        """,
    "a back-port just before its use": """
        def run():
            try:
                torch.nn.functional.rms_norm
            except AttributeError:
                torch.nn.functional.rms_norm = len
            torch.nn.functional.rms_norm
        """,
    "an attribute that this very object was given": """
        def run():
            layer = torch.nn.Linear(1, 1)
            layer.set_submodule = None
            layer.set_submodule
        """,
    "a failed import that is tested before it is called": """
        try:
            from torch.nn import RMSNorm
        except ImportError:
            RMSNorm = None
        def run():
            if RMSNorm is not None:
                RMSNorm(1)
            RMSNorm and isinstance(1, RMSNorm)
        """,
    "a failed import with a stand-in": """
        try:
            from torch.nn import RMSNorm
        except ImportError:
            from torch.nn import LayerNorm as RMSNorm
        class Norm(RMSNorm):
            pass
        RMSNorm(1, eps=1.0)
        """,
    "a keyword that only the other branch's class takes": """
        def run(is_plain=True):
            kind = torch.optim.SGD if is_plain else torch.optim.Adam
            is_plain and kind([torch.ones(1, requires_grad=True)], lr=1, momentum=0.9)
        """,
    "a keyword that **kwargs passes on rightly": "torch.nn.GRU(1, 1, batch_first=True)",
    "a method with fewer arguments than its function": "torch.ones(1, 1).softmax(0).mul(2)",
    "a list that later becomes a Sequential": """
        class Net:
            def __init__(self):
                self.layers = []
                for width in (1, 2):
                    self.layers.extend([torch.nn.Linear(width, width)])
                self.layers.insert(0, torch.nn.ReLU())
                self.layers = torch.nn.Sequential(*self.layers)
        Net()
        """,
    "a special method that subclasses define": """
        import torch.utils.data
        def size(data: torch.utils.data.Dataset):
            return data.__len__()
        """,
    "a builtin's argument by keyword": "torch.linspace(0, 1, steps=3)",
    "a module that is imported under a gate": """
        def run():
            if GATE:
                from . import modern
        # file: pkg/modern.py
        NEW
        """,
    "a module two imports behind a gate": """
        if GATE:
            from .sub import outer
        # file: pkg/sub/__init__.py
        # file: pkg/sub/outer.py
        from pkg.sub.inner import (
            work,
        )
        work()
        # file: pkg/sub/inner.py
        from . import outer
        def work():
            NEW
        """,
    "a module that is imported under a handler": """
        try:
            from . import modern
        except AttributeError:
            modern = None
        # file: pkg/modern.py
        NEW
        """,
    "a flag that says whether a module loaded": """
        try:
            from .modern import custom_fwd
            LOADED = True
        except ImportError:
            LOADED = False
        def run():
            if LOADED:
                NEW
        # file: pkg/modern.py
        from torch.amp import custom_fwd
        """,
    "a module that only a test imports unguarded": """
        if GATE:
            from . import modern
        # file: pkg/modern.py
        NEW
        # file: tests/test_modern.py
        import pkg.modern
        """,
    "a private function under a gate": """
        def _fast():
            NEW
        def run():
            if GATE:
                _fast()
        """,
    "a private function under a handler": """
        def _fast():
            NEW
        def _outer():
            _fast()
        def run():
            try:
                _outer()
            except AttributeError:
                pass
        """,
    "a private function of another file": """
        def run():
            from .work import _fast
            GATE and _fast()
        # file: pkg/work.py
        def _fast():
            NEW
        """,
    "a private function that is chosen under a gate": """
        def _fast():
            NEW
        def _slow(): ...
        run = _fast if GATE else _slow
        """,
    "a private function that calls itself": """
        def _fast(depth):
            NEW
            depth and _fast(depth - 1)
        def run():
            GATE and _fast(1)
        """,
    "a nested function": """
        def run():
            def fast():
                NEW
            if GATE:
                fast()
        """,
    "a private method": """
        class Base:
            def _fast(self):
                NEW
        class Other:
            def _fast(self): ...
            def go(self):
                self._fast()
        class Model(Base):
            def go(self):
                GATE and self._fast()
        def run():
            Model().go(), Other().go()
        """,
    "a private class": """
        class _Fast:
            def go(self):
                NEW
        def run():
            GATE and _Fast().go()
        """,
    "an imported flag with any name": """
        from .flags import SHINY
        def run():
            SHINY and NEW
        # file: pkg/flags.py
        SHINY = GATE
        """,
    "a flag that is passed on twice": """
        from . import middle
        def run():
            middle.SHINY and NEW
        # file: pkg/middle.py
        from .flags import *
        # file: pkg/flags.py
        SHINY = GATE
        """,
    "an imported version and an imported bound": """
        from .flags import NEEDED, TORCH_VER
        from packaging.version import parse
        def run():
            TORCH_VER >= parse("2.4") and NEW
            TORCH_VER >= NEEDED and NEW
            TORCH_VER.release[:2] >= (2, 4) and NEW
        # file: pkg/flags.py
        from packaging.version import parse
        TORCH_VER = parse(torch.__version__)
        NEEDED = parse("2.4")
        """,
    "imported parts": """
        from .flags import BIG, SMALL
        def run():
            (BIG, SMALL) >= (2, 4) and NEW
            BIG * 100 + SMALL >= 204 and NEW
        # file: pkg/flags.py
        BIG, SMALL = map(int, torch.__version__.split(".")[:2])
        """,
    "a vendored copy of compat": """
        from ._vendor import compat
        def run():
            compat.supports("torch.foreach_norm") and NEW
        # file: pkg/_vendor/__init__.py
        import compat
        """,
    "arithmetic on the parts": """
        major, minor = torch.__version__.split(".")[:2]
        def run():
            if int(major) * 100 + int(minor) >= 203:
                torch.compiler.is_compiling()
        """,
    "a handler for a stub's error": """
        def run():
            try:
                torch.qr(torch.eye(2))
            except RuntimeError:
                pass
        """,
    "a stub that is only imported": "from torch import symeig",
    "a method behind hasattr": """
        def size(x):
            return x.dim_order() if hasattr(x, "dim_order") else None
        def typed(x: torch.Tensor):
            return hasattr(x, "module_load") and x.module_load
        def run():
            size(torch.ones(1)), typed(torch.ones(1))
        """,
    "a method that the subclass defines": """
        class Layer(torch.nn.Module):
            def set_submodule(self): ...
        def run():
            Layer().set_submodule()
        """,
    "the numbers of a parsed bound, and torch from another module": """
        from packaging.version import Version
        from .utils import torch
        version = Version(torch.__version__.split("+")[0])
        if version.release >= Version("2.4.0").release:
            torch.amp.custom_fwd
        # file: pkg/utils.py
        import torch
        """,
    "a submodule of a package that loads on demand": """
        if torch.__version__ >= "2.1":
            torch._dynamo.config.suppress_errors
        """,
    "a name that other objects have too": """
        def run(x=memoryview(b"")):
            x.nbytes, x.itemsize
        """,
    "a tensor's name that a class of the project has": """
        from .boxes import Box
        def run(x=Box()):
            x.module_load()
        # file: pkg/boxes.py
        class Box:
            def module_load(self): ...
        """,
}
# Each has one finding, which starts with these words.
NEW_NAME = "CP301 torch.amp.custom_fwd is new"
NEW_NORM = "CP301 torch.nn.RMSNorm is new"
NEW_FUNCTION = "CP301 torch.nn.functional.rms_norm is new"
FAILED_IMPORT = """
        try:
            from torch.nn import RMSNorm
        except ImportError:
            {}
        {}
        """
FAULTY = {
    **{
        f"a failed import that leaves {left}, and is then {verb}": (
            NEW_NORM,
            FAILED_IMPORT.format(handler, use),
        )
        for left, handler in [("None", "RMSNorm = None"), ("nothing", "pass")]
        for verb, use in [
            ("called", "RMSNorm(1)"),
            ("subclassed", "class Norm(RMSNorm): ..."),
            ("given to isinstance", "isinstance(1, (str, RMSNorm))"),
        ]
    },
    "a failed import in another file": (
        NEW_NORM,
        """
        from .optional import Norm
        def run():
            Norm(1)
        # file: pkg/optional.py
        if GATE:
            from torch.nn import RMSNorm as Norm
        else:
            Norm = None
        """,
    ),
    "the usual compatibility import": (
        "CP302 torch.optim.lr_scheduler.LRScheduler(verbose=) was removed",
        """
        try:
            from torch.optim.lr_scheduler import LRScheduler as Base
        except ImportError:
            from torch.optim.lr_scheduler import _LRScheduler as Base
        class Warmup(Base):
            def __init__(self, optimizer):
                super().__init__(optimizer, verbose=True)
            def get_lr(self):
                return [1]
        Warmup(torch.optim.SGD([torch.ones(1, requires_grad=True)], lr=1))
        """,
    ),
    "another library first, and torch second": (
        "CP301 torch.nn.init.normal_(generator=) is new",
        """
        try:
            from no_such_library import normal_
        except ImportError:
            from torch.nn.init import normal_
        normal_(torch.ones(1), generator=None)
        """,
    ),
    "a handler that may raise again": (
        NEW_NORM,
        """
        try:
            torch.nn.RMSNorm
        except Exception as error:
            if "out of memory" not in str(error):
                raise
            print("trying a smaller batch")
        """,
    ),
    "the last turn of a retry loop": (
        NEW_NORM,
        """
        for attempt in range(2):
            try:
                torch.nn.RMSNorm
                break
            except Exception:
                if attempt == 1:
                    raise
                continue
        """,
    ),
    "a handler that exits": (
        NEW_NORM,
        """
        import sys
        try:
            torch.nn.RMSNorm
        except Exception:
            print("failed")
            sys.exit(1)
        """,
    ),
    **{
        f"a name {how} a module with a star import": (
            NEW_NORM,
            f"{use}\n# file: pkg/layers.py\nfrom torch.nn import *",
        )
        for how, use in [
            ("of", "from . import layers\nlayers.RMSNorm"),
            ("imported from", "from .layers import RMSNorm"),
        ]
    },
    "a module after .to": (
        "CP301 torch.nn.Linear.set_submodule is new",
        "torch.nn.Linear(1, 1).to('cpu').set_submodule",
    ),
    "a keyword in a partial": (
        "CP301 torch.utils.data.DataLoader(in_order=) is new",
        """
        import functools, torch.utils.data
        functools.partial(torch.utils.data.DataLoader, in_order=False)([1])
        """,
    ),
    "another object's attribute of the same name": (
        "CP301 torch.Tensor.module_load is new",
        """
        def earlier(stats):
            stats.module_load = 0
        def run(t: torch.Tensor = torch.ones(1)):
            t.module_load
        """,
    ),
    "another class's method of the same name": (
        "CP301 torch.nn.Linear.set_submodule is new",
        """
        class Pattern:
            def set_submodule(self): ...
        torch.nn.Linear(1, 1).set_submodule
        """,
    ),
    "an assignment in a function that nothing calls": (
        NEW_FUNCTION,
        """
        from . import tools
        torch.nn.functional.rms_norm
        # file: pkg/tools.py
        def patch():
            torch.nn.functional.rms_norm = len
        """,
    ),
    "an assignment in a module that loads later": (
        NEW_FUNCTION,
        """
        from . import model, backports
        # file: pkg/backports.py
        torch.nn.functional.rms_norm = len
        # file: pkg/model.py
        torch.nn.functional.rms_norm
        """,
    ),
    "an assignment that may be skipped": (
        NEW_FUNCTION,
        """
        import os
        if os.environ.get("NO_SUCH_SETTING"):
            torch.nn.functional.rms_norm = len
        def run():
            torch.nn.functional.rms_norm
        """,
    ),
    "the read before an assignment": (
        NEW_FUNCTION,
        "old = torch.nn.functional.rms_norm\ntorch.nn.functional.rms_norm = len",
    ),
    "a guarded import beside an unguarded one": (
        NEW_NAME,
        """
        if GATE:
            from . import modern
        from . import other
        # file: pkg/other.py
        import pkg.modern
        # file: pkg/modern.py
        NEW
        """,
    ),
    "an import under the wrong gate": (
        NEW_NAME,
        """
        if torch.__version__ >= "1.0":
            from . import modern
        # file: pkg/modern.py
        NEW
        """,
    ),
    "a function in a module that loads under a handler": (
        NEW_NAME,
        """
        try:
            from .modern import run
        except AttributeError:
            pass
        # file: pkg/modern.py
        def run():
            NEW
        """,
    ),
    "a guarded call beside an unguarded one": (
        NEW_NAME,
        """
        def _fast():
            NEW
        def run():
            GATE and _fast()
            _fast()
        """,
    ),
    "a private function that is used as a value": (
        NEW_NAME,
        """
        def _fast():
            NEW
        GATE and _fast()
        try:
            run = _fast
        except AttributeError:
            pass
        """,
    ),
    "a private function that is exported": (
        NEW_NAME,
        """
        from .work import _fast as run
        # file: pkg/work.py
        def _fast():
            NEW
        GATE and _fast()
        """,
    ),
    "a private function that a decorator registers": (
        NEW_NAME,
        """
        hooks = []
        def hook(function):
            hooks.append(function)
            return function
        @hook
        def _fast():
            NEW
        GATE and _fast()
        def run():
            hooks[0]()
        """,
    ),
    "a private method that is named in a string": (
        NEW_NAME,
        """
        class Model:
            def _fast(self):
                NEW
            def go(self):
                GATE and self._fast()
        def run():
            getattr(Model(), "_fast")()
        """,
    ),
    "a skip that is no exit": (
        NEW_NAME,
        """
        class Reader:
            def skip(self, count): ...
        def run(reader=Reader()):
            if not GATE:
                reader.skip(4)
            NEW
        """,
    ),
    "a handler that raises again": (
        NEW_NAME,
        """
        def run():
            try:
                NEW
            except Exception:
                print()
                raise
        """,
    ),
    "a handler for a missing module, where a name is missing": (
        "CP301 torch.nn.RMSNorm is new",
        """
        try:
            from torch.nn import RMSNorm
        except ModuleNotFoundError:
            pass
        """,
    ),
    "hasattr of a stub": (
        "CP302 torch.qr was removed in 2.14",
        """
        def run():
            if hasattr(torch, "qr"):
                torch.qr(torch.eye(2))
        """,
    ),
    "a handler for a missing name around a stub": (
        "CP302 torch.Tensor.qr was removed in 2.14",
        """
        def run():
            try:
                torch.eye(2).qr()
            except AttributeError:
                pass
        """,
    ),
    "a flag that is set again through global": (
        NEW_NAME,
        """
        SHINY = GATE
        def enable():
            global SHINY
            SHINY = True
        def run():
            enable()
            SHINY and NEW
        """,
    ),
    "a flag that a comprehension hides": (
        NEW_NAME,
        """
        shiny = GATE
        def run():
            [NEW for shiny in [True] if shiny]
        """,
    ),
    "a flag that another class sets on self": (
        NEW_NAME,
        """
        class Careful:
            def __init__(self):
                self.shiny = GATE
        class Model:
            shiny = True
            def go(self):
                self.shiny and NEW
        def run():
            Model().go()
        """,
    ),
    "a method of an annotated parameter": (
        "CP301 torch.Tensor.module_load is new in 2.3",
        """
        from typing import Optional
        def run(state: Optional["torch.Tensor"] = torch.ones(1)):
            state.module_load
        """,
    ),
    "a method of an unknown object": (
        "CP301 torch.Tensor.module_load is new in 2.3",
        """
        def run(things=[torch.ones(1)]):
            things[0].module_load
        """,
    ),
    "a method of a result's result": (
        "CP302 torch.Tensor.storage()._untyped was removed",
        """
        def run(bucket: torch.Tensor = torch.ones(1)):
            bucket.storage()._untyped()
        """,
    ),
    "a method of an attribute that the constructor sets": (
        "CP301 torch.nn.Linear.set_submodule is new",
        """
        class Model:
            def __init__(self):
                self.layer = torch.nn.Linear(1, 1)
            def go(self):
                self.layer.set_submodule
        def run():
            Model().go()
        """,
    ),
    "a method that is inherited across files": (
        "CP301 torch.nn.Module.set_submodule is new",
        """
        from .base import Base
        class Model(Base): ...
        def run():
            Model().set_submodule
        # file: pkg/base.py
        class Base(torch.nn.Module): ...
        """,
    ),
    "a method of super": (
        "CP301 torch.nn.Module.set_submodule is new",
        """
        class Model(torch.nn.Module):
            def set_submodule(self):
                super().set_submodule
        def run():
            Model().set_submodule()
        """,
    ),
    "a builtin's keyword": (
        "CP301 torch.nn.functional.scaled_dot_product_attention(enable_gqa=) is new in 2.5",
        """
        def run(x=torch.ones(1, 1, 1, 1)):
            torch.nn.functional.scaled_dot_product_attention(x, x, x, enable_gqa=True)
        """,
    ),
    "a builtin's position": (
        "CP301 torch.is_autocast_enabled with 1 positional argument is new in 2.4",
        'torch.is_autocast_enabled("cpu")',
    ),
    "an operator": (
        "CP301 torch.ops.aten.rms_norm.default is new in 2.4",
        "torch.ops.aten.rms_norm.default",
    ),
    "a setting": (
        "CP301 torch._dynamo.config.recompile_limit is new in 2.7",
        """
        import torch._dynamo
        torch._dynamo.config.recompile_limit = 64
        """,
    ),
}
# These need a release with the older behaviour too. Each is the oldest release that it
# runs on, its finding for a range that starts there, and its code.
FROM_OLDER = {
    "a keyword that **kwargs hands to pickle": (
        "1.6",
        "CP301 torch.load(mmap=) is new in 2.1",
        """
        import io
        file = io.BytesIO()
        torch.save(1, file)
        torch.load(io.BytesIO(file.getvalue()), mmap=False, **{})
        """,
    ),
    "a keyword that **kwargs refuses": (
        "1.0",
        "CP301 torch.utils.checkpoint.checkpoint(use_reentrant=) is new in 1.11",
        """
        from torch.utils.checkpoint import checkpoint
        checkpoint(torch.sin, torch.ones(1, requires_grad=True), use_reentrant=True)
        """,
    ),
    "too few arguments for a later builtin": (
        "1.0",
        "CP302 torch.linspace with too few arguments was removed in 1.11",
        "torch.linspace(0, 1, device='cpu')",
    ),
    "too few arguments for an earlier builtin": (
        "1.0",
        "CP301 torch.where with too few arguments is new in 1.2",
        "torch.where(torch.ones(1) > 0)",
    ),
    "a special method": (
        "1.0",
        "CP301 torch.Tensor.__dlpack__ is new in 1.10",
        "torch.ones(1).__dlpack__",
    ),
    "too many positions": (
        "1.7",
        "CP302 torch.optim.lr_scheduler._LRScheduler with 3 positional arguments "
        "was removed in 2.7",
        """
        class Flat(torch.optim.lr_scheduler._LRScheduler):
            def __init__(self, optimizer):
                super().__init__(optimizer, -1, False)
            def get_lr(self):
                return self.base_lrs
        def run():
            Flat(torch.optim.SGD([torch.ones(1, requires_grad=True)], lr=1))
        """,
    ),
    "a module's keyword on an unknown object": (
        "1.0",
        "CP301 torch.nn.Module.load_state_dict(assign=) is new in 2.1",
        """
        def run(models=[torch.nn.ReLU()]):
            models[0].load_state_dict({}, assign=True)
        """,
    ),
    "an override that torch calls with more": (
        "1.2",
        "CP302 torch.nn.TransformerDecoderLayer.forward without tgt_is_causal fails from 2.1",
        """
        class Layer(torch.nn.TransformerDecoderLayer):
            def forward(
                self, tgt, memory, tgt_mask, memory_mask,
                tgt_key_padding_mask, memory_key_padding_mask
            ):
                return tgt
        def run(x=torch.ones(1, 1, 2)):
            torch.nn.TransformerDecoder(Layer(2, 1), 1)(x, x)
        """,
    ),
    "a submodule that nothing imports": (
        "1.0",
        "CP305 torch.utils.checkpoint is not loaded",
        "torch.utils.checkpoint.checkpoint",
    ),
}


def package(case):
    """The files of a case. Its first lines are those of pkg/__init__.py."""
    files = files_in(case)
    files["pkg/__init__.py"] = files.pop("code.py")
    words = {"NEW": "torch.amp.custom_fwd", "GATE": '(torch.__version__ >= "2.4")'}
    for name, code in files.items():
        for word, meaning in words.items():
            code = code.replace(word, meaning)
        files[name] = f"import torch\n{code}"
    return files
