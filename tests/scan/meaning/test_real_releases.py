"""The installed torch is the judge: a package has a fault exactly if running it fails."""

import json

import pytest
from small_packages import CLEAN, FAULTY, FROM_OLDER, package

from helpers import run_code
from releases import is_from, require
from scanning import write_files

CASES = {
    **{name: ("1.0", code) for name, code in CLEAN.items()},
    **{name: ("1.0", code) for name, (_, code) in FAULTY.items()},
    **{name: (oldest, code) for name, (oldest, _, code) in FROM_OLDER.items()},
}
CASES["an operator"] = (
    "1.3",
    CASES["an operator"][1],
)  # older releases cannot list their operators
# Each case gets a fork of a process that has imported torch and nothing else.
RUN_EACH = """
import json, os, sys, traceback, warnings
import torch
warnings.simplefilter("ignore")
failures = {}
for name in os.listdir(FOLDER):
    reader, writer = os.pipe()
    if not os.fork():
        sys.path.insert(0, os.path.join(FOLDER, name))
        try:
            getattr(__import__("pkg"), "run", list)()
        except (Exception, SystemExit):
            os.write(writer, traceback.format_exc()[-2000:].encode())
        os._exit(0)
    os.close(writer)
    assert os.wait()[1] == 0
    failures[name] = os.read(reader, 4000).decode()
print("\\n" + json.dumps(failures))
"""


@pytest.fixture(scope="module")
def failures(tmp_path_factory):
    """What running each package raised, or "" if it ran."""
    require("torch")
    folder = tmp_path_factory.mktemp("packages")
    for name, (_, code) in CASES.items():
        write_files(folder / name, package(code))
    return json.loads(run_code(f"FOLDER = {str(folder)!r}{RUN_EACH}").splitlines()[-1])


@pytest.mark.parametrize("name", CASES)
def test_a_package_has_a_fault_exactly_if_it_fails(findings, failures, name):
    oldest, code = CASES[name]
    version = require("torch").__version__.partition("+")[0]
    if not is_from("torch", oldest):
        pytest.skip(f"torch {version} lacks the class, argument or list that this case starts from")
    found = findings(package(code), "--select", "CP301,CP302,CP305", requires=f"torch=={version}")
    assert bool(found) == bool(failures[name]), (found, failures[name])
