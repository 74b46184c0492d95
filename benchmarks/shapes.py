"""Projects whose shape could make the scan's time grow faster than their size.

Each takes a size, and gives the files and the paths to name. With no path, all is scanned.
"""

USE = "torch.amp.custom_fwd"
GATE = "torch.__version__ >= '2.4'"
FILES = 200  # at size 1


def one_file(code):
    return {"code.py": f"import torch\n{code}"}, []


def package(init, module, size):
    """`module` gives the code of each file from its number."""
    files = {f"pkg/m{n}.py": f"import pkg, torch\n{module(n)}" for n in range(FILES * size)}
    return {"pkg/__init__.py": f"import torch\n{init}", **files}, []


def elif_chains(size):
    """Python cannot parse one chain of 3,000, so the larger file has ten chains."""
    branches = [f"if torch.__version__ < '2.{n}':\n    {USE}\n" for n in range(300)]
    return one_file("el".join(branches) * size)


def nested_flags(size):
    flags = [f"f{n + 1} = " + " and ".join([f"f{n}"] * 60) for n in range(4 * size)]
    return one_file("\n".join([f"f0 = {GATE}", *flags, f"if f{4 * size}: {USE}"]))


def ignore_comments(size):
    return one_file("torch.version.cuda >= '11.0'  # compat: ignore\n" * 1000 * size)


def early_returns(size):
    gates = [f"    if torch.__version__ == '2.{n}': return\n" for n in range(300 * size)]
    return one_file("".join(["def f():\n", *gates, f"    {USE}"]))


def star_imports(size):
    init = "".join(f"from .m{n} import *\n" for n in range(FILES * size))
    return package(init, lambda n: f"def g{n}():\n    pkg.g{n // 2}()\n    {USE}", size)


def gated_subpackage(size):
    count = FILES * size
    files, _ = package(
        "from . import m0", lambda n: f"from . import m{(n + 1) % count}, m{n // 2}\n{USE}", size
    )
    files = {f"top/{name}": code.replace("pkg, ", "") for name, code in files.items()}
    return {"top/__init__.py": f"import torch\nif {GATE}: from . import pkg", **files}, []


def same_private_method(size):
    model = f"class Model(pkg.Base):\n    def _init_weights(self): {USE}\n"
    model += f"    def go(self, other): {GATE} and (self._init_weights(), other._init_weights())"
    return package("class Base(torch.nn.Module): ...", lambda n: model, size)


def same_private_function(size):
    return package("", lambda n: f"def _fast(): {USE}\n{GATE} and _fast()", size)


def chain_of_imports(size):
    return package("from . import m0", lambda n: f"from . import m{n + 1}\n{USE}", size)


def chain_of_star_imports(size):
    return package("from .m0 import *", lambda n: f"from .m{n + 1} import *\nFLAG and {USE}", size)


def chain_of_private_calls(size):
    def module(n):
        return f"from .m{n + 1} import _f{n + 1}\ndef _f{n}():\n    _f{n + 1}()\n    {USE}"

    return package("from .m0 import _f0\n_f0()", module, size)


def half_of_the_files(size):
    files, _ = chain_of_private_calls(size)
    return files, list(files)[::2]


def nested_requirements(size):
    """Ten times the size is ten times the lines."""
    count = round(14 * size**0.5)
    includes = {f"requirements/{n}.txt": [f"-r {m}.txt" for m in range(n)] for n in range(count)}
    return {"a.py": "", **{name: "\n".join(lines) for name, lines in includes.items()}}, []


SHAPES = [
    elif_chains,
    nested_flags,
    ignore_comments,
    early_returns,
    star_imports,
    gated_subpackage,
    same_private_method,
    same_private_function,
    chain_of_imports,
    chain_of_star_imports,
    chain_of_private_calls,
    half_of_the_files,
    nested_requirements,
]
