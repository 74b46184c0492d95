"""Running the scan as a user does, on files in a folder of their own."""

import json

import pytest

from helpers import python_command, run

FAULTY = "import torch\nx = 'é', torch.version.cuda >= '11.0'"
RIGHT = "size = t.numel() * t.element_size()\n"


@pytest.fixture
def scan(tmp_path):
    def scanned(files, *arguments, expect=1):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        command = python_command("-m", "compat", "scan", *(arguments or ["."]))
        done = run(command, expect=expect, cwd=tmp_path)
        assert done.stderr == ""
        return json.loads(done.stdout) if "json" in arguments else done.stdout.splitlines()

    return scanned
