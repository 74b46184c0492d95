"""Finding a project's Python files."""

from __future__ import annotations

import os
from fnmatch import fnmatch
from pathlib import Path, PurePath, PureWindowsPath
from typing import Callable, Iterable, Iterator

_ENDINGS = (".py", ".ipynb")
_OUTPUT_FOLDERS = ("build", "dist")


def matches(path: str, root: Path, globs: Iterable[str]) -> bool:
    """Whether a glob matches the name or the path from the root, of the file or a folder above."""
    patterns = [PureWindowsPath(glob).as_posix() for glob in globs]  # this takes either slash
    if not patterns:
        return False
    # The root is a real path, so a symlink above it must not stay in the file's. One below it does.
    given = Path(path).absolute()
    inside = next((folder for folder in [given, *given.parents] if folder.resolve() == root), root)
    relative = PurePath(os.path.relpath(given, inside))
    paths = [
        ancestor
        for ancestor in [relative, *relative.parents]
        if ancestor.name not in ("", os.pardir)
    ]
    names = [name for ancestor in paths for name in (ancestor.name, ancestor.as_posix())]
    return any(fnmatch(name, pattern) for name in names for pattern in patterns)


def python_files(
    top: str,
    is_excluded: Callable[[str], bool] = lambda path: False,
    on_error: Callable[[OSError], None] | None = None,
) -> Iterator[str]:
    """The Python files and notebooks under a folder, in order."""
    for folder, folders, names in os.walk(top, onerror=on_error):
        paths = {name: os.path.normpath(os.path.join(folder, name)) for name in folders + names}
        entered = [name for name in folders if not _is_skipped(paths[name])]
        folders[:] = sorted(name for name in entered if not is_excluded(paths[name]))
        for name in sorted(names):
            if name.lower().endswith(_ENDINGS) and not is_excluded(paths[name]):
                yield paths[name]


def _is_skipped(folder: str) -> bool:
    def holds(name: str) -> bool:
        return os.path.exists(os.path.join(folder, name))

    name = os.path.basename(folder)
    if name.lower() in _OUTPUT_FOLDERS:
        return not holds("__init__.py")  # a package for distributed code may be called dist
    is_environment = name in ("site-packages", "node_modules")
    is_environment = is_environment or holds("pyvenv.cfg") or holds("conda-meta")
    return name.startswith(".") or is_environment or is_copy_of_compat(folder)


def is_copy_of_compat(folder: str) -> bool:
    """Whether this is a vendored copy of this package, under any name."""
    return os.path.isfile(os.path.join(folder, "_versions", "gates.py")) and os.path.isfile(
        os.path.join(folder, "_features", "changes.py")
    )
