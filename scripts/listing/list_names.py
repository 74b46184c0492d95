"""List what the installed release of a framework has. index_release.py runs this inside it.

    python list_names.py torch OUTPUT.json

The output maps each module, class and function to its facts, in the notation that
compat/_cli/releases/index.py describes.
"""

from __future__ import annotations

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
from typing import Any, Iterable

import bodies
import signatures
from imports import record_imports

# Test suites, generated kernels and scripts. They exist, and their contents stay unknown.
NOT_IMPORTED = re.compile(
    r"\.(__main__|examples|benchmarks|bin|lib|include|share|test)(\.|$)"
    r"|^torch\.(testing\._internal|_inductor(?!\.config$)|_vendor)\."
    r"|^onnxruntime\.(tools|transformers)\."
)
MADE_ON_DEMAND = ("torch.ops", "torch.classes")
# Tensor methods whose result no annotation tells, so they are called.
UNDECLARED_RESULTS = ("storage", "untyped_storage", "_typed_storage")
# Classes whose __getattr__ only passes a name on to the user's own module. Functions beside each
# class set its attributes, through a variable whose name ends in one of these words.
WRAPPERS = {"FullyShardedDataParallel": ("state", "module")}
# The special methods that Python supplies to some classes, and that so depend on its version.
SUPPLIED_BY_PYTHON = {
    *dir(object),
    *"""__annotate__ __annotate_func__ __buffer__ __call__ __class_getitem__ __getstate__
    __release_buffer__ __replace__ __reversed__""".split(),
}
UNKNOWN_NAME = "a_name_that_nothing_has"
MISSING = object()

FRAMEWORK = sys.argv[1]
facts: dict[str, set[str]] = defaultdict(set)
keys: dict[int, tuple[str, object]] = {}  # each holds its object, so that no identity is reused


def is_ours(module_name: object) -> bool:
    return isinstance(module_name, str) and module_name.split(".")[0] == FRAMEWORK


def attribute(owner: object, name: str) -> Any:
    try:
        return getattr(owner, name)
    except AttributeError:
        return MISSING
    except Exception:  # the attribute is there, but needs a device or an optional package
        return None


def import_all(name: str) -> None:
    """Import a package's modules. A module that fails to import still exists."""
    for folder in list(getattr(sys.modules[name], "__path__", None) or []):
        for path in sorted(Path(folder).glob("*")):
            child = path.name.split(".")[0]
            is_module = path.suffix in (".py", ".so") or (path.is_dir() and any(path.glob("*.py")))
            if is_module and child.isidentifier() and child != "__init__":
                facts[name].add(f"/{child}")
                import_one(name, child)


def import_one(parent: str, child: str) -> None:
    name = f"{parent}.{child}"
    if NOT_IMPORTED.search(name):
        return
    names = vars(sys.modules[parent])
    hidden_by = names.get(child, MISSING)
    try:
        module = importlib.import_module(name)
    except BaseException as error:  # some modules exit
        print(f"{name} cannot be listed: {error!r}"[:200], file=sys.stderr)
        return
    if hidden_by is not MISSING:  # a function of the module's name, which importing overwrites
        names[child] = hidden_by
    if attribute(module, "__name__") == name:
        import_all(name)


def key_of(value: Any, path: str) -> str | None:
    """The name under which a module's, class's or function's facts go. None for anything else."""
    kind = type(value)
    if issubclass(kind, types.ModuleType):
        name = attribute(value, "__name__")
        return name if is_ours(name) and sys.modules.get(name) is value else None
    if kind is types.MethodType or kind.__name__ == "instancemethod":  # the latter is pybind11's
        return key_of(value.__func__, path)
    is_builtin = kind in signatures.BUILTINS
    if not (is_builtin or kind is types.FunctionType or issubclass(kind, type)):
        return None
    if id(value) not in keys:
        home = attribute(getattr(value, "__objclass__", value), "__module__")
        if not (is_ours(home) or (is_builtin and home is None)):
            return None
        key = f"{home}.{getattr(value, '__qualname__', '<')}"
        if is_builtin or "<" in key or key in facts or key in sys.modules:
            key = path
        while key in facts or key in sys.modules:
            key += "'"
        keys[id(value)] = key, value
        facts[key] = {"~"} if bodies.is_deprecated(value) else set()
        if issubclass(kind, type):
            add_class(key, value)
        else:
            add_function(key, value)
    return keys[id(value)][0]


def add_function(key: str, function: Any) -> None:
    if bodies.is_stub(function):
        facts[key].add("!")
        return
    is_builtin = isinstance(function, signatures.BUILTINS)
    signature = (signatures.of_builtin if is_builtin else signatures.of_function)(function)
    if signature:
        facts[key].add(signature)
    result = signatures.result_of(function)
    result_key = "self" if isinstance(result, str) else key_of(result, f"{key}.result")
    if result_key:
        facts[key].add(f">{result_key}")


