"""The CUDA, HIP and NCCL that torch was built with."""

from __future__ import annotations

import os
from importlib import import_module
from importlib.util import find_spec

from .lookup import Found, assigned, loaded_names, with_version


def look_in(torch: Found, part: str) -> Found:
    if torch.location is None or not (torch.version or torch.lacks_only_a_version):
        return torch._replace(cause=f"torch is {torch.status}: {torch.cause}")
    try:
        text = _nccl() if part == "nccl" else _declared(torch.location, part)
    except (ImportError, OSError) as error:
        return Found("broken", cause=f"torch did not import: {error}", is_transient=True)
    if text == "":
        return Found("missing", cause=f"this torch was not built with {part.upper()}")
    return with_version(text or "", torch.distribution, torch.location)


def _declared(location: str, part: str) -> str | None:
    """None if the files cannot tell, and torch is not imported."""
    loaded = loaded_names("torch.version")
    spec = loaded_names("torch").get("__spec__") or find_spec("torch")
    loader, path = spec and spec.loader, os.path.join(location, "version.py")
    if assigned(loader, path, "__version__") is not None:
        return assigned(loader, path, part) or ""  # the oldest releases do not name HIP
    if not loaded:
        return None
    return str(loaded.get(part) or "")


def _nccl() -> str:
    if not hasattr(import_module("torch")._C, "_nccl_version"):  # it depends on the build
        return ""
    return nccl_text(import_module("torch.cuda.nccl").version())


def nccl_text(version: int | tuple[object, ...]) -> str:
    """Up to torch 1.9 it is NCCL's own number, whose minor has two digits from NCCL 2.9."""
    if isinstance(version, int):
        major, rest = divmod(version, 1000 if version < 10000 else 10000)
        version = (major, *divmod(rest, 100))
    return ".".join(map(str, version[:3]))
