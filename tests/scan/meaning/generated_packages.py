"""Random small packages, each with one use of a name behind some conditions, and their oracle.

    python generated_packages.py 20000    # with tests/ on PYTHONPATH

The oracle runs a package against stand-ins for several releases, as a user would: it imports the
package, and calls every public function and method, with each outcome of each `coin(n)`.
"""

import builtins
import importlib
import inspect
import itertools
import json
import random
import sys
import tempfile
import textwrap
import traceback
import types
from collections import Counter
from pathlib import Path

from scanning import command, write_files

RELEASES = ["2.1.2", "2.2.2", "2.3.1", "2.4.1", "2.5.1", "2.16.0"]
# By name: the module that has it, and in which of those releases.
NAMES = {"custom_fwd": ("amp", RELEASES[3:]), "script": ("jit", RELEASES[:-1])}
MARK = "# the use"
HEADER = "import contextlib, operator, torch\nfrom outside import coin, expect_error\n"
HEADER += "from packaging.version import parse\n"
MAX_COINS = 5
# Each has a BODY. A capital word and a number stand for a new condition, and # for a new number.
# Lines after "@top" go to the file's top level, and those after "@new" to a new module, pkg/m#.
SHAPES = [
    "if COND1:\n    BODY",
    "if COND1:\n    pass\nelse:\n    BODY",
    "if COND1:\n    pass\nelif COND2:\n    BODY",
    "while COND1:\n    BODY\n    break",
    "for _ in range(2):\n    if COND1:\n        continue\n    BODY",
    "ok# = COND1\nfor _ in range(2):\n    if ok#:\n        BODY\n    ok# = COND2",
    "ok# = False\nif COND1:\n    ok# = True\nif ok#:\n    BODY",
    "ok# = True\nif COND1:\n    ok# = None\nif ok# is not None:\n    BODY",
    "assert COND1\nBODY",
    "if COND1:\n    raise ValueError\nBODY",
    "BODY\nassert COND1",
    "torch.compiler.is_compiling\nBODY",  # only the scan thinks that this fails
    "with expect_error():\n    raise ValueError\nBODY",
    "with contextlib.suppress(AssertionError):\n    assert COND1\nBODY",
    "with contextlib.suppress(ERROR):\n    BODY",
    "try:\n    BODY\nexcept ERROR:\n    pass",
    "try:\n    BODY\nexcept ERROR:\n    raise",
    "try:\n    PROBE\nexcept ERROR:\n    BODY",
    "try:\n    PROBE\nexcept ERROR:\n    pass\nelse:\n    BODY",
    "try:\n    PROBE\n    1 / COIN\nexcept Exception:\n    BODY",
    "try:\n    assert COND1\nexcept AssertionError:\n    BODY",
    "try:\n    PROBE\n    ok# = True\nexcept ERROR:\n    ok# = False\nif NOT ok#:\n    BODY",
    "ok# = None\ntry:\n    ok# = COND1\n    1 / COIN\n    ok# = COND2\nfinally:\n    if ok#:\n"
    "        BODY",
    "ok# = COND1\ntry:\n    ok# = True\n    1 / COIN\n    ok# = COND2\nexcept ZeroDivisionError:\n"
    "    pass\nif ok#:\n    BODY",
    "def inner#():\n    BODY\nif COND1:\n    inner#()",
    "ok# = COND1\ndef inner#():\n    if ok#:\n        BODY\ninner#()\nok# = COND2",
    "def inner#():\n    BODY\nok# = COND1\nlater# = lambda: ok# and inner#()\nok# = COND2\n"
    "later#()",
    "PREFIXf#()\n@top\ndef PREFIXf#():\n    BODY",
    "PREFIXf#()\n@top\ndef PREFIXf#():\n    if COND1:\n        return\n    BODY",
    "try:\n    made# = _g#()\nexcept ERROR:\n    pass\nlist(made#)\n@top\ndef _g#():\n"
    "    BODY\n    yield",
    "try:\n    made# = (_f#() for _ in [1])\nexcept ERROR:\n    pass\nlist(made#)\n"
    "@top\ndef _f#():\n    BODY",
    "try:\n    made# = _get#()\nexcept ERROR:\n    pass\nmade#()\n"
    "@top\ndef _f#():\n    BODY\ndef _get#():\n    return _f#",
    "_check#()\nBODY\n@top\ndef _check#():\n    assert COND1",
    "_check#()\nBODY\n@top\ndef _check#():\n    assert COND1\n    yield",
    "C#().PREFIXgo#()\n@top\nclass C#:\n    def __init__(self):\n        assert COND1\n"
    "    def PREFIXgo#(self):\n        BODY",
    "C#()\n@top\nclass C#:\n    def __init__(self):\n        self.PREFIXgo#()\n"
    "        assert COND1\n"
    "    def PREFIXgo#(self):\n        BODY",
    "C#().go()\n@top\nclass C#:\n    def __init__(self):\n        self.ok# = COND1\n"
    "    def change(self):\n        self.ok# = COND2\n"
    "    def go(self):\n        if self.ok#:\n            BODY",
    "C#().go()\n@top\nclass C#:\n    def __init__(self):\n        self.ok# = COND1\n"
    "        if COIN:\n            return\n        self.ok# = COND2\n"
    "    def go(self):\n        if self.ok#:\n            BODY",
    "c# = C#()\nc#.ok# = COND2\nc#.go()\n@top\nclass C#:\n    def __init__(self):\n"
    "        self.ok# = COND1\n    def go(self):\n        if self.ok#:\n            BODY",
    "D#().go()\n@top\nclass C#:\n    def ok#(self):\n        return COND1\n"
    "    def go(self):\n        if self.ok#():\n            BODY\n"
    "class D#(C#):\n    def ok#(self):\n        return COND2",
    "D#().go()\n@top\nclass _C#:\n    def go(self):\n        self._f#()\n"
    "class _E#:\n    def _f#(self):\n        BODY\n    def other(self):\n"
    "        COND1 and self._f#()\n"
    "class D#(_C#, _E#):\n    pass",
    "from . import m#\n@new\nBODY",
    "from .m# import PREFIXf#\nPREFIXf#()\n@new\ndef PREFIXf#():\n    BODY",
    "from . import m#\nif COND1:\n    m#.PREFIXf#()\n@new\ndef PREFIXf#():\n    BODY",
    "from . import m#\nBODY\n@new\nassert COND1",
    "try:\n    from . import m#\n    ok# = True\nexcept ERROR:\n    ok# = False\nif NOT ok#:\n"
    "    BODY\n"
    "@new\nPROBE",
    "try:\n    BODY\nexcept ERROR:\n    if COIN:\n        raise\n    pass",
    "for turn# in range(2):\n    try:\n        BODY\n    except ERROR:\n        if turn#:\n"
    "            raise\n        continue",
    "BODY\n@top\ndef _patch#():\n    torch.amp.custom_fwd = torch.jit.script = bool",
]
CONDITIONS = [
    *["torch.__version__ ORDER 'BOUND'", "parse(torch.__version__) ORDER parse('BOUND')"] * 3,
    *["hasattr(torch.amp, 'custom_bwd')", "hasattr(torch.jit, 'script')"] * 2,
    "getattr(torch.amp, 'custom_fwd', None) is not None",
    *["COIN", "not (COND1)", "(COND1) and (COND2)", "(COND1) or (COND2)"] * 2,
    "True",
    "False",
    "FLAG#\n@top\nFLAG# = COND1",
    "FLAG#\n@top\nFLAG# = False\nif COND1:\n    FLAG# = True",
    "FLAG#\n@top\nFLAG# = False\nglobals()['FLAG#'] = COIN",
    "FLAG#\n@top\nfrom .m# import FLAG#\n@new\nFLAG# = COND1",
    "FLAG#\n@top\nfrom .m# import *\n@new\nFLAG# = COND1",
    "FLAG#\n@top\nFLAG# = COND1\ndef _set#():\n    global FLAG#\n    FLAG# = COND2\n_set#()",
    "has#()\n@top\ndef has#():\n    if COND1:\n        return False\n    return COND2",
    "has#()\n@top\n_HAS# = None\ndef has#():\n    global _HAS#\n    if _HAS# is None:\n"
    "        _HAS# = COND1\n    return _HAS#",
    "check_torch_version#('BOUND')\n@top\ndef check_torch_version#(bound='2.1'):\n"
    "    return parse(torch.__version__) ORDER parse(bound)",
    "is_torch_version#('ORDER', 'BOUND')\n@top\nSIGNS# = {'<': operator.lt, '>=': operator.ge}\n"
    "def is_torch_version#(sign='<', bound='2.1'):\n"
    "    return SIGNS#[sign](parse(torch.__version__), parse(bound))",
]
WORDS = {
    "ERROR": ["AttributeError", "ImportError", "Exception", "(ImportError, AttributeError)"],
    "PROBE": ["torch.amp.custom_bwd", "from torch.amp import custom_bwd", "torch.jit.script"],
    "BOUND": ["2.3", "2.4", "2.4", "2.5", "2.16", "2.16"],
    "ORDER": ["<", ">="],
    "PREFIX": ["", "_", "_"],
    "NOT": ["", "", "not"],
}
USES = ["torch.amp.custom_fwd", "from torch.amp import custom_fwd", "torch.jit.script"]
# Other ways to come by a name. These are templates too, and each marks its use with USE.
INDIRECT_USES = [
    "try:\n    from torch.amp import custom_fwd as f#\nexcept ImportError:\n    f# = None\n"
    "f#(1)  USE",
    "if COND1:\n    owner# = torch.amp\nelse:\n    import outside as owner#\n"
    "owner#.custom_fwd  USE",
    "from . import m#\nm#.custom_fwd  USE\n@new\nfrom torch.amp import *",
    "from .m# import custom_fwd  USE\n@new\nfrom torch.amp import *",
    "if COND1:\n    torch.amp.custom_fwd = bool\ntorch.amp.custom_fwd  USE",
    "torch.amp.custom_fwd  USE\ntorch.amp.custom_fwd = bool",
]


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = itertools.count()
        self.coins = 0
        self.tops = {"__init__": []}  # the top level of each module

    def package(self):
        self.tops["__init__"].append(self.statements("__init__", self.random.randint(1, 4)))
        return {f"pkg/{name}.py": HEADER + "\n".join(top) + "\n" for name, top in self.tops.items()}

    def statements(self, module, depth):
        if not depth and self.random.random() < 0.2:
            use = self.filled(self.random.choice(INDIRECT_USES), module, 0, 0)
            return use.replace("USE", MARK)
        if not depth:
            return f"{self.random.choice(USES)}  {MARK}"
        return self.filled(self.random.choice(SHAPES), module, depth, 0)

    def condition(self, module, nesting):
        return self.filled(
            self.random.choice(CONDITIONS[: 11 if nesting > 2 else None]), module, 0, nesting
        )

    def filled(self, template, module, depth, nesting):
        number = next(self.numbers)
        template = template.replace("#", str(number))
        for word, choices in WORDS.items():
            template = template.replace(word, self.random.choice(choices))
        template, _, new = template.partition("\n@new\n")
        here, _, top = template.partition("\n@top\n")
        for name, text in ((f"m{number}", new), (module, top)):
            if text:
                self.tops.setdefault(name, [])
                text = self.with_parts(text, name, depth, nesting)
                self.tops[name].append(text)
        return self.with_parts(here, module, depth, nesting)

    def with_parts(self, text, module, depth, nesting):
        while "COIN" in text:
            text = text.replace("COIN", f"coin({self.coins % MAX_COINS})", 1)
            self.coins += 1
        for word in ("COND1", "COND2"):
            if word in text:
                text = text.replace(word, f"({self.condition(module, nesting + 1)})")
        before, found, after = text.partition("BODY")
        if not found:
            return text
        before, _, indent = before.rpartition("\n")
        body = textwrap.indent(self.statements(module, depth - 1), indent)
        return f"{before}\n{body}{after}".lstrip("\n")


