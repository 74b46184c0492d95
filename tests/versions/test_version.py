import copy
import csv
import itertools
import pickle

import packaging.specifiers
import packaging.version
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from compat import parse_version
from helpers import TESTS, refused
from releases import require

with (TESTS / "data" / "version-strings.tsv").open() as file:
    REAL = list(csv.DictReader(file, delimiter="\t"))

POLICIES = ("newest", "base", "strict")


def texts(dev=("", ".dev1", ".dev20230905"), post=("", ".post2"), local=("", "+cu121", "+dev")):
    release = st.lists(st.sampled_from("0 1 2 10".split()), min_size=1, max_size=4).map(".".join)
    segments = [("", "a0", "rc1", "rc2"), post, dev, local]
    return st.tuples(release, *map(st.sampled_from, segments)).map("".join)


public = texts(post=[""], local=[""])
policies = st.sampled_from(POLICIES)


@pytest.mark.parametrize("row", REAL, ids=lambda row: row["text"])
def test_strings_from_real_builds(row):
    if row["release"] == "error":
        with refused(ValueError, row["text"]):
            parse_version(row["text"])
        return
    version = parse_version(row["text"])
    assert ".".join(map(str, version.release)) == row["release"]
    assert version.is_dev is (row["is_dev"] == "1")
    assert version.is_prerelease is (row["is_prerelease"] == "1")
    assert str(version) == row["text"]


@pytest.mark.parametrize(
    ("text", "release", "is_dev", "local"),
    [
        ("  2.1\n", (2, 1, 0), False, None),
        ("V2.1.0RC1+CU121", (2, 1, 0), False, "cu121"),
        ("2", (2, 0, 0), False, None),
        ("2.1.0.DEV5", (2, 1, 0), True, None),
        ("2.1.0+dev5", (2, 1, 0), False, "dev5"),
        ("2.1.0.devel", (2, 1, 0), False, "devel"),
        ("2.1.0+my.dev20230905", (2, 1, 0), False, "my.dev20230905"),
        ("2.0.1nv23", (2, 0, 1), False, "nv23"),
        ("2.0.0.nv23.05", (2, 0, 0), False, "nv23.05"),
        ("2.1.0.dev20230905.nv1+cu12", (2, 1, 0), True, "nv1.cu12"),
        ("2.6.0+dfsg~1", (2, 6, 0), False, "dfsg~1"),
        ("1.13.0a0-abc123", (1, 13, 0), False, "abc123"),
        ("6.0.32831-", (6, 0, 32831), False, None),
        ("6.2.41133-a1b2c3", (6, 2, 41133), False, "a1b2c3"),
        ("2.3.0a0fb", (2, 3, 0), False, "fb"),
        ("2.3.0.dev5fb", (2, 3, 0), True, "fb"),
        ((2, 21, 5), (2, 21, 5), False, None),
    ],
)
def test_kinds_of_string(text, release, is_dev, local):
    version = parse_version(text)
    assert (version.release, version.is_dev, version.local) == (release, is_dev, local)


def test_version_objects():
    assert parse_version(packaging.version.Version("2.1")).release == (2, 1, 0)
    assert str(parse_version(parse_version("v2.1"))) == "v2.1"
    assert parse_version("2.1").matches(packaging.specifiers.SpecifierSet(">=2,<3"))


def test_torchs_own_version_object():
    torch = require("torch")
    text = str(parse_version(torch.__version__))
    assert type(text) is str
    assert text == torch.version.__version__


@pytest.mark.parametrize("text", ["", " ", "v", "dev", "2.x", "1..2", "2.1 or so", ">=2.1", "2.1+"])
def test_text_with_no_version(text):
    with refused(ValueError, "is not a version"):
        parse_version(text)


@pytest.mark.parametrize("text", ["1" * 257, "1." * 10**6, "x" * 256], ids=len)
def test_long_text_is_quoted_short(text):
    with pytest.raises(ValueError, match=text[:20]) as caught:
        parse_version(text)
    assert len(str(caught.value)) < 160


@pytest.mark.parametrize("value", [None, 2.1, 2, b"2.1"])
def test_what_is_not_text(value):
    with refused(TypeError, "a version is a string"):
        parse_version(value)


