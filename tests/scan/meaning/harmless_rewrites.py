"""Rewrites of a package that change nothing of what its code does, and so must change no finding.

    python harmless_rewrites.py FOLDER...    # with tests/ on PYTHONPATH, on Python 3.9 or later

Each rewrite changes the trees of a package's files in place. Writing a tree back drops every
comment, so that is a rewrite too.
"""

import ast
import json
import random
import re
import sys
import tempfile
from collections import Counter
from pathlib import Path

from scanning import command, write_files

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
# Words that the scan once went by, wherever they stood.
WORDS = "The installed release. Works on any version: hasattr(torch, base_version) split compat"
NEW_NAMES = ["USE_XPU", "is_mps_available", "require_it", "cached_value", "plain"]
NEIGHBOURS = """
def unrelated_counter(stats):
    stats.nbytes = stats.custom_fwd = stats.script = stats.rms_norm = 0

class UnrelatedPattern:
    def compile(self): ...
    def custom_fwd(self): ...
    def script(self): ...

def unrelated_patches():
    import torch
    torch.amp.custom_fwd = torch.jit.script = torch.compile = torch.nn.functional.rms_norm = None
"""


def definitions(trees):
    kinds = (*FUNCTIONS, ast.ClassDef)
    return [node for tree in trees.values() for node in ast.walk(tree) if isinstance(node, kinds)]


def toggle_docstrings(trees, draw):
    for node in definitions(trees):
        if ast.get_docstring(node) is not None and len(node.body) > 1:
            del node.body[0]
        else:
            lines = "\n" * draw.choice([0, 80])
            node.body.insert(0, ast.Expr(ast.Constant(WORDS + lines)))


def rename(trees, draw):
    """Each constant and function of a module gets a new name, wherever the package spells it.

    A name stays if it also means something else, or if a string may refer to it.
    """
    nodes = [node for tree in trees.values() for node in ast.walk(tree)]
    statements = [statement for tree in trees.values() for statement in tree.body]
    own = Counter(statement.name for statement in statements if isinstance(statement, FUNCTIONS))
    assigned = [target for line in statements for target in getattr(line, "targets", [])]
    own.update(target.id for target in assigned if getattr(target, "id", "").isupper())
    others = {node.value for node in nodes if isinstance(node, ast.Constant)}
    others |= {node.arg for node in nodes if isinstance(node, (ast.arg, ast.keyword))}
    others |= {part for path in trees for part in re.split(r"\W", path)}
    others |= {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    defined = Counter(node.name for node in definitions(trees))
    absolute = [node for node in nodes if isinstance(node, ast.ImportFrom) and not node.level]
    packages = {path.partition("/")[0] for path in trees}
    foreign = [node for node in absolute if node.module.partition(".")[0] not in packages]
    others |= {alias.name for node in foreign for alias in node.names}
    names = [name for name, count in own.items() if count == 1 and defined[name] <= 1]
    names = [name for name in names if name not in others and not name.startswith("__")]
    new = {
        name: f"{'_' * name.startswith('_')}{draw.choice(NEW_NAMES)}_{number}"
        for number, name in enumerate(names)
    }
    for node in nodes:
        for field in ("id", "name", "asname"):
            if getattr(node, field, None) in new:
                setattr(node, field, new[getattr(node, field)])
        if isinstance(node, (ast.Global, ast.Nonlocal)):
            node.names = [new.get(name, name) for name in node.names]


def reorder(trees, draw):
    """Swap neighbouring functions that run nothing as they are defined."""

    def is_independent(node):
        is_a_function = isinstance(node, FUNCTIONS)
        return is_a_function and not (node.decorator_list or node.args.defaults)

    for body in [node.body for node in [*trees.values(), *definitions(trees)]]:
        for place in range(len(body) - 1):
            first, second = body[place : place + 2]
            may_swap = is_independent(first) and is_independent(second)
            if may_swap and first.name != second.name and draw.random() < 0.7:
                body[place : place + 2] = second, first


def add_neighbours(trees, draw):
    for tree in trees.values():
        tree.body += ast.parse(NEIGHBOURS).body


REWRITES = [toggle_docstrings, rename, reorder, add_neighbours]


def rewritten(files, rewrites, seed):
    trees, draw = {name: ast.parse(text) for name, text in files.items()}, random.Random(seed)
    for rewrite in rewrites:
        rewrite(trees, draw)
    texts = {name: ast.unparse(tree) for name, tree in trees.items()}
    return {
        name: re.sub(r"(?m)^( *def .*:)$", rf"\1  # {WORDS}", text) for name, text in texts.items()
    }


def findings_in(files, folder):
    """Each finding's file and message. Its line may move."""
    write_files(folder, {"setup.cfg": "", **files})
    flags = ["--no-cache", "--format", "json", "--requires", "torch>=2.0"]
    report = json.loads(command(folder, "scan", *flags).stdout)
    assert report["errors"] == []
    return Counter((found["path"], found["code"], found["message"]) for found in report["findings"])


def compare(package):
    paths = sorted(package.rglob("*.py"))
    files = {path.relative_to(package.parent).as_posix(): path.read_bytes() for path in paths}
    with tempfile.TemporaryDirectory() as scratch:
        before = findings_in(files, Path(scratch, "before"))
        after = findings_in(rewritten(files, REWRITES, 0), Path(scratch, "after"))
    print(f"{package.name}: {sum(before.values())} findings")
    for sign, changed in (("-", before - after), ("+", after - before)):
        for finding in changed.elements():
            print(sign, *finding)


if __name__ == "__main__":
    for given in sys.argv[1:]:
        compare(Path(given))
