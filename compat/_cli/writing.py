"""Replacing a user's file, so that whatever happens it is wholly old or wholly new."""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
from pathlib import Path
from typing import Iterator

from . import signals


class LeftAlone(Exception):
    """The file was not changed. The argument says why."""


def replace_file(path: str, old: bytes | None, new: bytes) -> None:
    """Write `new` in place of `old`, which is None for a file that does not exist yet."""
    target = Path(path).resolve()  # so that a symlink stays one
    try:
        # Ctrl-C or `kill` would otherwise leave the temporary file behind.
        with signals.held(signals.STANDARD), temporary_beside(target) as temporary:
            _take_permissions(temporary, None if old is None else target)
            with temporary.open("wb") as file:
                file.write(new)
                file.flush()
                os.fsync(file.fileno())
            if (target.read_bytes() if target.exists() else None) != old:
                raise LeftAlone("it changed on disk after it was read")
            temporary.replace(target)
    except OSError as error:
        raise LeftAlone(str(error.strerror)) from None


def _take_permissions(temporary: Path, original: Path | None) -> None:
    if original is None:
        umask = os.umask(0)
        os.umask(umask)
        temporary.chmod(0o666 & ~umask)
        return
    status, own = original.stat(), temporary.stat()
    if status.st_nlink > 1:
        raise LeftAlone("replacing it would break its hard links")
    if not os.access(original, os.W_OK):
        raise LeftAlone("it is read-only")
    if (status.st_uid, status.st_gid) != (own.st_uid, own.st_gid):
        try:
            os.chown(temporary, status.st_uid, status.st_gid)
        except PermissionError:
            raise LeftAlone("replacing it would change its owner") from None
    shutil.copystat(original, temporary)  # with its access lists; writing then renews its time


@contextlib.contextmanager
def temporary_beside(target: Path) -> Iterator[Path]:
    """In the same folder, since a rename is atomic only within one file system."""
    descriptor, name = tempfile.mkstemp(dir=target.parent, prefix=".compat-")
    os.close(descriptor)
    try:
        yield Path(name)
    finally:
        with contextlib.suppress(FileNotFoundError):  # it became the target
            os.remove(name)