class TorchVersion(str):
    def __lt__(self, other):
        return parse(self) < parse(other)

    def __ge__(self, other):
        return not self < other


def parse(text):
    return tuple(map(int, f"{text}.0".split(".")[:3]))


class ExpectError:
    def __enter__(self):
        pass

    def __exit__(self, kind, *_):
        return kind is ValueError


class Run:
    """One user's session, with modules of its own, so that the real sys.modules stays as it is."""

    def __init__(self, compiled, release, coins):
        self.compiled, self.failures = compiled, set()
        torch = self.module("torch", __version__=TorchVersion(release))
        outside = {"coin": coins.__getitem__, "expect_error": ExpectError, "custom_fwd": bool}
        self.modules = {
            "torch": torch,
            "outside": self.module("outside", **outside),
            "packaging.version": self.module("packaging.version", parse=parse),
        }
        torch.compiler = self.module("torch.compiler", is_compiling=bool)
        for name, (owner, releases) in NAMES.items():
            has = {name: bool, "custom_bwd": bool} if release in releases else {}
            self.modules[f"torch.{owner}"] = self.module(f"torch.{owner}", **has)
            setattr(torch, owner, self.modules[f"torch.{owner}"])

    @staticmethod
    def module(name, **members):
        module = types.ModuleType(f"stand-in for {name}")
        vars(module).update(members)
        return module

    def load(self, name, _globals=None, _locals=None, names=(), level=0):
        if not level:
            return self.modules.get(name) or importlib.import_module(name)
        if not name:
            return self.module("pkg", **{each: self.load(each, level=1) for each in names})
        if name not in self.modules:
            module = self.module(name, __builtins__={**vars(builtins), "__import__": self.load})
            exec(self.compiled[f"pkg/{name}.py"], vars(module))
            self.modules[name] = module
        return self.modules[name]

    def attempt(self, call, *arguments):
        try:
            return call(*arguments)
        except (AttributeError, ImportError, TypeError) as error:
            frame, line = list(traceback.walk_tb(error.__traceback__))[-1]
            self.failures.add((frame.f_code.co_filename, line))
        except (AssertionError, NameError, ValueError, ZeroDivisionError):
            pass  # the package has refused, or has a fault that is none of torch's
        return None

    def use_the_package(self):
        if self.attempt(self.load, "__init__", None, None, (), 1) is None:
            return
        for module in list(self.modules.values()):
            for name, member in list(vars(module).items()):
                if getattr(member, "__module__", None) == module.__name__ and name[0] != "_":
                    self.use(member)

    def use(self, member):
        made = (
            self.attempt(member) if inspect.isfunction(member) or inspect.isclass(member) else None
        )
        if inspect.isclass(member) and made is not None:
            methods = [getattr(made, name) for name in dir(member) if name[0] != "_"]
            for method in methods * 2:  # so that each runs after each
                self.attempt(method)


