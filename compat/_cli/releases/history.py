"""What the index knows of one name, over all releases."""

from __future__ import annotations

from functools import lru_cache
from typing import Dict, Iterable, Iterator, NamedTuple

from . import index
from .release_set import EVERYTHING, NOTHING, ReleaseSet, every_release, from_mask, union

CALL = "()"  # as a part of a name: the result of calling what comes before
# The keys in the index that a name leads to, each with the releases where it does. A key that ends
# in "()" is an instance of that class, and the empty key is what the index cannot see into.
Targets = Dict[str, ReleaseSet]


class Name(NamedTuple):
    """Something in a framework, such as torch.amp.custom_fwd or torch.Tensor().storage."""

    parts: tuple[str, ...]
    imported: int = 1  # how many parts an import statement takes for modules

    @property
    def framework(self) -> str:
        return self.parts[0]

    def then(self, *parts: str) -> Name:
        return Name(self.parts + parts, self.imported)

    def first(self, count: int) -> Name:
        """The name of the first parts. A negative count leaves out the last ones."""
        parts = self.parts[:count]
        return Name(parts, min(self.imported, len(parts)))

    def __str__(self) -> str:
        text = self.parts[0]
        for before, part in zip(self.parts, self.parts[1:]):
            if part != CALL:
                text += f".{part}"
            elif not before.lstrip("_")[:1].isupper():  # an instance goes by its class's name
                text += CALL
        return text


def named(dotted: str, imported: int = 1) -> Name:
    """From a text such as "torch.Tensor().storage"."""
    return Name(tuple(dotted.replace(CALL, f".{CALL}").split(".")), imported)


TENSOR = named("torch.Tensor()")
MODULE = named("torch.nn.Module()")


class History(NamedTuple):
    """Where a name exists. Of a release that is neither present nor absent, nothing is known."""

    present: ReleaseSet
    absent: ReleaseSet
    targets: Targets
    stub: ReleaseSet = NOTHING  # where it is present, and calling it only raises
    deprecated: ReleaseSet = NOTHING


@lru_cache(maxsize=None)
def history(name: Name) -> History:
    if len(name.parts) == 1:
        everywhere = every_release(name.framework)
        return History(everywhere, NOTHING, {name.framework: everywhere})
    owner, part = history(name.first(-1)), name.parts[-1]
    if part == CALL:
        targets = _results(name.first(-1))
        return History(union(targets.values()), owner.absent, targets)
    targets, absent = _attribute(owner.targets, part, is_import=len(name.parts) <= name.imported)
    present = union(targets.values())
    return History(present, absent | owner.absent, targets, flag(targets, "!"), flag(targets, "~"))


def known_start(name: Name) -> Name:
    """The longest start of the name that some release has. A vendor's plug-in may add the rest."""
    while not history(name).present:
        name = name.first(-1)
    return name


def flag(targets: Targets, word: str) -> ReleaseSet:
    """The releases in which a one-character fact, such as "!", holds for the targets."""
    return union(where for _, where in facts_after(targets, word))


def facts_after(targets: Targets, word: str) -> Iterator[tuple[str, ReleaseSet]]:
    """What follows the word on each place's own line, with the releases where it does."""
    for key, releases in targets.items():
        for target, where in _facts(key).get(word, {}).items():
            if where & releases:
                yield target, where & releases


def inherited(targets: Targets, word: str) -> Targets:
    """`facts_after`, on the lines of base classes too."""
    return _merged(pair for key, where in targets.items() for pair in _lookup(key, word, where))


def _attribute(owners: Targets, part: str, *, is_import: bool) -> tuple[Targets, ReleaseSet]:
    """Where one more part of a name leads, and the releases that surely lack the part."""
    found: list[tuple[str, ReleaseSet]] = []
    absent = NOTHING
    for key, releases in owners.items():
        line = key.replace(CALL, "")
        is_instance = line != key
        # An attribute hides a submodule of the same name, except from an import.
        words = [f"/{part}"] if is_import else [part, f".{part}" if is_instance else f"/{part}"]
        for word in words:
            for target, where in _lookup(line, word, releases):
                # On the class itself, a property is no instance of its type.
                is_property = target.endswith(CALL) and not is_instance and "<" in _facts(line)
                found.append(("" if is_property else target, where))
                releases -= where
        if releases and is_instance:
            releases -= union(inherited({line: releases}, "?").values())
        # A special method such as a data set's `__len__` is there for subclasses to define.
        if is_instance and part.startswith("__") and line != "torch.Tensor":
            continue
        absent |= flag({line: releases}, "*")
        if releases and not is_instance:
            absent |= _as_a_function(line, releases)
    return _merged(found), absent


def _as_a_function(key: str, releases: ReleaseSet) -> ReleaseSet:
    """Where a submodule's name belongs to a function instead, as torch.fft does up to 1.6."""
    parent, _, name = key.rpartition(".")
    as_a_module = _facts(parent).get(f"/{name}", {}).get(key)
    return flag({key: releases - as_a_module}, "(") if as_a_module else NOTHING


def _lookup(key: str, word: str, releases: ReleaseSet) -> Iterator[tuple[str, ReleaseSet]]:
    facts = _facts(key)
    for target, where in facts.get(word, {}).items():
        if where & releases:
            yield target, where & releases
            releases -= where
    for base, where in facts.get("<", {}).items():
        if where & releases:
            for target, inside in _lookup(base, word, where & releases):
                yield target, inside
                releases -= inside


