"""Rewrite the generated parts of docs/. tests/test_docs.py checks that they are current."""

import csv
import inspect
import re
from pathlib import Path

import compat
import compat.build
import compat.testing
from compat._features.changes import CHANGES

ROOT = Path(__file__).resolve().parent.parent
REPOSITORIES = {"torch": "pytorch/pytorch", "onnxruntime": "microsoft/onnxruntime"}
TOPICS = {
    "Versions": """at_least matches require detect Installation supports parse_version Version
        Version.at_least Version.matches""",
    "Sizes": """byte_size dense_bytes storage_bytes storage_id numel element_size element_bits
        convert_dtype total_bytes bytes_breakdown params_bytes register_parts""",
    "Clipping": """get_total_norm clip_grad_norm_ clip_tensors_ clip_grads_with_norm_
        clip_grad_value_ Shards""",
    "Scalars and pooling": "as_double cast_scalar lp_pool1d lp_pool2d lp_pool3d",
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
    rows = re.findall(r"py3(\d+)-(?=torch|ort|bare)(?:torch([\d.]+))?-?(?:ort([\d.]+))?", label)
    return table(["Python", "torch", "onnxruntime"], [[f"3.{py}", *rest] for py, *rest in rows])


def sweep():
    with (ROOT / "scripts" / "sweep.tsv").open(encoding="utf-8-sig", newline="") as file:
        _, *rows = csv.reader(file, delimiter="\t")
    return table(["Python", "torch", "onnxruntime", "Quick tests"], rows)


def features():
    def row(change):
        link = f"https://github.com/{REPOSITORIES[change.framework]}/pull/{change.pull}"
        since = f"[{change.since}]({link})" if change.pull else change.since
        return [f"`{change.feature}`", since or "fallback", change.capability or "", change.note]

    public = [change for change in CHANGES if not change.is_private]
    return table(["Name", "Since", "Capability", "What it means"], map(row, public))


def signature(thing):
    if inspect.isclass(thing) and thing is not compat.Shards:  # users make no other
        return ""
    parameters = [p for p in inspect.signature(thing).parameters.values() if p.name != "self"]
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))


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


PARTS = {"matrix": matrix, "sweep": sweep, "features": features, "api": api}


def regenerated(text):
    """The page, with what stands between each pair of markers made afresh."""
    return re.sub(
        r"(?s)(<!-- generated: (\w+) -->\n).*?(<!-- end -->)",
        lambda found: f"{found[1]}{PARTS[found[2]]()}\n{found[3]}",
        text,
    )


if __name__ == "__main__":
    for page in (ROOT / "docs").glob("*.md"):
        page.write_text(regenerated(page.read_text(encoding="utf-8")), encoding="utf-8")
