"""How many planted faults the scan reports, with one in each file of ten real packages.

    python planted_faults.py [FOLDER...]    # by default it downloads PACKAGES

The fault goes before a random statement that is in no `try` body, and needs torch 2.4. The range is
torch>=2.1. A fault that is not reported is printed, since it may lie behind a real gate.
"""

import ast
import json
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PACKAGES = """accelerate==1.16.0 deepspeed==0.20.3 fairscale==0.4.13 kornia==0.10.0
    megatron-core==0.12.1 monai==1.6.2 peft==0.22.0 pytorch-lightning==2.6.6 timm==1.0.32
    torchmetrics==1.9.0""".split()
TYPE_CHECKING = ("TYPE_CHECKING", "typing.TYPE_CHECKING")
FAULT = "import torch as planted; planted.amp.custom_fwd"


def places(block, lines):
    """The statements that start a line, outside the body of any `try` or `if TYPE_CHECKING`."""
    for statement in block:
        is_first_on_its_line = not lines[statement.lineno - 1][: statement.col_offset].strip()
        is_elif = lines[statement.lineno - 1].lstrip().startswith("elif")
        if is_first_on_its_line and not is_elif and not getattr(statement, "decorator_list", None):
            yield statement
        never_runs = isinstance(statement, ast.If) and ast.unparse(statement.test) in TYPE_CHECKING
        for field in ("body", "orelse", "finalbody"):
            if not (field == "body" and (never_runs or isinstance(statement, ast.Try))):
                yield from places(getattr(statement, field, []), lines)
        for handler in getattr(statement, "handlers", []):
            yield from places(handler.body, lines)


def plant(path, draw):
    """The number of the new line, or None for a file with no statement."""
    lines = path.read_text(encoding="utf-8-sig").split("\n")
    body = ast.parse("\n".join(lines)).body
    futures = [each.lineno for each in body if getattr(each, "module", "") == "__future__"]
    choices = [each for each in places(body, lines) if each.lineno > max(futures, default=0)]
    if not choices:
        return None
    statement = draw.choice(choices)
    lines.insert(statement.lineno - 1, lines[statement.lineno - 1][: statement.col_offset] + FAULT)
    path.write_text("\n".join(lines), encoding="utf-8")
    return statement.lineno


def unreported(project):
    """How many faults were planted, and the places of those that the scan did not report."""
    draw = random.Random(0)
    lines = {path.relative_to(project): plant(path, draw) for path in sorted(project.rglob("*.py"))}
    planted = {(path, line) for path, line in lines.items() if line}
    scan = [sys.executable, "-m", "compat", "scan", "--no-cache", "--format", "json"]
    done = subprocess.run([*scan, "--requires", "torch>=2.1"], cwd=project, capture_output=True)
    reported = {(Path(each["path"]), each["line"]) for each in json.loads(done.stdout)["findings"]}
    return len(planted), sorted(planted - reported)


def main(folders):
    total = missed = 0
    for source in folders or PACKAGES:
        with tempfile.TemporaryDirectory() as scratch:
            project = Path(scratch, "project")
            if folders:
                shutil.copytree(source, project)
            else:
                install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target"]
                subprocess.run([*install, project, source], check=True)
            (project / "setup.cfg").touch()
            count, silent = unreported(project)
        print(f"{source}: {count - len(silent)} of {count}")
        print("".join(f"    {path}:{line}\n" for path, line in silent), end="", flush=True)
        total, missed = total + count, missed + len(silent)
    print(f"{total - missed} of {total}, {1 - missed / total:.2%} (>= 99.5%)")


if __name__ == "__main__":
    main(sys.argv[1:])