def test_code():
    codes = [parse_version(text).code for text in ("1.12.1+cpu", "2.1.0a0", "1.0.0.dev20181015")]
    assert codes == [1012001000, 2001000000, 9999999999]
    assert parse_version("6.0.32831").code == 6000999000 < parse_version("6.1").code
    assert parse_version("2.3.0a0fb").is_prerelease


def test_a_version_is_an_immutable_value():
    version = parse_version("2.4.0+cu121")
    assert version == parse_version("2.4.post1") == pickle.loads(pickle.dumps(version))
    assert len({version, parse_version("2.4"), copy.deepcopy(version)}) == 1
    assert repr(version) == "Version('2.4.0+cu121')"
    with pytest.raises(AttributeError):
        version.is_dev = True
    with pytest.raises(AttributeError):
        del version.release
    with pytest.raises(TypeError):
        sorted([version, "2.5"])


@pytest.mark.parametrize(
    ("installed", "bound", "answers"),
    [
        ("2.1.0.dev20230905+cu121", "2.1", [True, True, False]),
        ("2.1.0.dev20230905+cu121", "2.1.0a0", [True, True, False]),
        ("2.1.0.dev20230905+cu121", "2.5", [True, False, False]),
        ("2.1.0a0+b5021ba", "2.1", [True, True, False]),
        ("2.1.0a0+b5021ba", "2.5", [False, False, False]),
        ("2.1.0.dev20230905", "2.1.0.dev20230910", [False, False, False]),
        ("2.1.0.dev20230910", "2.1.0.dev20230905", [True, True, True]),
        ("2.1.0", "2.1.0.dev20230905", [True, True, True]),
        ("1.10.0", (1, 9), [True, True, True]),
        ("2.4.0.post1.dev0", "2.4.0", [True, True, True]),
        ("2.4.0.post1.dev0", "2.5", [True, False, False]),
        ("2.5.1", "2.5.1.post303", [False, False, False]),
        ("2.5.1.post303+cu121", "2.5.1.post303", [True, True, True]),
        ("2.5.2a0", "2.5.1.post303", [True, True, True]),
        ("4.0.0b3", "4.0.0b7", [False, False, False]),
        ("4.0.0rc1", "4.0b7", [True, True, True]),
        ("4.0.0.dev1", "4.0.0b7", [True, True, False]),
    ],
)
def test_policies(installed, bound, answers):
    assert [parse_version(installed).at_least(bound, policy=p) for p in POLICIES] == answers


@pytest.mark.parametrize(
    ("installed", "spec", "answers"),
    [
        ("2.4.0+cu121", "==2.4.0", [True, True, True]),
        ("2.4.0+cu121", "==2.4.0+cpu", [True, True, True]),
        ("2.5.1.post303", "<=2.5.1", [True, True, True]),
        ("2.5.1.post303", ">2.5.1", [False, False, False]),
        ("0.3.5.post2", "!=0.3.5.post1", [True, True, True]),
        ("0.3.5.post2", "~=0.3.5.post3", [False, False, False]),
        ("4.0.0b3", "<4.0.0b7", [True, True, True]),
        ("2.1.0a0+b5", "==2.1.0a0", [True, True, True]),
        ("2.1.0a0+b5", "<2.1", [False, False, True]),
        ("2.1.0a0+b5", " >= 2.0 , ==2.1.* ", [True, True, True]),
        ("2.1.0.dev1", "==2.1.*", [False, True, True]),
        ("2.1.0.dev1", "!=2.1.*", [True, False, False]),
        ("2.1.0.dev1", "<3", [False, True, True]),
        ("2.1.0.dev1", "~=2.0", [False, True, True]),
        ("2.1.0.dev2", "~=2.1.0.dev1", [True, True, True]),
        ("2.1.0+cpu", "===2.1.0+cpu", [True, True, True]),
        ("1!2.0", "==2.*", [False, False, False]),
        ("1!2.0", "~=2.0", [False, False, False]),
        ("1!2.0", "==1!2.*", [True, True, True]),
        ("2.1.0.dev1", " ", [True, True, True]),
        ("2.1.0+cpu", "===2.1.0", [False, False, False]),
    ],
)
def test_specifiers(installed, spec, answers):
    assert [parse_version(installed).matches(spec, policy=p) for p in POLICIES] == answers


