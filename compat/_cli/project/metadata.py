"""What each kind of packaging file declares. No file is ever run."""

from __future__ import annotations

import configparser
from pathlib import Path, PurePath
from typing import Any, Iterator, NamedTuple

from ..._errors import CompatValueError
from ..disk import remembered
from ..releases import ranges
from . import built_metadata, poetry
from .requirement_files import main_files, other_files, read_text, requirements_in
from .settings import Project, strings_at, table_at
from .setup_script import SetupScript


class Metadata(NamedTuple):
    source: str  # as the summary names it
    dependencies: list[list[str]]  # alternatives, as the branches of a setup.py are
    extras: dict[str, list[str]]
    requires_python: str = ""  # with "||" between alternatives


def metadata_of(project: Project) -> Iterator[Metadata]:
    """From each file in turn, best first. A later file is read only if it is asked for."""
    readers = [
        ("pyproject.toml", _project_table),
        ("pyproject.toml", _dynamic_files),
        ("pyproject.toml", _poetry),
        ("setup.cfg", _setup_cfg),
        ("setup.py", _setup_py),
        ("setup.py", _files_of_setup_py),
        ("setup.py", _strings_of_setup_py),
    ]
    for name, read in readers:
        try:
            if (project.root / name).is_file():
                yield read(project)
        except (OSError, ValueError, SyntaxError, configparser.Error) as error:
            raise CompatValueError(f"{project.root / name}: {error}") from None
    # What a build wrote may be stale, so it comes last, and never beside the list it came from.
    if "dependencies" not in table_at(project.pyproject, "project"):
        for path in built_metadata.files_in(project.root):
            yield _built(path, project.root)


def _project_table(project: Project) -> Metadata:
    table = table_at(project.pyproject, "project")
    extras = table_at(table, "optional-dependencies")
    return Metadata(
        source="pyproject.toml",
        dependencies=[strings_at(table, "dependencies")],
        extras={name: strings_at(extras, name) for name in extras},
        requires_python=str(table.get("requires-python", "")),
    )


def _dynamic_files(project: Project) -> Metadata:
    """setuptools' `dependencies = {file = [...]}`."""

    def files_of(entry: dict[str, Any]) -> list[str]:
        files = entry.get("file")
        return [files] if isinstance(files, str) else strings_at(entry, "file")

    dynamic = table_at(project.pyproject, "tool", "setuptools", "dynamic")
    files = files_of(table_at(dynamic, "dependencies"))
    extras = table_at(dynamic, "optional-dependencies")
    return Metadata(
        source=f"{', '.join(files)} by way of pyproject.toml" if files else "pyproject.toml",
        dependencies=[_in_files(project.root, files)],
        extras={name: _in_files(project.root, files_of(table_at(extras, name))) for name in extras},
    )


def _in_files(root: Path, names: list[str]) -> list[str]:
    return [line for name in names for line in requirements_in(root / name.strip())]


def _poetry(project: Project) -> Metadata:
    table = table_at(project.pyproject, "tool", "poetry")
    required: list[str] = []
    optional: dict[str, list[str]] = {}
    python = ""
    main_group = table_at(table, "group", "main", "dependencies")
    for name, declared in {**table_at(table, "dependencies"), **main_group}.items():
        for entry in declared if isinstance(declared, list) else [declared]:
            entry = entry if isinstance(entry, dict) else {"version": entry}
            if name == "python":
                python = "||".join(poetry.pythons(str(entry.get("version", ""))))
            elif entry.get("optional"):
                optional.setdefault(name, []).extend(poetry.requirements(name, entry))
            else:
                required += poetry.requirements(name, entry)
    extras = table_at(table, "extras")
    by_extra = {
        extra: [line for name in strings_at(extras, extra) for line in optional.get(name, [])]
        for extra in extras
    }
    return Metadata("Poetry's table in pyproject.toml", [required], by_extra, python)


def _setup_cfg(project: Project) -> Metadata:
    parser = configparser.ConfigParser(
        interpolation=None, inline_comment_prefixes="#", strict=False
    )
    parser.read_string("\n".join(read_text(project.root / "setup.cfg").splitlines()))

    def listed(value: str) -> list[str]:
        if value.strip().startswith("file:"):
            return _in_files(project.root, value.partition(":")[2].split(","))
        return value.splitlines() if "\n" in value else value.split(";")

    def option(name: str) -> str:
        """setuptools takes a dash for an underscore."""
        dashed = parser.get("options", name.replace("_", "-"), fallback="")
        return parser.get("options", name, fallback=dashed)

    section = "options.extras_require"
    extras = parser.items(section) if parser.has_section(section) else []
    return Metadata(
        source="setup.cfg",
        dependencies=[listed(option("install_requires"))],
        extras={name: listed(value) for name, value in extras},
        requires_python=option("python_requires"),
    )


@remembered
def _setup_script(root: Path) -> SetupScript:
    return SetupScript(root / "setup.py")


def _setup_py(project: Project) -> Metadata:
    script = _setup_script(project.root)
    extras = script.table(script.given("extras_require"))
    return Metadata(
        source="setup.py",
        dependencies=script.alternatives(script.given("install_requires")),
        extras={name: script.strings(values) for name, values in extras.items()},
        requires_python="".join(script.strings(script.given("python_requires"))[:1]),
    )


def _built(path: Path, root: Path) -> Metadata:
    by_extra: dict[str, list[str]] = {}
    for extra, requirement in built_metadata.requirements_in(path):
        by_extra.setdefault(extra, []).append(requirement)
    return Metadata(path.relative_to(root).as_posix(), [by_extra.pop("", [])], by_extra)


def _files_of_setup_py(project: Project) -> Metadata:
    """The requirements files that it names, and so presumably reads."""
    root = project.root
    named = {PurePath(text).name for text in _strings_for_users(project)}
    for files in (main_files(root), other_files(root)):
        read = [path for path in files if path.name in named]
        if read:
            shown = ", ".join(path.relative_to(root).as_posix() for path in read)
            return Metadata(shown, [requirements_in(path) for path in read], {})
    return Metadata("setup.py", [], {})


def _strings_of_setup_py(project: Project) -> Metadata:
    """For requirements that it computes."""
    bounds = filter(_has_a_bound, _strings_for_users(project))
    return Metadata("the strings of setup.py", [[text] for text in bounds], {})


def _strings_for_users(project: Project) -> list[str]:
    """The strings of setup.py, without those for its tests, its build, and its extras."""
    script = _setup_script(project.root)
    extras = script.table(script.given("extras_require")).values()
    left_out = [node for nodes in extras for node in nodes]
    left_out += script.given("tests_require") + script.given("setup_requires")
    return script.other_strings(left_out)


def _has_a_bound(text: str) -> bool:
    """A bare "torch" may be a keyword, and "torch is missing" a message."""
    try:
        line = ranges.line_of(text) if ranges.framework_named(text) else None
    except ValueError:
        return False
    return bool(line and line.specifier)
