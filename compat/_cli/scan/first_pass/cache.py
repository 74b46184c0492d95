"""What the first pass gave for each file, kept from one run to the next.

One file holds a whole project, and only the newest few projects are kept. It is no stored data: if
it is damaged, foreign or cannot be written, the scan does the work again.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import pickle
import sys
from functools import lru_cache
from pathlib import Path

import packaging

from ...disk import real_path
from ...writing import temporary_beside
from ..meaning import imports
from ..syntax import documents
from .one_file import Job, Scanned

_PROJECTS_KEPT = 16


class Cache:
    def __init__(self, home: str) -> None:
        self._path = _path_for(home)
        self._entries: dict[str, tuple[str, Scanned]] = {}  # by file, with the job's settings
        self._has_changed = False
        with contextlib.suppress(OSError):
            self._entries = _read(self._path) if self._path else {}

    def get(self, job: Job) -> Scanned | None:
        """The result of this very job."""
        settings, _ = self._entries.get(real_path(job.path), ("", None))
        return self.of_any_job(job.path) if settings == _settings_of(job) else None

    def of_any_job(self, given: str) -> Scanned | None:
        """For when only the summary is wanted, which no setting changes."""
        path = real_path(given)
        _, scanned = self._entries.get(path, ("", None))
        return scanned if scanned and _is_current(scanned, given, path) else None

    def put(self, job: Job, scanned: Scanned) -> None:
        self._entries[real_path(job.path)] = _settings_of(job), scanned
        self._has_changed = True

    def save(self) -> None:
        if self._path is None:
            return
        with contextlib.suppress(OSError):
            if self._has_changed:
                kept = {
                    path: entry for path, entry in self._entries.items() if os.path.exists(path)
                }
                _write(self._path, pickle.dumps(kept, pickle.HIGHEST_PROTOCOL))
                self._has_changed = False
            self._path.touch()
            by_age = sorted(self._path.parent.iterdir(), key=os.path.getmtime)
            for old in by_age[:-_PROJECTS_KEPT]:
                old.unlink()


def _path_for(home: str) -> Path | None:
    """None if it would be in the project, whose checkout could then supply a pickle to run."""
    folder = os.environ.get("XDG_CACHE_HOME", "")
    if not os.path.isabs(folder):
        folder = os.path.expanduser(os.path.join("~", ".cache"))
    if not os.path.isabs(folder) or imports.is_within(real_path(folder), home):
        return None
    return Path(folder, "tensor-compat", hashlib.sha256(os.fsencode(home)).hexdigest()[:32])


def _settings_of(job: Job) -> str:
    is_a_notebook = documents.is_notebook(job.path)  # by the name of a symlink, if it is one
    return repr((sorted(job.listed), job.ranges, job.suggests, is_a_notebook))


def _is_current(scanned: Scanned, given: str, path: str) -> bool:
    """Whether the file has the same bytes, and each of its imports leads to the same place."""
    try:
        if documents.digest_of(documents.read_bytes(given)) != scanned.digest:
            return False
    except (OSError, ValueError):
        return False
    folder = os.path.dirname(path)
    targets = scanned.targets.items()
    return all(imports.target_of(*key, folder) == target for key, target in targets)


def _read(path: Path) -> dict[str, tuple[str, Scanned]]:
    with path.open("rb") as file:
        is_ours = not hasattr(os, "getuid") or os.fstat(file.fileno()).st_uid == os.getuid()
        seal, pickled = file.read(len(_seal(b""))), file.read()
    entries: dict[str, tuple[str, Scanned]] = {}
    if is_ours and seal == _seal(pickled):
        entries = pickle.loads(pickled)
    return entries


def _write(path: Path, pickled: bytes) -> None:
    """In one step, since another scan may be reading or writing it."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with temporary_beside(path) as temporary:
        with temporary.open("wb") as file:
            file.writelines([_seal(pickled), pickled])
        temporary.replace(path)


def _seal(pickled: bytes) -> bytes:
    """It tells that these very bytes were written by this very tool."""
    seal = hashlib.sha256(_tool())
    seal.update(pickled)
    return seal.digest()


@lru_cache(maxsize=None)
def _tool() -> bytes:
    """A digest of the package's own code and index, of its name, and of what it runs on."""
    digest = hashlib.sha256(repr((__name__, sys.version, packaging.__version__)).encode())
    for path in sorted(Path(__file__).parents[3].rglob("*")):
        if path.suffix in (".py", ".toml", ".xz"):
            digest.update(documents.digest_of(path.read_bytes()))
    return digest.digest()
