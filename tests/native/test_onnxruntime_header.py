"""ONNXRUNTIME_ROOT names one or more installs, each with include/ and lib/, like PATH."""

import os
import re
import sys
from pathlib import Path

import pytest

from helpers import ROOT, STRICT_COMPILER, run

pytestmark = [pytest.mark.native, pytest.mark.slow]
INSTALLS = os.environ.get("ONNXRUNTIME_ROOT", "").split(os.pathsep)


@pytest.fixture(params=INSTALLS, ids=os.path.basename)
def install(request):
    assert request.param, "set ONNXRUNTIME_ROOT to an onnxruntime C++ install: see docs/cpp.md"
    return Path(request.param).resolve()


@pytest.mark.parametrize("standard", [17, 20])  # onnxruntime's own header needs 17
def test_every_kind_of_value(install, standard, tmp_path):
    [header] = install.glob("include/**/onnxruntime_cxx_api.h")
    source, program, lib = (
        Path(__file__).with_name("ort_probe.cpp"),
        tmp_path / "probe",
        install / "lib",
    )
    flags = [f"-std=c++{standard}", "-isystem", header.parent, f"-L{lib}", f"-Wl,-rpath,{lib}"]
    run([*STRICT_COMPILER, *flags, source, "-o", program, "-lonnxruntime"])
    lines = [line.split("|") for line in run([program]).stdout.splitlines()]
    answers = {what: rest for what, *rest in lines}

    for what, kind in [
        ("STRING", "string"),
        ("null", "null"),
        ("sequence", "sequence"),
        ("sparse", "sparse"),
    ]:
        assert [kind in message for message in answers.pop(what)] == [True, True]
    assert (answers.pop("scalar"), answers.pop("empty")) == (["4", "4"], ["4", "0"])
    if int(answers.pop("api")[0]) >= 24:
        assert answers.pop("bits") == ["2", "2"]
    assert answers.pop("float6") == ["6", "6"]
    assert len(answers) >= 19
    for name, sizes in answers.items():
        bits = {"FLOAT": 32, "DOUBLE": 64, "BOOL": 8}.get(name) or int(re.search(r"\d+", name)[0])
        assert list(map(int, sizes)) == [-(-bits // 8), -(-9 * bits // 8)], name


def test_the_cmake_example(install, tmp_path):
    settings = [f"-DCMAKE_PREFIX_PATH={install}", f"-DPython_EXECUTABLE={sys.executable}"]
    run(["cmake", "-S", ROOT / "examples" / "cmake", "-B", tmp_path, *settings])
    run(["cmake", "--build", tmp_path])
    assert run([tmp_path / "ort_sizes"]).stdout == "3x3 int4: 5 bytes\n"
