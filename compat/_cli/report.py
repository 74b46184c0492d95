"""The report: gathering it as data, and laying it out as a page."""

from __future__ import annotations

import json
import platform
import subprocess
import sys
from typing import Any

from .._versions.detection import detect
from .._versions.names import FRAMEWORKS
from .._versions.version import Version

_TIMEOUT_SECONDS = 300
# Each framework is imported in a child, because a broken one may crash and not raise.
_CHILD = (
    "import importlib, json, sys; sys.path[:] = json.loads(sys.argv[1]); "
    "importlib.import_module(sys.argv[2]).main(sys.argv[3])"
)


def gather(own_version: str, package_names: list[str]) -> dict[str, Any]:
    packages = {name: _described(name) for name in package_names}
    frameworks = {name: _framework(name) for name in FRAMEWORKS}
    is_ok = all(
        entry["status"] in ("ok", "missing")
        and all(check["ok"] for check in entry.get("checks", []))
        for entry in [*frameworks.values(), *packages.values()]
    )
    return {
        "tensor_compat": own_version,
        "python": platform.python_version(),
        "ok": is_ok,
        "frameworks": frameworks,
        "packages": packages,
    }


def render(report: dict[str, Any]) -> str:
    lines = [f"tensor-compat {report['tensor_compat']} on Python {report['python']}"]
    for name, entry in [*report["frameworks"].items(), *report["packages"].items()]:
        rows = [(key, entry[key]) for key in ("distribution", "build", "location") if entry[key]]
        rows += [
            (part.upper(), text or "none") for part, text in entry.get("built_with", {}).items()
        ]
        rows.append(("status", ": ".join(filter(None, [entry["status"], entry["cause"]]))))
        if entry["status"] == "missing" and name in FRAMEWORKS:
            rows.append(("to get it", f"pip install {name}"))
        adapters = [(a["capability"], a["adapter"], a["reason"]) for a in entry.get("adapters", [])]
        checks = [
            (c["name"], str(c["got"]), "ok" if c["ok"] else f"FAILED: expected {c['expected']}")
            for c in entry.get("checks", [])
        ]
        lines += ["", f"{name} {entry['version'] or ''}".rstrip(), *_aligned(rows, "  ")]
        for title, table in (("adapters", adapters), ("live check", checks)):
            if table:
                lines += [f"  {title}", *_aligned(table, "    ")]
    return "\n".join([*lines, "", "No problems found." if report["ok"] else "Problems found."])


def _aligned(rows: list[Any], indent: str) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows)]
    return [(indent + "  ".join(map(str.ljust, row, widths))).rstrip() for row in rows]


def _framework(name: str) -> dict[str, Any]:
    entry = {**_described(name), "adapters": [], "checks": [], "built_with": {}}
    return {**entry, **_probe(name)} if entry["version"] else entry


def _described(name: str) -> dict[str, Any]:
    found = detect(name)
    return {
        "version": found.version and str(found.version),
        "distribution": found.distribution,
        "build": found.version and _build_kind(found.version),
        "location": found.location,
        "status": found.status,
        "cause": found.cause,
    }


def _build_kind(version: Version) -> str:
    return "dev" if version.is_dev else "pre-release" if version.is_prerelease else "release"


def _probe(name: str) -> dict[str, Any]:
    module = f"{__package__}.live_check"
    command = [sys.executable, "-c", _CHILD, json.dumps(list(map(str, sys.path))), module, name]
    try:
        child = subprocess.run(
            command, capture_output=True, errors="replace", timeout=_TIMEOUT_SECONDS
        )
    except subprocess.TimeoutExpired:
        return {"status": "broken", "cause": f"it hung for {_TIMEOUT_SECONDS} seconds"}
    # The framework may print too, so the answer is known by its prefix.
    for line in child.stdout.splitlines():
        if line.startswith(module):
            answer: dict[str, Any] = json.loads(line[len(module) :])
            return answer
    last_words = child.stderr.strip().splitlines()[-1:]
    cause = ": ".join([f"loading it ended with exit code {child.returncode}", *last_words])
    return {"status": "broken", "cause": cause}
