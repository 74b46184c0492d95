import json
import os

import pytest

from helpers import TESTS
from scanning import FAULTY, can_fix, cases, command, write_files

NAME = ".compat-baseline.json"
PROJECT = {"pyproject.toml": "[project]\ndependencies = ['torch>=2.1']"}


def using(*names):
    return "import torch\n" + "".join(f"def f{n}(): {name}\n" for n, name in enumerate(names))


@pytest.fixture
def accepted(scan):
    files = {"b.py": using("torch.nn.RMSNorm"), "a.py": using(*["torch.amp.custom_fwd"] * 2)}
    lines = scan({**PROJECT, **files}, "--write-baseline", expect=0)
    assert lines[0] == "0 faults in 2 files; 3 in the baseline"
    return files


def test_the_format(accepted, tmp_path):
    findings = {
        "a.py": {"CP301": {"torch.amp.custom_fwd": 2}},
        "b.py": {"CP301": {"torch.nn.RMSNorm": 1}},
    }
    stored = {"findings": findings, "format": 1}
    assert (tmp_path / NAME).read_text() == json.dumps(stored, indent=2) + "\n"


def test_moving_lines_reopens_nothing(scan, accepted):
    scan({"a.py": "\n\n" + accepted["a.py"]}, expect=0)
    scan({}, "a.py", expect=0)


@pytest.mark.parametrize("count", [3, 9])
def test_a_further_use_of_a_name_is_shown_wherever_it_stands(scan, accepted, count):
    lines = scan({"a.py": using(*["torch.amp.custom_fwd"] * count)})
    assert [int(line.split(":")[1]) for line in lines[:count]] == list(range(2, count + 2))
    assert lines[0].endswith(f"(the baseline accepts 2 of the {count} in this file)")
    assert lines[count].startswith(f"{count - 2} fault")
    assert lines[count].endswith(" in 2 files; 3 in the baseline")


@cases(
    {
        "no known release": ("torch>=2.99", []),
        "no lower bound": ("torch", []),
        "no range": ("numpy", []),
        "a narrower flag": ("torch>=2.1", ["--requires", "torch>=2.4"]),
        "other codes": ("torch>=2.1", ["--select", "CP1"]),
    }
)
def test_writing_keeps_what_the_run_did_not_check(scan, accepted, tmp_path, case):
    declared, flags = case
    before = (tmp_path / NAME).read_text()
    project = {"pyproject.toml": f"[project]\ndependencies = ['{declared}']"}
    assert "can go" not in scan(project, *flags, expect=0)[0]
    scan({}, "--write-baseline", *flags, expect=0)
    assert (tmp_path / NAME).read_text() == before


@pytest.mark.parametrize("flags", [[], ["--requires", "torch>=2.1"]], ids=["declared", "a flag"])
def test_writing_drops_what_was_mended(scan, accepted, tmp_path, flags):
    scan({"a.py": ""}, "--write-baseline", *flags, expect=0)
    assert list(json.loads((tmp_path / NAME).read_text())["findings"]) == ["b.py"]


def test_writing_drops_what_the_projects_own_floor_has_ended(scan, accepted, tmp_path):
    scan(
        {"pyproject.toml": "[project]\ndependencies = ['torch>=2.4']"}, "--write-baseline", expect=0
    )
    assert json.loads((tmp_path / NAME).read_text())["findings"] == {}


def test_a_gate_and_a_dependency_keep_their_entries(scan, tmp_path):
    findings = {"a.py": {"CP108": {"torch": 1}}, "<absent.module>": {"CP301": {"torch.compile": 1}}}
    files = {"a.py": "import torch\ntorch.__version__.startswith('2.1')"}
    files[NAME] = json.dumps({"format": 1, "findings": findings})
    scan(files, "--write-baseline", "--deps", "--requires", "torch>=2.2,<2.5", expect=0)
    assert json.loads((tmp_path / NAME).read_text())["findings"] == findings


def test_the_file_that_release_0_4_wrote_opens_whole(scan, tmp_path):
    stored = TESTS / "data" / "baseline-format1"
    write_files(tmp_path, {**PROJECT, NAME: (stored / "baseline.json").read_bytes()})
    lines = scan({"a.py": (stored / "code.txt").read_bytes()}, "--suggest", expect=0)
    assert next(line for line in lines if "baseline" in line).endswith("; 9 in the baseline")


@can_fix
def test_a_fix_mends_a_gate_that_is_in_the_baseline(scan, tmp_path):
    scan({**PROJECT, "a.py": FAULTY}, "--write-baseline", expect=0)
    assert scan({}, "--fix", expect=0)[0].endswith("1 fixed; 1 in the baseline can go")


def test_another_file_has_no_share_in_an_entry(scan, accepted):
    assert scan({"c.py": accepted["b.py"]})[0].startswith("c.py:")


def test_the_summary_counts_what_can_go(scan, accepted, tmp_path):
    (tmp_path / "b.py").unlink()
    lines = scan({"a.py": using("torch.amp.custom_fwd")}, expect=0)
    assert lines[0] == "0 faults in 1 file; 1 in the baseline; 2 in the baseline can go"


def test_a_scan_of_one_file_keeps_the_entries_of_the_others(scan, accepted, tmp_path):
    assert "can go" not in scan({}, "a.py", expect=0)[0]
    scan({"a.py": ""}, "a.py", "--write-baseline", expect=0)
    assert list(json.loads((tmp_path / NAME).read_text())["findings"]) == ["b.py"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_how_it_is_saved_changes_nothing(scan, accepted, tmp_path, encoding):
    text = (tmp_path / NAME).read_text().replace("\n", "\r\n")
    scan({NAME: text.encode(encoding)}, expect=0)


def refusal(folder, *flags):
    return command(folder, "scan", *flags, expect=2).stderr


@cases(
    {
        "cut short": ('{"format": 1, "findi', "cannot be read"),
        "a merge conflict": ("<<<<<<< HEAD\n{}", "cannot be read"),
        "no format": ('{"findings": {}}', "damaged"),
        "a list": ("[]", "damaged"),
        "a bad count": ('{"format": 1, "findings": {"a": {"CP301": {"x": "2"}}}}', "damaged"),
        "newer": ('{"format": 2}', "format 2, so it needs a newer tensor-compat"),
    }
)
def test_one_that_cannot_be_trusted_is_refused_by_name(tmp_path, case):
    text, cause = case
    write_files(tmp_path, {**PROJECT, "a.py": "", NAME: text})
    for flags in ([], ["--write-baseline"]):
        message = refusal(tmp_path, *flags)
        assert NAME in message and cause in message
    assert (tmp_path / NAME).read_text() == text


def test_it_is_not_written_from_a_scan_that_missed_a_file(accepted, tmp_path):
    before = (tmp_path / NAME).read_text()
    write_files(tmp_path, {"a.py": "def ("})
    assert "no baseline was written: a.py" in refusal(tmp_path, "--write-baseline")
    assert (tmp_path / NAME).read_text() == before


def test_it_is_written_as_safely_as_a_fix(accepted, tmp_path):
    os.link(tmp_path / NAME, tmp_path / "twin")
    assert "hard links" in refusal(tmp_path, "--write-baseline")
