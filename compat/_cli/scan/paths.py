"""Finding the files to scan."""

from __future__ import annotations

import os
from fnmatch import fnmatch
from typing import Callable, Iterator

from .files import Failure

_ENDINGS = (".py", ".ipynb")
_OUTPUT_FOLDERS = ("build", "dist")


def excluder(root: str, globs: list[str]) -> Callable[[str], bool]:
    """Whether a glob matches the name or the path from the root, of a file or a folder above."""
    patterns = [os.path.normpath(glob.replace("\\", "/")) for glob in globs]

    def is_excluded(path: str) -> bool:
        parts = os.path.relpath(path, root).split(os.sep) if patterns else []
        starts = [os.sep.join(parts[: count + 1]) for count in range(len(parts))]
        names = [name for name in parts + starts if name not in (os.curdir, os.pardir)]
        return any(fnmatch(name, pattern) for name in names for pattern in patterns)

    return is_excluded


def python_files(path: str, is_excluded: Callable[[str], bool]) -> Iterator[str | Failure]:
    """The path itself if it is no folder, whatever its name."""
    if is_excluded(path):
        return
    if not os.path.isdir(path):
        yield os.path.normpath(path)
        return
    errors: list[OSError] = []
    has_any = False
    for folder, folders, names in os.walk(path, onerror=errors.append):
        paths = {name: os.path.normpath(os.path.join(folder, name)) for name in folders + names}
        wanted = [name for name in folders if not _is_skipped(folder, name)]
        wanted += [name for name in names if name.lower().endswith(_ENDINGS)]
        kept = sorted(name for name in wanted if not is_excluded(paths[name]))
        has_any = has_any or len(kept) < len(wanted) or not set(names).isdisjoint(kept)
        yield from (paths[name] for name in kept if name not in folders)
        folders[:] = [name for name in kept if name in folders]
    yield from (Failure(error.filename, str(error.strerror)) for error in errors)
    if not has_any and not errors:
        yield Failure(path, "it holds no Python file")


def _is_skipped(parent: str, name: str) -> bool:
    def holds(file: str) -> bool:
        return os.path.exists(os.path.join(parent, name, file))

    if name.lower() in _OUTPUT_FOLDERS:
        return not holds("__init__.py")  # a package for distributed code may be called dist
    is_environment = (
        name in ("site-packages", "node_modules") or holds("pyvenv.cfg") or holds("conda-meta")
    )
    return name.startswith(".") or is_environment
