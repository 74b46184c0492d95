"""Taking the index of releases apart, and writing it. compat/_cli/releases/index.py reads it."""

from __future__ import annotations

import json
import lzma
from collections import defaultdict
from typing import Dict, List, Tuple

from packaging.version import Version

from compat._cli.releases.index import Release, facts_on, header_and_lines

# By framework and minor release: the release, and the facts of each module, class and function.
Contents = Dict[str, Dict[str, Tuple[Release, Dict[str, List[str]]]]]


def unpacked(data: bytes) -> Contents:
    """The file's contents release by release, for adding one."""
    header, lines = header_and_lines(data)
    contents: Contents = {
        framework: {Release(*row).minor: (Release(*row), defaultdict(list)) for row in rows}
        for framework, rows in header["releases"].items()
    }
    for line in lines:
        key = line.partition(" ")[0]
        tables = [facts for _, facts in contents[key.partition(".")[0]].values()]
        for fact, mask in facts_on(line):
            for bit, facts in enumerate(tables):
                if mask >> bit & 1:
                    facts[key].append(fact)
    return contents


def packed(contents: Contents, varying: list[str]) -> bytes:
    """The reverse of `unpacked`. `varying` is what `varying_names` will give."""
    listed: dict[str, list[Release]] = {}
    masks: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    for framework, by_minor in contents.items():
        minors = sorted(by_minor, key=Version)
        listed[framework] = [by_minor[minor][0] for minor in minors]
        for bit, minor in enumerate(minors):
            for key, facts in by_minor[minor][1].items():
                for fact in facts:
                    masks[key][fact] |= 1 << bit
    lines = []
    for key, by_fact in masks.items():
        words, last = [key], 0
        for mask, fact in sorted((mask, fact) for fact, mask in by_fact.items()):
            if mask != last:
                words.append(f"@{mask:x}")
            words.append(fact)
            last = mask
        lines.append(" ".join(words))
    text = "\n".join([json.dumps({"releases": listed, "varying": varying}), *sorted(lines)])
    filters = [{"id": lzma.FILTER_LZMA2, "preset": 9 | lzma.PRESET_EXTREME, "pb": 0}]
    filters[0]["dict_size"] = 2**24  # the preset's would take 64 MB to read
    return lzma.compress(text.encode(), filters=filters)
