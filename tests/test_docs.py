"""The manual's examples run, and its tables agree with the code."""

import doctest
import re
import runpy
import shlex
import sys
import textwrap

import pytest

import compat
import onnx_models
from compat._cli.scan.rules.codes import CODES
from helpers import ROOT, public_objects, torch_values
from releases import needs, require
from scanning import command

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def read(path):
    return path.read_text(encoding="utf-8")


def table(page, first_heading):
    text = read(ROOT / "docs" / page)
    lines = text[text.index(f"\n| {first_heading}") :].strip().split("\n\n")[0].splitlines()
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines[2:]]


def check_examples(text, name):
    """Examples may assume these names: `session` returns its float input x as y.

    Each runs wherever the frameworks that it uses are installed.
    """
    names = {"compat": compat}
    code = "".join(example.source for example in doctest.DocTestParser().get_examples(text))
    asked_about = re.findall(r'(?:at_least|matches|detect|require)\("(\w+)"', code)
    asked_about += re.findall(r'convert_dtype\([^)]*\)?", "(\w+)"', code)
    code = " ".join([re.sub(r'#.*|"[^"]*"', "", code), *asked_about])
    for alias, module in [("torch", "torch"), ("np", "numpy"), ("onnxruntime", "onnxruntime")]:
        if re.search(rf"\b{alias}\b", code):
            names[alias] = require(module)
    if "session" in code:
        require("onnxruntime")
        names["session"] = onnx_models.identity(onnx_models.FLOAT)
    if "io_binding" in code:
        needs("OrtValue")
    examples = doctest.DocTestParser().get_doctest(text, names, name, None, 0)
    failed, attempted = doctest.DocTestRunner(verbose=False).run(examples)
    assert attempted > 0
    assert failed == 0


@pytest.mark.parametrize("name", public_objects())
def test_every_public_name_has_an_example_that_runs(name):
    check_examples(public_objects()[name].__doc__, name)


@pytest.mark.parametrize("page", [p for p in PAGES if "```pycon" in read(p)], ids=lambda p: p.name)
def test_sessions_in_the_manual(page):
    check_examples("\n".join(re.findall(r"(?s)```pycon\n(.*?)```", read(page))), page.name)


@each_page
def test_other_code_runs_or_is_quoted_from_a_tested_file(page):
    blocks = re.findall(r"(?s)(?:<!-- from (\S+) -->\n)?```(?:python|cmake)\n(.*?)```", read(page))
    for source, code in blocks:
        if source:
            quoted = [textwrap.indent(code, " " * depth) for depth in range(0, 20, 4)]
            assert any(each in read(ROOT / source) for each in quoted)
        else:
            exec(code, {})


@each_page
def test_links_and_names_exist(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]+)#?([^)]*)\)", read(page)):
        assert (page.parent / path).exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", read(page.parent / path))
            assert anchor in [
                re.sub(r"[?`]", "", each).lower().replace(" ", "-") for each in headings
            ]
    for name in re.findall(r"\bcompat\.([\w.]+)\(", read(page)):
        assert name in public_objects()
    assert page.name == "README.md" or f"({page.relative_to(ROOT)})" in read(PAGES[0])


@pytest.mark.parametrize("page", [*PAGES, ROOT / "tox.ini"], ids=lambda page: page.name)
def test_generated_parts_are_current(page):
    generator = runpy.run_path(str(ROOT / "scripts" / "generate_docs.py"))
    assert generator["regenerated"](read(page)) == read(page), "run scripts/generate_docs.py"


@pytest.mark.parametrize(
    "page", [p for p in PAGES if "```console" in read(p)], ids=lambda p: p.name
)
def test_the_commands_in_the_manual_print_what_it_shows(page, tmp_path):
    (tmp_path / "src").mkdir()
    code = "import torch\n\n\n\n\n\n@torch.amp.custom_fwd(device_type='cuda')\ndef forward(): ..."
    (tmp_path / "src" / "amp.py").write_text(code)
    if page.name == "scan.md":
        (tmp_path / "src" / "amp.py").write_text(
            "import torch\nif torch.version.cuda >= '12.8': ..."
        )
    sessions = "".join(re.findall(r"(?s)```console\n(.*?)```", read(page)))
    for line, shown in re.findall(r"(?m)^\$ tensor-compat (.*)\n((?:[^$].*\n)*)", sessions):
        arguments = shlex.split(line.partition(" > ")[0])
        printed = command(tmp_path, *arguments).stdout
        if sys.version_info < (3, 8):  # which cannot run --fix, and so is not told to
            shown = shown.replace("Run again with --fix to rewrite 1 gate. ", "")
        assert printed == shown or (" > " in line and printed.startswith("[tox]"))


def test_the_reference_has_every_public_name():
    assert set(re.findall(r"(?m)^### (.*)", read(ROOT / "docs" / "api.md"))) == {*public_objects()}


@pytest.mark.parametrize("code", CODES)
def test_each_rule_of_the_scan_has_an_example_that_it_reports(findings, code):
    section = re.search(rf"(?s)### {code}:(.*?)```diff\n(.*?)```", read(ROOT / "docs" / "scan.md"))
    named_range = re.search(r"With `(torch[<>=].*?)`", section[1])
    for side, codes in (("-", [code]), ("+", [])):
        lines = [line[1:] for line in section[2].splitlines() if line[0] in (side, " ")]
        header = "import compat, torch\nfrom packaging.version import parse"
        text = "\n".join([header, *lines])
        found = findings(text, "--suggest", requires=named_range and named_range[1])
        assert [each[:5] for each in found] == codes


@pytest.mark.parametrize("row", table("versions.md", "Installed"), ids=str)
def test_the_policy_table(row):
    installed, bound, *answers = row
    version = compat.parse_version(installed)
    found = [version.at_least(bound, policy=policy) for policy in ("newest", "base", "strict")]
    assert found == [answer == "yes" for answer in answers]


@pytest.mark.parametrize("row", table("sizes.md", "Value"), ids=lambda row: row[0])
def test_the_worked_sizes(row):
    described, *sizes = row
    names = {"torch": require("torch"), "np": require("numpy")}
    if "meta" in described:
        torch_values().make("meta")
    if described.startswith("`"):
        value = eval(described.strip("`"), names)
    else:
        value = torch_values().make(described.split(",")[0])
    found = compat.byte_size(value), compat.dense_bytes(value), compat.storage_bytes(value)
    assert found == tuple(map(int, sizes))