def target_of(value: Any, path: str) -> str | None:
    """Where an attribute with this value leads."""
    if is_settings(value):
        add_settings(path, value)
        return path
    kind = type(value)
    if kind is property:
        kind = signatures.result_of(value.fget) if inspect.isfunction(value.fget) else None
    elif callable(value) or not is_ours(kind.__module__) or attribute(value, "__dict__") != MISSING:
        return key_of(value, path)
    class_key = key_of(kind, f"{path}.__class__")
    return class_key and f"{class_key}()"


def add_attribute(key: str, name: str, value: Any, *, describe: bool = True) -> None:
    if value is MISSING or not name.isidentifier():
        return
    target = target_of(value, f"{key}.{name}") if describe else None
    facts[key].add(name if target == f"{key}.{name}" else f"{name}={target or ''}")


def add_class(key: str, kind: type) -> None:
    metaclass = type(kind)
    is_enum = isinstance(kind, enum.EnumMeta)
    is_lazy = hasattr(metaclass, "__getattr__") or inspect.isfunction(metaclass.__getattribute__)
    base_keys = [key_of(base, f"{key}.__base__") for base in kind.__bases__]
    facts[key].update(f"<{each}" for each in base_keys if each)
    # Only with one base can the reader of the index work out which base an attribute comes from.
    names = set(vars(kind)) if len(base_keys) == 1 and base_keys[0] else set(dir(kind))
    if is_ours(metaclass.__module__):
        names.update(set(dir(metaclass)) - set(dir(type)))
    if is_enum:
        names.update(kind.__members__, vars(kind))  # what counts as a member depends on Python
    if is_enum or not is_lazy:
        facts[key].add("*")
    # A Module's __getattr__ gives only the parameters, buffers and modules that were assigned.
    if kind.__name__ in WRAPPERS:
        set_beside = bodies.set_beside(kind, WRAPPERS[kind.__name__])
        facts[key].update(f".{name}" for name in set_beside - set(dir(kind)))
    elif "__getattr__" in vars(kind) and key != "torch.nn.modules.module.Module":
        facts[key].add("?")
    if is_enum or inspect.isfunction(metaclass.__call__):  # an enum's keywords depend on Python
        facts[key].add(signatures.TAKES_ANYTHING)
    elif inspect.isfunction(kind.__new__) and is_ours(kind.__new__.__module__):
        facts[key].add(signatures.of_function(kind.__new__) or signatures.TAKES_ANYTHING)
    for name in sorted(map(str, names)):
        if name == "__init__" and has_no_constructor(kind):
            facts[key].add(name)
            facts[f"{key}.{name}"].add("(self")
        elif not name.startswith("__") or name == "__init__":
            add_attribute(key, name, attribute(kind, name))
        elif name not in SUPPLIED_BY_PYTHON and not is_enum and is_special(attribute(kind, name)):
            add_attribute(key, name, None, describe=False)
    facts[key].update(f".{name}" for name in bodies.instance_attributes(kind) - set(dir(kind)))


def is_special(member: object) -> bool:
    """Whether this is a method such as `__dlpack__`, and no mere data such as `__slots__`."""
    return isinstance(member, property) or inspect.isroutine(member)


def has_no_constructor(kind: Any) -> bool:
    """Whether the class is made by `object` alone, which takes no argument."""
    return kind.__init__ is object.__init__ and kind.__new__ is object.__new__


def is_settings(value: object) -> bool:
    """Whether this is an object such as torch.backends.cuda.matmul, which makes up its names."""
    kind = type(value)
    is_backend = str(kind.__module__).startswith("torch.backends") and "__getattr__" in vars(kind)
    return (is_backend and not inspect.ismodule(value)) or kind.__name__ == "SubConfigProxy"


def add_settings(key: str, settings: Any) -> None:
    """Ask the object for every name that its code or its table of settings mentions."""
    words = re.findall(r"\w+", inspect.getsource(type(settings)))
    if type(settings).__name__ == "SubConfigProxy":
        words += re.findall(r"\w+", " ".join(settings._config._config))
    for name in {*words, *dir(settings)}:
        if name.isidentifier() and not name.startswith("__") and can_read(settings, name):
            facts[key].add(f"{name}=")
    if not can_read(settings, UNKNOWN_NAME):
        facts[key].add("*")
        add_refusal(key, settings)


def can_read(settings: object, name: str) -> bool:
    try:
        getattr(settings, name)
    except (AttributeError, AssertionError, KeyError):  # each release has its own way to refuse
        return False
    except Exception:  # the name is known, but needs a device
        pass
    return True


def add_refusal(key: str, owner: object) -> None:
    try:
        setattr(owner, UNKNOWN_NAME, 0)
    except (AttributeError, AssertionError):
        facts[key].add(":")
    else:
        getattr(owner, "__dict__", {}).pop(UNKNOWN_NAME, None)


