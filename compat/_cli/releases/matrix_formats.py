"""Writing the rows of a matrix as a tox.ini, or as JSON."""

from __future__ import annotations

import json
import re
from typing import Iterator, NamedTuple

from ..._errors import CompatValueError, quote
from .matrix import Row, Wheel

_TOX = """\
[tox]
# virtualenv no longer makes environments for old Pythons. uv does.
requires = tox-uv
{names}

[testenv]
# Without this, installing the project may replace the release that a row pins.
constrain_package_deps = true
{shared}commands = pytest {{posargs}}
"""


class TestRequirements(NamedTuple):
    """What the project's tests need installed, beside the project itself."""

    extras: list[str]
    groups: dict[str, list[str]]  # each with its requirements
    files: list[str]
    is_packaged: bool  # otherwise the project runs from its folder


def rendered(rows: list[Row], needs: TestRequirements, style: str) -> str:
    if style == "tox":
        return _as_tox(rows, needs)
    kinds = {"extras": needs.extras, "groups": list(needs.groups), "files": needs.files}
    listed = {kind: names for kind, names in kinds.items() if names}
    records = [
        {"name": row.name, "python": row.python, "requirements": row.requirements, **listed}
        for row in rows
    ]
    if style == "github":  # on one line, as $GITHUB_OUTPUT takes it
        return json.dumps({"include": records})
    return json.dumps(records, indent=2)


def _as_tox(rows: list[Row], needs: TestRequirements) -> str:
    for name in [*needs.extras, *needs.files]:
        if not re.fullmatch(r"[\w./-]+", name):  # tox reads braces, colons and spaces as its own
            raise CompatValueError(f"{quote(name)} cannot be written into a tox.ini: rename it")
    # tox installs its `dependency_groups` with no constraint, so they are listed beside the pins.
    in_groups = [
        _as_tox_text(requirement) for group in needs.groups.values() for requirement in group
    ]
    shared = _setting("extras", needs.extras) + "\n" if needs.extras else ""
    if not needs.is_packaged:
        shared += "package = skip\nset_env = PYTHONPATH = {tox_root}\n"
    sections = [_TOX.format(names=_setting("env_list", [row.name for row in rows]), shared=shared)]
    for row in rows:
        lines = [f"[testenv:{row.name}]"]
        if row.python.count(".") == 2:
            lines.append(f"base_python = python{row.python}")
        files = [f"-r {path}" for path in needs.files]
        lines.append(_setting("deps", ["pytest", *row.requirements, *in_groups, *files]))
        checks = [check for wheel in row.wheels for check in _checks(wheel, row.python)]
        sections.append("\n".join([*lines, _setting("commands_pre", checks), ""]))
    return "\n".join(sections).rstrip()


def _as_tox_text(requirement: str) -> str:
    if not requirement.isprintable() or re.search(r"[{}#\\]|: |^\s*-", requirement):
        raise CompatValueError(f"{quote(requirement)} cannot be written into a tox.ini")
    return requirement


def _setting(key: str, values: list[str]) -> str:
    return "\n    ".join([f"{key} =", *values])


def _checks(wheel: Wheel, python: str) -> Iterator[str]:
    """Commands that fail unless the row's own release is what is installed."""
    metadata = "importlib_metadata" if python.startswith("3.7") else "importlib.metadata"
    sources = [f"import {metadata} as m; v = m.version('{wheel.distribution}')"]
    if wheel.distribution != wheel.framework:  # another distribution may have overwritten its files
        sources.append(f"from {wheel.framework} import __version__ as v")
    for source in sources:
        test = f"v.split('+')[0].split('.post')[0] == '{wheel.version}'"
        message = f"'this row has {wheel.distribution} ' + v"
        yield f'python -c "{source}; assert {test}, {message}"'
