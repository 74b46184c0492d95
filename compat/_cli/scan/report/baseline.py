"""The baseline: how many findings of each path, code and name a project has accepted for now.

The file is JSON, and holds no line numbers, so that moving code reopens nothing:

    {"format": 1, "findings": {"src/a.py": {"CP301": {"torch.amp.custom_fwd": 2}}}}
"""

from __future__ import annotations

import json
import os
from collections import Counter
from pathlib import Path, PurePath
from typing import Any, Callable, Tuple

from ...._errors import CompatValueError
from ...disk import real_path
from ...writing import LeftAlone, replace_file
from .findings import Finding

FILE_NAME = ".compat-baseline.json"
_FORMAT = 1
Key = Tuple[str, str, str]  # the path from the project's root, the code and the name
# How many findings of an entry a scan may have passed over, as it did not check for them.
Remaining = Callable[[Key], int]


class Baseline:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._path = root / FILE_NAME
        self._stored: bytes | None = None
        self.counts: Counter[Key] = Counter()
        if os.path.lexists(self._path):
            try:
                self._stored = self._path.read_bytes()
                self.counts = _parsed(json.loads(self._stored))
            except (OSError, ValueError, RecursionError) as error:
                raise CompatValueError(f"{self._path} cannot be read: {error}") from None

    def key_of(self, finding: Finding) -> Key:
        if finding.chain:  # a dependency is installed elsewhere on each machine
            return f"<{finding.chain[-1]}>", finding.code, finding.name
        return self.path_of(finding.path), finding.code, finding.name

    def path_of(self, path: str) -> str:
        return PurePath(os.path.relpath(real_path(path), self._root)).as_posix()

    def unaccepted(self, findings: list[Finding]) -> list[Finding]:
        """All the findings of each key that is past its count. Any of them may be the new one."""
        if not self.counts:
            return findings
        keys = list(map(self.key_of, findings))
        totals, shown = Counter(keys), []
        seen: Counter[Key] = Counter()
        for key, finding in zip(keys, findings):
            accepted = self.counts[key]
            seen[key] += 1
            if totals[key] > accepted:
                among = (accepted, totals[key]) if accepted else None
                shown.append(finding._replace(among=among, is_accepted=seen[key] <= accepted))
        return shown

    def still_needed(self, findings: list[Finding], may_remain: Remaining) -> Counter[Key]:
        """The entries that this scan has not shown to be gone."""
        found = Counter(map(self.key_of, findings if self.counts else []))
        needed: Counter[Key] = Counter()
        for key, number in self.counts.items():
            is_deleted = not key[0].startswith("<") and not (self._root / key[0]).exists()
            if not is_deleted:
                needed[key] = (
                    number
                    if found[key] >= number
                    else max(found[key], min(number, may_remain(key)))
                )
        return +needed

    def write(self, findings: list[Finding], may_remain: Remaining) -> None:
        """Accept these findings. What this scan did not check keeps its entries."""
        counts = Counter(map(self.key_of, findings)) | self.still_needed(findings, may_remain)
        by_path: dict[str, dict[str, dict[str, int]]] = {}
        for (path, code, name), number in counts.items():
            by_path.setdefault(path, {}).setdefault(code, {})[name] = number
        text = json.dumps({"format": _FORMAT, "findings": by_path}, indent=2, sort_keys=True) + "\n"
        if counts or self._stored is not None or self._root == Path.cwd():
            try:
                replace_file(str(self._path), self._stored, text.encode())
            except LeftAlone as reason:
                raise CompatValueError(f"{self._path} was not written: {reason}") from None
        self.counts = counts


def _parsed(stored: Any) -> Counter[Key]:
    version = stored.get("format") if isinstance(stored, dict) else None
    if type(version) is int and version > _FORMAT:
        raise ValueError(f"it has format {version}, so it needs a newer tensor-compat")
    try:
        counts = {
            (path, code, name): number
            for path, by_code in stored["findings"].items()
            for code, by_name in by_code.items()
            for name, number in by_name.items()
        }
    except (AttributeError, KeyError, TypeError):
        counts, version = {}, None
    if version != _FORMAT or not all(
        type(number) is int and number > 0 for number in counts.values()
    ):
        raise ValueError("it is damaged: restore it, or delete it and run --write-baseline")
    return Counter(counts)
