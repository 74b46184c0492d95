"""Rewrite the generated parts of docs/. tests/test_docs.py checks that they are current."""

import re
from pathlib import Path

from compat._features.changes import CHANGES

ROOT = Path(__file__).resolve().parent.parent


def table(headings, rows):
    lines = [f"| {' | '.join(row)} |" for row in [headings, *rows]]
    return "\n".join([lines[0], "|---" * len(headings) + "|", *lines[1:]])


def matrix():
    tox = (ROOT / "tox.ini").read_text(encoding="utf-8")
    rows = re.findall(r"py3(\d+)-torch([\d.]+)-ort([\d.]+)", tox)
    return table(["Python", "torch", "onnxruntime"], [[f"3.{py}", *rest] for py, *rest in rows])


def features():
    def row(change):
        since = f"[{change.since}]({change.link})" if change.link else change.since
        return [f"`{change.feature}`", since or "fallback", change.capability or "", change.note]

    return table(["Name", "Since", "Capability", "What it means"], map(row, CHANGES))


PARTS = {"matrix": matrix, "features": features}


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