def classes_among(targets: Targets) -> Targets:
    """The targets that are classes. Only a class has an `__init__` in the index."""
    has_init = union(inherited(targets, "__init__").values())
    return {key: where & has_init for key, where in targets.items() if where & has_init}


def as_a_module(name: Name) -> ReleaseSet:
    """The releases in which the name leads to a module."""
    found = NOTHING
    for key, releases in history(name).targets.items():
        parent, _, last = key.rpartition(".")
        found |= releases & _facts(parent).get(f"/{last}", {}).get(key, NOTHING)
    return found - flag(history(name).targets, "(")


@lru_cache(maxsize=256)
def members(name: Name) -> set[str]:
    """The attributes that a module has in any release, without those that it only imports."""
    lines = [_facts(key) for key in history(name).targets]
    return {word for line in lines for word in line if word.isidentifier() and any(line[word])}


@lru_cache(maxsize=None)
def unlisted_module(name: Name) -> Name | None:
    """The module on the way to a name whose contents the index has for no release, if any."""
    start = known_start(name)
    is_unlisted = as_a_module(start) and not flag(history(start).targets, "*")
    return start if is_unlisted else None


def derives(kind: Name, base: Name) -> bool:
    """Whether a class is the base or a subclass of it, in some release. An instance will do too."""
    wanted = {key.replace(CALL, "") for key in history(base).targets} - {""}
    keys = [key.replace(CALL, "") for key in history(kind).targets]
    for key in keys:  # the list grows as the bases are found
        keys += [parent for parent in _facts(key).get("<", {}) if parent not in keys]
    return not wanted.isdisjoint(keys)


def called(name: Name) -> Name:
    """What really runs when the name is called: for an instance of a module, its `forward`."""
    targets = history(name).targets
    return name.then("forward") if all(key.endswith(CALL) for key in targets) else name


def _results(callee: Name) -> Targets:
    if callee.parts[-1] == "to":  # it has no annotation of its result, which is that of `cuda`
        callee = callee.first(-1).then("cuda")
    targets = history(called(callee)).targets
    found = [(key + CALL, where) for key, where in classes_among(targets).items()]
    for target, where in facts_after(targets, ">"):
        if target != "self":
            found.append((target + CALL, where))
        elif len(callee.parts) > 1:
            receivers = history(called(callee).first(-1)).targets
            found += [(key, where & its) for key, its in receivers.items() if key.endswith(CALL)]
    return _merged(found)


@lru_cache(maxsize=None)
def result_of(callee: Name) -> Name | None:
    """The name of what a call gives, or None if the index does not know its class."""
    result = callee.then(CALL)
    keys = set(history(result).targets)
    if keys == {"torch.Tensor()"}:  # this also covers the releases whose stubs do not say so
        return TENSOR
    if keys and keys <= set(history(callee.first(-1)).targets):  # as in `model.to(device)`
        return callee.first(-1)
    return result if keys else None


@lru_cache(maxsize=None)
def not_loaded(name: Name) -> ReleaseSet:
    """Where the name is a submodule that importing the package around it does not load."""
    owners, part = history(name.first(-1)).targets, name.parts[-1]
    unloaded = NOTHING
    for key, releases in owners.items():
        as_module = history(name).targets.get(f"{key}.{part}", NOTHING)
        left_out = flag({key: releases & as_module}, f"-{part}")
        if left_out:
            # Code that has come this far has loaded the package, as torch._dynamo loads on demand.
            unloaded |= left_out - _loaded_with(key).get(f"{key}.{part}", NOTHING)
    return unloaded


@lru_cache(maxsize=None)
def _loaded_with(package: str) -> Targets:
    """The package's own submodules that importing it loads in the end."""
    loaded: Targets = {}
    load(package, loaded)
    return {key: where for key, where in loaded.items() if key.rpartition(".")[0] == package}


def deleted(name: Name) -> ReleaseSet:
    """Where the name is a submodule that can be imported from, and is no attribute."""
    return flag(history(name.first(-1)).targets, f"^{name.parts[-1]}")


def load(module: str, loaded: Targets, on: ReleaseSet = EVERYTHING) -> None:
    """Add every module that importing this one loads, with the releases where it does."""
    pending = [(module, every_release(module.partition(".")[0]) & on)]
    while pending:
        key, releases = pending.pop()
        releases -= loaded.get(key, NOTHING)
        if key and releases:
            loaded[key] = loaded.get(key, NOTHING) | releases
            pending += [(key.rpartition(".")[0], releases), *facts_after({key: releases}, "+")]


@lru_cache(maxsize=2048)  # a large project reads 10,000 lines, which would take 35 MB
def _facts(key: str) -> dict[str, Targets]:
    """One line of the index, parsed on first use: for each word, what follows it."""
    facts: dict[str, Targets] = {}
    framework = key.partition(".")[0]
    for fact, mask in index.facts_of(key):
        if fact[0] in "<>+(":
            word, target = fact[0], fact[1:]
        else:
            word, has_target, target = fact.partition("=")
            if not has_target and word[0] != ".":
                target = f"{key}.{word.lstrip('/')}"
        facts.setdefault(word, {})[target] = from_mask(framework, mask)
    return facts


def _merged(pairs: Iterable[tuple[str, ReleaseSet]]) -> Targets:
    targets: Targets = {}
    for key, releases in pairs:
        if releases:
            targets[key] = targets.get(key, NOTHING) | releases
    return targets
