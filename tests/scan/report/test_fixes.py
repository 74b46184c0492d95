import ast
import sys
import textwrap
from types import SimpleNamespace

import pytest
from packaging.version import parse

import compat.testing
from helpers import run
from scanning import FAULTY, can_fix, cases, command, files_in, on_posix

HEADER = "import torch\nfrom packaging.version import parse\n"
PARTS = "major, minor = map(int, torch.__version__.split('.')[:2])\n"
BASE = 'policy="base"'


def test_old_pythons_refuse_before_changing_anything(tmp_path):
    (tmp_path / "a.py").write_bytes(FAULTY.encode())
    is_old = sys.version_info < (3, 8)
    done = command(tmp_path, "scan", "--fix", expect=2 * is_old)
    assert ("need Python 3.8" in done.stderr) == is_old
    assert ((tmp_path / "a.py").read_bytes() == FAULTY.encode()) == is_old


@can_fix
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "latin-1"])
def test_a_fix_keeps_everything_else(scan, tmp_path, encoding, line_end):
    def saved(added, first, second):
        text = f'''# coding: {encoding.replace("-sig", "")}
"""Café."""
from __future__ import annotations
import torch  # kept
{added}
a = "é", {first}  # é
if (  # why
    {second}
):\f pass'''
        return text.replace("\n", line_end).encode(encoding)

    before = saved("", "torch.version.cuda >= '11.0'", "torch.version.cuda\n    < '12.1'")
    gates = 'compat.at_least("torch.cuda", "11.0")', 'not compat.at_least("torch.cuda", "12.1")'
    after = saved("import compat\n", *gates)
    assert scan({"a.py": before}, "--fix", expect=0)[0] == "0 faults in 1 file; 2 fixed"
    assert (tmp_path / "a.py").read_bytes() == after
    assert scan({}, "--fix", "--suggest", expect=0) == ["0 faults and 0 suggestions in 1 file"]


@can_fix
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("float(torch.version.cuda) >= 11.8", 'compat.at_least("torch.cuda", "11.8")'),
        (PARTS + "major >= 1 and minor >= 9", PARTS + f'compat.at_least("torch", "1.9", {BASE})'),
        ("torch.__version__ <= '2.4.0'", f'compat.matches("torch", "<=2.4.0", {BASE})'),
        ("torch.__version__.startswith('2.1')", f'compat.matches("torch", "==2.1.*", {BASE})'),
        (
            "1 if'2.1'in torch.__version__ else 2",
            f'1 if compat.matches("torch", "==2.1.*", {BASE}) else 2',
        ),
    ],
)
def test_each_kind_of_fix(scan, tmp_path, before, after):
    scan({"a.py": f"{HEADER}import compat\n{before}"}, "--fix", "--select", "CP1", expect=0)
    assert (tmp_path / "a.py").read_text() == f"{HEADER}import compat\n{after}"


@can_fix
@pytest.mark.parametrize(
    "code",
    [
        "parse(torch.__version__) <= parse('2.4')",  # that release, or its series?
        "is_torch_version('>', '2.2.0')",
        "'11.0' <= torch.version.cuda < x",
        "(torch.version.cuda  # why\n    >= '11.0')",
        "f\"{torch.version.cuda >= '11.0'}\"",
        "def f(v):\n    return v >= '11.0'\nf(torch.version.cuda)",
        "v = x\nif y:\n    v = torch.version.cuda\nv >= '11.0'",
        "from . import compat\ntorch.version.cuda >= '11.0'",
        "def f(compat):\n    return torch.version.cuda >= '11.0'",
    ],
)
def test_what_is_not_certain_stays_and_fails(scan, tmp_path, code):
    scan({"a.py": HEADER + code}, "--fix", "--suggest")
    assert (tmp_path / "a.py").read_text() == HEADER + code


@can_fix
def test_a_projects_own_compat_is_not_shadowed(scan, tmp_path):
    scan({"src/a.py": FAULTY, "src/compat.py": ""}, "--fix")
    assert (tmp_path / "src" / "a.py").read_bytes() == FAULTY.encode()


