"""Python is the judge of a gate: the scan lets a release through exactly if running it does."""

import re
import types

import pytest

PRELUDE = """\
import operator
from packaging.specifiers import SpecifierSet
from packaging.version import Version, parse
text = str(torch.__version__)
parsed = parse(text)
parts = text.split(".")
major, minor, *rest = parts
numbers = tuple(map(int, parts[:3]))
OLDEST = parse("2.4.0")
BOUNDS = ("2.2", "2.5")
SIGNS = {">=": operator.ge, "<": operator.lt}
def holds(sign, bound="2.4"):
    return SIGNS[sign](parsed, parse(bound))
def through_two_calls(bound):
    return holds(">=", bound)
def through_three_calls(bound):
    return through_two_calls(bound)
def through_four_calls(bound):
    return through_three_calls(bound)
def parses_text(bound):
    if isinstance(bound, str):
        return parsed >= parse(bound)
    return parsed >= bound
def has_a_default(bound=None):
    if bound is None:
        return parsed.major >= 2
    return parsed >= parse(bound)
def can_be_inverted(invert):
    if invert:
        return parsed.major < 2
    return parsed.major >= 2
newest = True if parsed.minor > 3 else False
if parsed.major > 1:
    only_if_new = parsed
else:
    only_if_new = None
"""
GATES = """\
text.partition("+")[0] == "2.1.2"
text.split("+")[0] != "2.1.2"
text.split("a")[0].split(".")[1] == "1"
text.partition(".")[0] == "2"
text.strip().lower().startswith("2.1.")
text.rstrip("+cpu") == "2.4.1"
text.startswith(("2.4",))
text.startswith(("1.13", "2.10"))
text[0] == "1"
text[:3] == "2.1"
text[2:4] == "10"
text[:-2] == "2.4"
"2.1" in text
"2.1" not in text
text in ("2.1.0", "2.4.1")
text not in ["2.1.0", "2.4.1"]
parts[0] == "2"
int(text.split(".", 2)[1]) >= 4
parts[-1] == "1"
int(parts[1]) > 4
int(parts[2]) >= 1
int(major) * 100 + int(minor) >= 204
2000 - int(minor) > 1996
int(minor) // 2 == 2
int(major) + int(minor) / 10 > 2.35
(int(major), int(minor)) >= (2, 4)
[int(major), int(minor)] < [2, 4]
[int(part) for part in parts[:2]] == [2, 1]
list(numbers) >= [2, 1, 1]
numbers[:2] in ((2, 1), (1, 13))
numbers[1] <= 4
".".join(parts[:2]) == "2.1"
f"{major}.{minor}" == "2.10"
float(".".join(parts[:2])) >= 2.2
parsed.major == 1
parsed.major * 1000 + parsed.minor >= 2004
parsed.micro > 0
parsed.release[:2] == (2, 1)
parsed.release >= OLDEST.release
parsed.base_version == "2.1.2"
Version(parsed.public) > OLDEST
parsed >= parse(BOUNDS[0])
parsed < parse(BOUNDS[1])
parsed >= parse(str(2.2))
OLDEST > parsed
OLDEST <= parsed
parse("2.1.1") <= parsed < parse("2.10")
parse("2.0") < parsed < parse("2.5") > parsed
operator.lt(parsed, OLDEST)
parsed in SpecifierSet(">=2.1.1,<2.5")
text not in SpecifierSet("==2.1.*")
SpecifierSet("<2.4").contains(text)
(parsed >= OLDEST) is True
(parsed >= OLDEST) is False
(parsed >= OLDEST) is not True
bool(parsed >= OLDEST)
not parsed >= OLDEST
parsed.major == 2 and parsed.minor > 1
parsed.major == 1 or parsed.minor == 4
(now := parsed) >= OLDEST
holds(">=")
holds("<", "2.2")
holds(bound="2.10", sign=">=")
through_four_calls("2.2")
parses_text("2.2")
parses_text(parse("2.5"))
has_a_default()
has_a_default("2.5")
can_be_inverted(True)
can_be_inverted(False)
newest
only_if_new is None
only_if_new is not None
""".splitlines()


def can_be_parsed(gate):
    """Python 3.7 lacks `:=`."""
    try:
        return bool(compile(gate, "<gate>", "eval"))
    except SyntaxError:
        return False


def lines_reported(report, code, requires):
    found = report(code, "--select", "CP301,CP302", "--requires", requires)
    assert found["errors"] == []
    return [code.splitlines()[finding["line"] - 1] for finding in found["findings"]]


@pytest.mark.parametrize("version", ["1.13.1", "2.1.0", "2.1.2", "2.4.1", "2.10.0"])
def test_a_gate_lets_through_what_running_it_does(report, version):
    names = {"torch": types.SimpleNamespace(__version__=version)}
    exec(PRELUDE, names)
    gates = list(filter(can_be_parsed, GATES))
    code = "import torch\n" + PRELUDE + "".join(f"if {gate}: torch.btrifact\n" for gate in gates)
    lines = lines_reported(report, code, f"torch=={version}")
    let_through = [re.fullmatch(r"if (.*): torch.btrifact", line)[1] for line in lines]
    assert let_through == [gate for gate in gates if eval(gate, names)]
