"""List what the installed release of a framework has. index_release.py runs this inside it.

    python list_names.py torch OUTPUT.json

The output maps each module, class and function to its facts, in the notation that
compat/_cli/releases/index.py describes.
"""

import dis
import enum
import importlib
import inspect
import json
import os
import re
import sys
import types
import warnings
from collections import defaultdict
from pathlib import Path

# Test suites, generated kernels and scripts. They exist, and their contents stay unknown.
NOT_IMPORTED = re.compile(
    r"\.(__main__|examples|benchmarks|bin|lib|include|share|test)(\.|$)"
    r"|^torch\.(testing\._internal|_inductor(?!\.config$)|_vendor)\."
    r"|^onnxruntime\.(tools|transformers)\."
)
MADE_ON_DEMAND = ("torch.ops", "torch.classes")
KEYWORDS = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
MISSING = object()

FRAMEWORK = sys.argv[1]
facts = defaultdict(set)
keys = {}  # by identity. Each holds its object too, so that no identity is reused


def is_ours(module_name):
    return isinstance(module_name, str) and module_name.split(".")[0] == FRAMEWORK


def attribute(owner, name):
    try:
        return getattr(owner, name)
    except AttributeError:
        return MISSING
    except Exception:  # it is there, but needs a device or an optional package
        return None


def import_all(name):
    """Import a package's modules. One that fails still exists."""
    for folder in list(getattr(sys.modules[name], "__path__", None) or []):
        for path in sorted(Path(folder).glob("*")):
            child = path.name.split(".")[0]
            is_module = path.suffix in (".py", ".so") or (path.is_dir() and any(path.glob("*.py")))
            if is_module and child.isidentifier() and child != "__init__":
                facts[name].add(f"/{child}")
                import_one(name, child)


def import_one(parent, child):
    name = f"{parent}.{child}"
    if NOT_IMPORTED.search(name):
        return
    names = vars(sys.modules[parent])
    hidden_by = names.get(child, MISSING)
    try:
        module = importlib.import_module(name)
    except BaseException:  # some exit
        return
    if hidden_by is not MISSING:  # a function of the module's name, which importing overwrites
        names[child] = hidden_by
    if attribute(module, "__name__") == name:
        import_all(name)


def only_raises(value):
    """What is left of some removed functions."""
    if type(value) is not types.FunctionType:
        return False
    steps = [step.opname for step in dis.get_instructions(value)]
    says_removed = any("removed" in str(constant) for constant in value.__code__.co_consts)
    return says_removed and not any(step.startswith(("RETURN", "YIELD")) for step in steps)


def key_of(value, path):
    """The name under which a module's, class's or function's facts go. None for anything else."""
    kind = type(value)
    if issubclass(kind, types.ModuleType):
        name = attribute(value, "__name__")
        return name if is_ours(name) and sys.modules.get(name) is value else None
    if kind is types.MethodType:
        return key_of(value.__func__, path)
    if not (kind is types.FunctionType or issubclass(kind, type)):
        return None
    if id(value) not in keys:
        if not is_ours(attribute(value, "__module__")):
            return None
        key = f"{value.__module__}.{getattr(value, '__qualname__', '<')}"
        if "<" in key or key in facts or key in sys.modules:
            key = path
        while key in facts or key in sys.modules:
            key += "'"
        keys[id(value)] = key, value
        facts[key] = set(keywords_of(value))
        if issubclass(kind, type):
            add_class(key, value)
    return keys[id(value)][0]


def keywords_of(value):
    if issubclass(type(value), enum.EnumMeta):  # its keywords are Python's, and change with that
        return []
    try:
        parameters = list(inspect.signature(value).parameters.values())
    except (TypeError, ValueError):  # a builtin has no signature
        return []
    names = [p.name for p in parameters if p.kind in KEYWORDS]
    named = [f"({name}" for name in names if name not in ("self", "cls")]
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
    if inspect.isclass(value) and not parameters:  # as some extension classes wrongly report
        return []
    return named if takes_any else [*named, "("]


def add_attribute(key, name, value, *, describe=True):
    if value is MISSING or only_raises(value) or not name.isidentifier():
        return
    target = key_of(value, f"{key}.{name}") if describe else None
    if target == f"{key}.{name}":
        facts[key].add(name)
    elif target:
        facts[key].add(f"{name}={target}")
    else:
        facts[key].add(f"{name}=")


def add_class(key, kind):
    names = set(vars(kind))
    for base in kind.__bases__:
        base_key = key_of(base, f"{key}.__base__")
        if base_key:
            facts[key].add(f"<{base_key}")
        else:
            names.update(dir(base))
    if is_ours(type(kind).__module__):
        names.update(set(dir(type(kind))) - set(dir(type)))
    if isinstance(kind, enum.EnumMeta):
        names.update(kind.__members__)
    if isinstance(kind, enum.EnumMeta) or not hasattr(type(kind), "__getattr__"):
        facts[key].add("*")
    for name in sorted(map(str, names)):
        if not name.startswith("__"):
            add_attribute(key, name, attribute(kind, name))


def add_module(name, module, guesses=()):
    exported = attribute(module, "__all__")
    is_front = "__path__" in vars(module) or name.startswith(f"{FRAMEWORK}._C")
    for each in sorted({*vars(module), *dir(module), *dir(type(module)), *guesses}):
        if each.startswith("__") and each not in ("__version__", "__config__", "__future__"):
            continue
        value = attribute(module, each)
        # What a plain module merely imports is listed, but not described a second time.
        is_defined_here = attribute(value, "__module__") == name
        is_exported = isinstance(exported, (list, tuple)) and each in exported
        is_extension = str(attribute(value, "__module__")).startswith(f"{FRAMEWORK}._C")
        describe = is_front or is_defined_here or is_exported or is_extension
        describe = describe or value is sys.modules.get(f"{name}.{each}")
        add_attribute(name, each, value, describe=describe)
    if attribute(module, "a_name_that_nothing_has") is MISSING:
        facts[name].add("*")


def main():
    warnings.simplefilter("ignore")
    importlib.import_module(FRAMEWORK)
    import_all(FRAMEWORK)
    modules = {}
    for name, module in sorted(sys.modules.copy().items()):
        parent, _, child = name.rpartition(".")
        if not is_ours(name) or not issubclass(type(module), types.ModuleType):
            continue
        if name.startswith(MADE_ON_DEMAND) or NOT_IMPORTED.search(name):
            continue
        real = attribute(module, "__name__")
        if real != name and sys.modules.get(real) is module:  # an old path that still imports
            facts[parent].discard(f"/{child}")
            facts[parent].add(f"/{child}={real}")
        else:
            modules[name] = module
            facts[parent].add(f"/{child}")
    for name, module in modules.items():
        add_module(name, module)
    # A module with a __getattr__ lists only some of its names, so ask it for every likely one.
    known = {re.split("=", fact)[0] for each in list(facts.values()) for fact in each}
    for name, module in modules.items():
        if "*" in facts[name] and ("__getattr__" in vars(module) or type(module) is not type(sys)):
            file = attribute(module, "__file__")
            source = Path(file).read_text("utf-8") if str(file).endswith(".py") else ""
            add_module(
                name, module, filter(str.isidentifier, known | {*re.findall(r"\w+", source)})
            )
    facts.pop("", None)
    Path(sys.argv[2]).write_text(json.dumps({key: sorted(each) for key, each in facts.items()}))
    os._exit(0)  # some modules leave threads behind


if __name__ == "__main__":
    main()