@can_fix
def test_only_what_is_listed_is_fixed(scan, tmp_path):
    code = f"{HEADER}torch.__version__ >= '2.1'\ntorch.version.cuda < '11.0'  # compat: ignore\n"
    code += "float(torch.version.cuda) >= 11.8\n"
    scan({"a.py": code}, "--fix", "--ignore", "CP102", expect=0)
    assert (tmp_path / "a.py").read_text() == code


@can_fix
def test_the_diff_is_what_a_fix_writes(scan, tmp_path):
    diff = scan({"a.py": FAULTY}, "--diff")
    assert (tmp_path / "a.py").read_bytes() == FAULTY.encode()
    assert diff[:2] == ["--- a.py", "+++ a.py"] and "1 fault in 1 file; 1 can be fixed" in diff
    scan({}, "--fix", expect=0)
    new_side = [line[1:] for line in diff[3:-2] if line[0] in " +"]
    assert new_side == (tmp_path / "a.py").read_text("utf-8").splitlines()


@can_fix
def test_fix_with_diff_means_diff(scan, tmp_path):
    assert scan({"a.py": FAULTY}, "--fix", "--diff") == scan({}, "--diff")
    assert (tmp_path / "a.py").read_bytes() == FAULTY.encode()


@can_fix
def test_a_rewritten_gate_answers_as_before_on_a_nightly(scan, tmp_path):
    scan(
        {"a.py": f"{HEADER}new = parse(torch.__version__) >= parse('2.12')"},
        "--fix",
        "--suggest",
        expect=0,
    )
    names = {}
    with compat.testing.override_version("torch", "2.5.0.dev20240801"):
        exec((tmp_path / "a.py").read_text().replace("import torch\n", ""), names)
    assert names["new"] is False


@can_fix
def test_an_import_of_compat_below_the_gate_is_not_enough(scan, tmp_path):
    scan(
        {"a.py": "import torch\nnew = torch.version.cuda >= '11.0'\nimport compat\n"},
        "--fix",
        expect=0,
    )
    lines = (tmp_path / "a.py").read_text().splitlines()
    assert lines[1:3] == ["import compat", 'new = compat.at_least("torch.cuda", "11.0")']


@can_fix
def test_rewritten_right_gates_answer_as_before_on_final_releases(scan, tmp_path):
    gates = [f"(major, minor) {sign} (2, 4)" for sign in ("<", "<=", ">", ">=")]
    gates += [f"major {sign} 2" for sign in ("<", "<=", ">", ">=")]
    gates += [f"parse(torch.__version__) {sign} parse('2.4.1')" for sign in ("<", ">=")]
    gates += [
        f"parse(parse(torch.__version__).base_version) {s} parse('2.4')" for s in ("<=", "==")
    ]
    gates += [
        "parse(torch.__version__).release[:2] > (2, 4)",
        "parse('2.4') <= parse(torch.__version__)",
    ]
    code = HEADER + PARTS + "".join(f"answers.append({gate})\n" for gate in gates)
    summary, note = scan({"a.py": code}, "--fix", "--suggest", expect=0)
    assert summary.endswith(f"; {len(gates)} fixed") and "needs tensor-compat" in note

    def answers(text, version):
        names = {"torch": SimpleNamespace(__version__=version), "parse": parse, "answers": []}
        with compat.testing.override_version("torch", version):
            exec(text.replace("import torch\n", ""), names)
        return names["answers"]

    for (
        version
    ) in "1.13.1 2.0.0 2.3.9 2.4.0 2.4.0+cu121 2.4.1+cpu 2.4.2 2.5.0 2.10.0 3.0.0".split():
        assert answers((tmp_path / "a.py").read_text(), version) == answers(code, version)