def the_use(files):
    [place] = [
        (name, number)
        for name, text in files.items()
        for number, line in enumerate(text.splitlines(), start=1)
        if MARK in line
    ]
    return place


def fails(files):
    """Whether the use raises for some user, on some release."""
    compiled = {name: compile(text, name, "exec") for name, text in files.items()}
    coins = sum(f"coin({number})" in "".join(files.values()) for number in range(MAX_COINS))
    for release in RELEASES:
        for outcomes in itertools.product([True, False], repeat=coins):
            run = Run(compiled, release, outcomes)
            run.use_the_package()
            if the_use(files) in run.failures:
                return True
    return False


def scanned(folder, *paths):
    arguments = ["--no-cache", "--format", "json", "--requires", "torch>=2.1", "--select", "CP3"]
    report = json.loads(command(folder, "scan", *paths, *arguments).stdout)
    assert report["errors"] == []
    return [finding for finding in report["findings"] if finding["severity"] == "fault"]


def verdict(seed, folder):
    files = Generator(seed).package()
    write_files(folder, files)
    places = [(Path(each["path"]).as_posix(), each["line"]) for each in scanned(folder)]
    if fails(files):
        return "found" if the_use(files) in places else "missed"
    return "false" if the_use(files) in places else "rightly silent"


if __name__ == "__main__":
    totals = Counter()
    for seed in range(*map(int, sys.argv[1:])):
        with tempfile.TemporaryDirectory() as folder:
            outcome = verdict(seed, Path(folder))
        totals[outcome] += 1
        if outcome == "missed":
            print("missed: seed", seed, flush=True)
    print(dict(totals))