def add_module(name: str, module: Any, guesses: Iterable[str] = ()) -> None:
    exported = attribute(module, "__all__")
    # Asking for a lazy export may change what it is: BuildExtension gets its real base class then.
    for each in exported if isinstance(exported, (list, tuple)) else ():
        attribute(module, str(each))
    is_front = "__path__" in vars(module) or name.startswith(f"{FRAMEWORK}._C")
    for each in sorted({*vars(module), *dir(module), *dir(type(module)), *guesses}):
        if each.startswith("__") and each not in ("__version__", "__config__", "__future__"):
            continue
        value = attribute(module, each)
        # What a plain module merely imports is listed, but not described a second time.
        home = attribute(value, "__module__")
        is_exported = isinstance(exported, (list, tuple)) and each in exported
        is_extension = isinstance(value, signatures.BUILTINS) or f"{FRAMEWORK}._C" in str(home)
        describe = is_front or home == name or is_exported or is_extension or is_settings(value)
        describe = describe or value is sys.modules.get(f"{name}.{each}")
        add_attribute(name, each, value, describe=describe)
    if attribute(module, UNKNOWN_NAME) is MISSING:
        facts[name].add("*")


def add_lazy_names(modules: dict[str, Any]) -> None:
    """A module with a __getattr__ lists only some of its names, so ask it for every likely one."""
    known = {fact.partition("=")[0] for each in list(facts.values()) for fact in each}
    for name, module in modules.items():
        if "*" in facts[name] and ("__getattr__" in vars(module) or type(module) is not type(sys)):
            file = attribute(module, "__file__")
            source = Path(file).read_text("utf-8") if str(file).endswith(".py") else ""
            guesses = known | {*re.findall(r"\w+", source)}
            add_module(name, module, filter(str.isidentifier, guesses))
            add_refusal(name, module)


def add_loading(imported: dict[str, set[str]], loaded_at_once: set[str]) -> None:
    """Which submodules a bare import leaves out or deletes, and which modules load the former."""
    for parent, its_facts in list(facts.items()):
        for child in [fact[1:] for fact in its_facts if fact[0] == "/" and "=" not in fact]:
            if f"{parent}.{child}" not in loaded_at_once and not loads_on_demand(parent, child):
                its_facts.add(f"-{child}")
            elif parent in loaded_at_once and attribute(sys.modules[parent], child) is MISSING:
                its_facts.add(f"^{child}")
    for importer, names in list(imported.items()):
        if is_ours(importer) and importer not in loaded_at_once:
            later = filter(is_ours, names - loaded_at_once - {importer})
            facts[importer].update(f"+{name}" for name in later)


def loads_on_demand(parent: str, child: str) -> bool:
    try:
        vars(sys.modules[parent])["__getattr__"](child)
    except (KeyError, AttributeError):
        return False
    except Exception:  # the parent knows the submodule, which needs an optional package
        pass
    return True


def add_operators(torch: Any) -> None:
    """torch.ops.aten and its overloads. Any other namespace may be filled by an extension."""
    if not hasattr(torch._C, "_jit_get_all_schemas"):
        return
    facts["torch"].discard("ops=")
    facts["torch"].add("ops")
    facts["torch.ops"] = {"aten"}
    facts["torch.ops.aten"] = {"*"}
    for schema in torch._C._jit_get_all_schemas():
        namespace, _, name = schema.name.partition("::")
        operator = attribute(torch.ops.aten, name) if namespace == "aten" else None
        if operator is not None and operator is not MISSING:
            facts["torch.ops.aten"].add(name)
            facts[f"torch.ops.aten.{name}"].add("*")
            overload = getattr(schema, "overload_name", "") or "default"
            if attribute(operator, overload) is not MISSING:
                facts[f"torch.ops.aten.{name}"].add(f"{overload}=")


def add_tensor_results(torch: Any) -> None:
    """Ask a real tensor for the classes of its properties and of its storage."""
    tensor = torch.zeros(2, 2)
    for name in dir(tensor):
        value = attribute(tensor, name)
        if name in UNDECLARED_RESULTS:
            result_key = key_of(type(value()), "")
            facts[str(key_of(getattr(torch.Tensor, name), ""))].add(f">{result_key}")
        elif type(value) in (torch.Tensor, torch.dtype, torch.device) and name[:2] != "__":
            facts["torch.Tensor"].discard(f"{name}=")
            facts["torch.Tensor"].add(f"{name}={key_of(type(value), '')}()")


def loaded_modules() -> dict[str, Any]:
    """The framework's modules by name. This also lists each one under its parent."""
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
    return modules


def main() -> None:
    warnings.simplefilter("ignore")
    framework = importlib.import_module(FRAMEWORK)
    loaded_at_once = set(sys.modules)
    imported = record_imports()
    import_all(FRAMEWORK)
    modules = loaded_modules()
    for name, module in modules.items():
        add_module(name, module)
    add_lazy_names(modules)
    add_loading(imported, loaded_at_once)
    if FRAMEWORK == "torch":
        add_operators(framework)
        add_tensor_results(framework)
    facts.pop("", None)
    listed = {key: sorted(each) for key, each in facts.items() if each}
    Path(sys.argv[2]).write_text(json.dumps(listed))
    os._exit(0)  # some modules leave threads behind


if __name__ == "__main__":
    main()