def test_bad_bounds_specifiers_and_policies():
    version = parse_version("2.1")
    with refused(TypeError, r"1\.10 is 1\.1"):
        version.at_least(1.10)
    for bound in [(), (2, -1), (2, 1.0), ("2", "1"), (True,), (10**5000,)]:
        with refused(ValueError, "whole numbers"):
            version.at_least(bound)
    for spec in ["2.1", "<1,=>2", ">=two"]:
        with refused(ValueError, "not a version specifier"):
            version.matches(spec)
    with refused(TypeError, "a specifier is a string"):
        version.matches(2.1)
    with refused(ValueError, "'latest': use one of newest, base, strict"):
        version.matches(">=2", policy="latest")


@given(texts(), texts(), texts())
def test_the_ordering_is_total(a, b, c):
    a, b, c = map(parse_version, (a, b, c))
    assert [a < b, a == b, a > b].count(True) == 1
    assert (a <= b) == (b >= a) == (not a > b)
    assert not (a <= b <= c) or a <= c
    assert a != b or hash(a) == hash(b)


@given(texts(dev=[".dev1", ".dev20181015"]), texts(dev=[""]))
def test_a_dev_build_is_above_every_release(dev, release):
    assert parse_version(dev) > parse_version(release)
    assert parse_version(dev).at_least(release)


@given(texts(), texts(local=[""]), policies)
def test_below_is_the_complement_of_at_least(text, bound, policy):
    version = parse_version(text)
    is_at_least = version.at_least(bound, policy=policy)
    assert version.matches(f">={bound}", policy=policy) is is_at_least
    assert version.matches(f"<{bound}", policy=policy) is not is_at_least


@given(public, public)
def test_a_strict_lower_bound_agrees_with_packaging(text, bound):
    expected = packaging.version.Version(text) >= packaging.version.Version(bound)
    assert parse_version(text).at_least(bound, policy="strict") is expected


releases = st.lists(st.sampled_from("012"), min_size=2, max_size=3).map(".".join)


@given(releases, st.sampled_from("< <= == != >= > ~= ==* !=*".split()), releases, policies)
def test_plain_releases_match_as_in_packaging(text, operator, bound, policy):
    spec = operator.rstrip("*") + bound + (".*" if "*" in operator else "")
    padded = text + ".0" * (bound.count(".") - text.count("."))  # old packaging does not pad
    expected = packaging.specifiers.Specifier(spec).contains(padded)
    assert parse_version(text).matches(spec, policy=policy) is expected


epochs = st.sampled_from(["", "", "1!"])
tags = st.sampled_from(["", "a0", "rc1", ".dev1", "rc1.dev2"])
full = st.tuples(epochs, st.lists(st.sampled_from("01"), min_size=3, max_size=3).map(".".join))


@settings(max_examples=500)
@given(
    full.map("".join),
    tags,
    st.sampled_from("< <= == != >= > ~= ==* !=*".split()),
    full.map("".join),
    tags,
)
@pytest.mark.slow
def test_strict_differs_from_packaging_only_as_the_manual_says(
    base, tag, operator, bound, bound_tag
):
    spec = operator[:2] + bound[:-2] + ".*" if "*" in operator else operator + bound + bound_tag
    if operator == "<":  # the complement of >=, so it takes in the bound's own pre-releases
        expected = packaging.version.Version(base + tag) < packaging.version.Version(spec[1:])
    else:
        if operator == "~=":  # old releases of packaging misread a tag here
            spec = operator + bound
        expected = packaging.specifiers.Specifier(spec).contains(base + tag, prereleases=True)
    # A bound that names a pre-release sees the post segment too, as the next test checks.
    names_a_build = bound_tag not in ("", ".dev1") and base == bound
    post = "" if "dev" in tag or names_a_build else ".post1"
    for ignored in ("", "+cu121", post):
        assert parse_version(base + tag + ignored).matches(spec, policy="strict") is expected


BUILDS = ["a0", "a0.post1", "b3", "b7", "rc1", "", ".post1", ".post2"]  # in PEP 440's order


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("symbol", ["<", "<=", "==", "!=", ">=", ">"])
def test_a_bound_that_names_a_build_means_it(symbol, policy):
    for (place, mine), (bound_place, bound) in itertools.product(enumerate(BUILDS), repeat=2):
        if bound:
            found = parse_version(f"4.0.0{mine}+cu121").matches(
                f"{symbol}4.0{bound}", policy=policy
            )
            assert found is eval(f"{place} {symbol} {bound_place}")
