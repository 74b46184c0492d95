"""Which installed distributions provide a module.

`importlib.metadata` maps modules to distributions only by reading all of them, and trusts a
`top_level.txt` that new torch wheels lack. This reads the few folders that can matter.
"""

from __future__ import annotations

import os

# Vendors add any prefix or suffix: pytorch-directml, onnxruntime-gpu, ort-nightly.
_NAME_HINTS = {"torch": ("torch",), "onnxruntime": ("onnxruntime", "ort")}


def read_text(*path: str) -> str:
    """A file's text, or "" if it cannot be read."""
    try:
        with open(os.path.join(*path), encoding="utf-8", errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def providers(module: str, folder: str) -> list[tuple[str, str]]:
    """The (name, version text) of each distribution in `folder` that provides `module`."""
    try:
        entries = sorted(os.listdir(folder or "."))
    except OSError:
        return []
    found = []
    for entry in entries:
        is_metadata = entry.endswith((".dist-info", ".egg-info"))
        # pip renames a folder to "~orch..." while it removes it, and may leave that behind.
        if is_metadata and entry[0] != "~" and any(h in entry.lower() for h in _NAME_HINTS[module]):
            path = os.path.join(folder, entry)
            name, version = _name_and_version(path)
            if name and _provides(path, name, module):
                found.append((name, version))
    return found


def _name_and_version(path: str) -> tuple[str, str]:
    text = read_text(path, "METADATA") or read_text(path, "PKG-INFO") or read_text(path)
    headers = dict(line.partition(":")[::2] for line in text.partition("\n\n")[0].splitlines())
    name = headers.get("Name", "").strip().lower().replace("_", "-")
    return name, headers.get("Version", "").strip()


def _provides(path: str, name: str, module: str) -> bool:
    record = read_text(path, "RECORD")
    if record:
        return f"\n{module}/__init__.py," in "\n" + record.replace("\\", "/")
    # Debian and conda packages may have no RECORD.
    return name == module or module in read_text(path, "top_level.txt").split()