GATE = 'torch.version.cuda >= "11.0"'
MEANING_WOULD_CHANGE = {
    "setup.py": """
        # file: setup.py
        import torch
        GATE
        """,
    "noxfile.py": """
        # file: noxfile.py
        import torch
        GATE
        """,
    "what setup.py imports, at any depth": """
        # file: setup.py
        from builder import ops
        # file: builder/__init__.py
        # file: builder/ops.py
        from . import cuda
        # file: builder/cuda.py
        import torch
        GATE
        """,
    "a package beside its own compat": """
        # file: pkg/__init__.py
        import torch
        GATE
        # file: pkg/compat.py
        """,
    "a missing package has a branch of its own": """
        from importlib.metadata import PackageNotFoundError, version
        try:
            is_old = version("flash-attn") < "2.1"
        except PackageNotFoundError:
            is_old = False
        """,
    "a build for the CPU has a branch of its own": """
        import torch
        try:
            is_old = float(torch.version.cuda) < 11.8
        except TypeError:
            is_old = False
        """,
    "an upper bound on the minor": """
        import torch
        major, minor = map(int, torch.__version__.split(".")[:2])
        major >= 2 and minor < 3
        """,
    "a slice from the middle": """
        import torch
        torch.__version__[2:3] >= "8"
        """,
    "the version of a class": """
        from zoo import Model
        Model.__version__ >= "2.0"
        """,
    "a name that is set again through global": """
        import torch
        version = torch.version.cuda
        def pretend(other):
            global version
            version = other
        def is_new():
            return version >= "11.0"
        """,
    "TorchScript": """
        import torch
        @torch.jit.script
        def step(x):
            return x if GATE else -x
        """,
}


@can_fix
@cases(MEANING_WOULD_CHANGE)
def test_a_fix_that_would_change_the_meaning_is_not_made(scan, tmp_path, case):
    files = files_in(case.replace("GATE", GATE))
    scan(files, "--fix", "--suggest", expect=None)
    assert {name: (tmp_path / name).read_text() for name in files} == files


STARTS = {
    "a statement after a future import": "from __future__ import annotations; import torch\nGATE",
    "a statement after the docstring": '"""doc"""; import torch\nGATE',
    "the gate on the line of the import": "import torch; GATE",
    "a backslash": "import torch; \\\n    y = 1\nGATE",
    "a decorator": """\
        @staticmethod
        def first():
            import torch
            return GATE
        """,
    "a decorator whose @ stands alone": """\
        @\\
        staticmethod
        def first():
            import torch
            return GATE
        """,
    "a shebang": "#!/usr/bin/env python\nif True:\n    import torch\nGATE",
}


@can_fix
@cases(STARTS)
def test_the_import_goes_where_it_changes_nothing_else(scan, tmp_path, case):
    template = textwrap.dedent(case)
    scan({"a.py": template.replace("GATE", GATE)}, "--fix", expect=0)
    text = (tmp_path / "a.py").read_text()
    compile(text, "a.py", "exec")
    assert text.startswith("#!") == template.startswith("#!")
    assert text.index("import compat") < text.index("compat.at_least")
    expected = ast.parse(template.replace("GATE", 'compat.at_least("torch.cuda", "11.0")'))
    assert ast.get_docstring(ast.parse(text)) == ast.get_docstring(expected)
    statements = list(map(ast.dump, ast.parse(text).body))
    statements.remove(ast.dump(ast.parse("import compat").body[0]))
    assert statements == list(map(ast.dump, expected.body))


@can_fix
def test_bytes_that_decode_alike_stay_as_they_were(scan, tmp_path):
    sign = b"\x87\x90"  # cp932 has two codes for this sign, and encodes it as the other
    assert sign.decode("cp932").encode("cp932") != sign
    start = b"# coding: cp932\nimport torch\n"
    line = b'x = "' + sign + b'", %s  # ' + sign + b"\n"
    scan({"a.py": start + line % GATE.encode()}, "--fix", expect=0)
    fixed = line % b'compat.at_least("torch.cuda", "11.0")'
    assert (tmp_path / "a.py").read_bytes() == start + b"import compat\n" + fixed


@can_fix
@on_posix
@pytest.mark.parametrize("name", ["a.py", "my file.py", 'a "b".py', "a\tb.py"])
def test_the_diff_applies_with_patch(scan, tmp_path, name):
    (tmp_path / name).write_text(f"import torch\n{GATE}\n")
    diff = command(tmp_path, "scan", "--diff", expect=1).stdout
    run(["patch", "-p0", "--batch"], input=diff, cwd=tmp_path)
    assert scan({}, expect=0) == ["0 faults in 1 file"]
