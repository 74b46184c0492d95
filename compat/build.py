"""Helpers for building C++ extensions. None of them imports a framework."""

from __future__ import annotations

import os
from typing import List, Optional, Tuple

from ._errors import CompatImportError
from ._scalars.reading import read_flag
from ._versions.detection import detect
from ._versions.gates import usable_version
from ._versions.names import FRAMEWORKS
from ._versions.version import Bound, as_bound

__all__ = ["check_runtime", "define_macros", "include_dir"]


def include_dir() -> str:
    """The folder to put on the include path, for `#include <tensor_compat/torch.h>`.

    >>> import os
    >>> os.path.exists(os.path.join(compat.build.include_dir(), "tensor_compat", "torch.h"))
    True
    """
    return os.path.join(os.path.dirname(os.path.abspath(__file__)), "include")


def define_macros() -> List[Tuple[str, Optional[str]]]:
    """`COMPAT_<FRAMEWORK>_VERSION` as `Version.code` for each installed framework, for setuptools.

    >>> with compat.testing.override_version("torch", "2.1.0.dev20230905"):
    ...     compat.build.define_macros()[0]
    ('COMPAT_TORCH_VERSION', '9999999999')
    """
    macros: list[tuple[str, str | None]] = []
    for name in FRAMEWORKS:
        version = usable_version(name, stacklevel=2)
        if version is not None:
            macros.append((f"COMPAT_{name.upper()}_VERSION", str(version.code)))
    return macros


def check_runtime(name: str, built_against: Bound, *, allow_newer: bool = False) -> None:
    """Raise an ImportError unless the installed major.minor is the one an extension was built for.

    Call it before importing the extension. A dev build counts as its own release here.

    Args:
        allow_newer: Accept a later release too. That is right for an extension that uses only
            torch's stable ABI, or onnxruntime's C API.

    >>> with compat.testing.override_version("torch", "2.4.1"):
    ...     compat.build.check_runtime("torch", "2.4.0+cu121")
    """
    built, allow_newer = as_bound(built_against), read_flag(allow_newer, "allow_newer")
    found = detect(name)
    if found.version is None:
        raise CompatImportError(
            f"this extension was built for {name} {built}, but {name} is {found.status} "
            f"({found.cause}): install that release, or rebuild the extension"
        )
    running, wanted = found.version.release[:2], built.release[:2]
    if running < wanted or (running > wanted and not allow_newer):
        raise CompatImportError(
            f"this extension was built for {name} {built}, but {name} {found.version} is "
            "installed: rebuild the extension"
        )
