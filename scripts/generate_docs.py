"""Rewrite the generated parts of docs/ and tox.ini. A test checks that they are current."""

import csv
import inspect
import re
from pathlib import Path

import compat
import compat.build
import compat.testing
from compat._cli.releases import index
from compat._features.changes import FEATURES

ROOT = Path(__file__).resolve().parent.parent
REPOSITORIES = {"torch": "pytorch/pytorch", "onnxruntime": "microsoft/onnxruntime"}
TOPICS = {
    "Versions": """at_least matches require detect Installation supports parse_version Version
        Version.at_least Version.matches""",
    "Sizes": """byte_size dense_bytes storage_bytes storage_id numel element_size element_bits
        convert_dtype total_bytes bytes_breakdown params_bytes register_parts""",
    "Clipping": """get_total_norm clip_grad_norm_ clip_tensors_ clip_grads_with_norm_
        clip_grad_value_ Shards""",
    "Scalars": "as_double cast_scalar",
    "Pooling": "lp_pool1d lp_pool2d lp_pool3d",
    "Feeds": "coerce_feeds bind_feeds",
    "Builds and tests": """build.include_dir build.define_macros build.check_runtime
        testing.override_version""",
    "Errors": "CompatError",
}


def table(headings, rows):
    lines = [f"| {' | '.join(row)} |" for row in [headings, *rows]]
    return "\n".join([lines[0], "|---" * len(headings) + "|", *lines[1:]])


def matrix():
    label = (ROOT / "tox.ini").read_text(encoding="utf-8").split("native =")[0]
    rows = re.findall(r"py3(\d+)-(?=torch|ort|bare)(?:torch([\d.]+))?-?(?:ort([\w.]+))?", label)
    return table(["Python", "torch", "onnxruntime"], [[f"3.{py}", *rest] for py, *rest in rows])


def sweep():
    with (ROOT / "scripts" / "sweep.tsv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    lines = []
    for source, result in dict.fromkeys((row["source"], row["result"]) for row in rows):
        alike = [row for row in rows if (row["source"], row["result"]) == (source, result)]
        for framework in REPOSITORIES:
            versions = ", ".join(filter(None, (row[framework] for row in alike)))
            lines += [[f"{framework} from {source}", versions, result]] if versions else []
    return table(["Build", "Releases", "Quick tests"], lines)


def since(change):
    link = f"https://github.com/{REPOSITORIES[change.framework]}/pull/{change.pull}"
    return f"[{change.since}]({link})" if change.pull else change.since


def features():
    rows = [[f"`{name}`", since(change), change.note] for name, change in FEATURES.items()]
    return table(["Name", "Since", "What it means"], rows)


def signature(thing):
    """As the source has it, so that it is the same on every Python."""
    if inspect.isclass(thing):
        if thing is not compat.Shards:  # users make no other
            return ""
        thing = thing.__init__
    header = re.search(r"(?s)def \w+\((.*?)\) -> (.*?):\n", inspect.getsource(thing))
    parameters = re.sub(r"^self, ?", "", " ".join(header[1].split())).rstrip(",")
    result = "" if thing.__name__ == "__init__" else f" -> {header[2]}"
    if len(parameters + result) > 70:
        each = re.split(r", (?=\w+:|\*)", parameters)
        parameters = "".join(f"\n    {parameter}," for parameter in each) + "\n"
    return f"({parameters}){result}"


def entry(name):
    thing = compat
    for part in name.split("."):
        thing = getattr(thing, part)
    prose, example = inspect.getdoc(thing).split("\n>>>", 1)
    prose = re.sub(r"(?m)^(Args|Returns|Raises):$", r"**\1**\n", prose)
    prose = re.sub(r"(?m)^    (\w+): ", r"- `\1`: ", prose)
    prose = re.sub(r"(?m)^    ", "", re.sub(r"(?m)^        ", "  ", prose))
    call = f"compat.{name}{signature(thing)}"
    return f"### {name}\n\n```text\n{call}\n```\n\n{prose}\n```py\n>>>{example}\n```"


def api():
    topics = ([f"## {topic}", *map(entry, names.split())] for topic, names in TOPICS.items())
    return "\n\n".join(part for topic in topics for part in topic)


def pins():
    """The lines of tox.ini that pin what its old rows need."""
    names = re.findall(r"(?m)^    ((torch|ort)([\d.]+)):", (ROOT / "tox.ini").read_text("utf-8"))
    factors = {}
    for factor, short, version in names:
        framework = {"ort": "onnxruntime"}.get(short, short)
        for pin in index.release_of(framework, version).pins:
            factors.setdefault((pin, short), []).append(factor[len(short) :])
    lines = [f"    {short}{{{','.join(each)}}}: {pin}" for (pin, short), each in factors.items()]
    return "\n".join(lines)


PARTS = {each.__name__: each for each in (matrix, sweep, features, api, pins)}


def regenerated(text):
    """The file, with what stands between each pair of markers made afresh."""
    return re.sub(
        r"(?s)(<!-- generated: (\w+) -->\n).*?((?:    # )?<!-- end -->)",
        lambda found: f"{found[1]}{PARTS[found[2]]()}\n{found[3]}",
        text,
    )


if __name__ == "__main__":
    for page in [*(ROOT / "docs").glob("*.md"), ROOT / "tox.ini"]:
        page.write_text(regenerated(page.read_text(encoding="utf-8")), encoding="utf-8")
