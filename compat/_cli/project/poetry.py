"""Poetry's own notation for dependencies, as standard requirements."""

from __future__ import annotations

import re
from typing import Any

from packaging.version import Version


def requirements(name: str, entry: dict[str, Any]) -> list[str]:
    """From an entry such as {version = "^2.1", python = "<3.12"}."""
    markers = [f"({entry['markers']})"] if "markers" in entry else []
    if "platform" in entry:
        markers.append(f"sys_platform == '{entry['platform']}'")
    by_python = list(filter(None, map(_as_a_marker, pythons(str(entry.get("python", ""))))))
    if by_python:
        markers.append(f"({' or '.join(by_python)})")
    alternatives = specifiers(str(entry.get("version", "")))
    if len(alternatives) > 1:  # a line with a marker is one of several alternatives
        markers.append("python_version >= '0'")
    suffix = f"; {' and '.join(markers)}" if markers else ""
    if "url" in entry:
        return [f"{name} @ {entry['url']} {suffix}"]
    return [name + specifier + suffix for specifier in alternatives]


def pythons(constraint: str) -> list[str]:
    """`specifiers` for Python itself, where "3.10" means any 3.10."""
    return [
        re.sub(r"(?<=[=!]=)\d+(\.\d+)?(?![\d.])", r"\g<0>.*", specifier)
        for specifier in specifiers(constraint)
    ]


def _as_a_marker(specifier: str) -> str:
    clauses = re.findall(r"([<>=!~]+)([^,]+)", specifier)
    return " and ".join(f"python_full_version {sign} '{version}'" for sign, version in clauses)


def specifiers(constraint: str) -> list[str]:
    """Poetry's "^2.1 || ~1.13" as the specifiers [">=2.1,<3", ">=1.13,<1.14"]."""
    alternatives = []
    constraint = re.sub(r"\.[xX*](\.[xX*])*", ".*", constraint)  # "2.x" is "2.*"
    for alternative in re.split(r"\|+", constraint):
        clauses = []
        for sign, version in re.findall(r"([<>=!~^]*)\s*(\d[\w.*+]*)", alternative):
            if sign not in ("", "=", "==", "!="):  # only these take a label such as +cpu
                version = version.partition("+")[0]
            if sign in ("^", "~"):
                clauses += [f">={version}", f"<{_next_release(sign, version)}"]
            else:
                clauses.append(("==" if sign in ("", "=") else sign) + version)
        alternatives.append(",".join(clauses))
    return alternatives


def _next_release(sign: str, version: str) -> str:
    """A caret keeps the first number that is not 0, and a tilde the first two numbers."""
    numbers = Version(version.rstrip(".*")).release
    first_nonzero = next(
        (place for place, number in enumerate(numbers) if number), len(numbers) - 1
    )
    last = first_nonzero if sign == "^" else min(1, len(numbers) - 1)
    return ".".join(map(str, [*numbers[:last], numbers[last] + 1]))
