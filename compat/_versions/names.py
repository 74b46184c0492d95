"""The names that gates take."""

from .._core.annotations import Policy
from .._errors import CompatValueError, quote

FRAMEWORKS = ("torch", "onnxruntime")
TORCH_BUILD = ("torch.cuda", "torch.hip", "torch.nccl")  # what torch was built with
_NICKNAMES = {"pytorch": "torch", "py-torch": "torch", "ort": "onnxruntime"}


def canonical(name: object) -> str:
    """One spelling for each package, whatever its case and its separators."""
    if not isinstance(name, str) or not (len(name) < 200 and name.isascii() and _is_words(name)):
        raise CompatValueError(
            f"{quote(name)} is not a package's name: write it like 'torch', 'flash-attn' or "
            "'megatron.core'"
        )
    name = name.lower()
    if name.startswith("torch.") and name not in TORCH_BUILD:
        raise CompatValueError(
            f"{name!r} has no version of its own: use torch, {', '.join(TORCH_BUILD)} or supports()"
        )
    if name in TORCH_BUILD:
        return name
    return dashed(name)


def dashed(name: str) -> str:
    """In lower case, with dashes for separators. Importing packaging's call for this is slow."""
    return name.lower().replace("_", "-").replace(".", "-")


def _is_words(name: str) -> bool:
    """Whether this is letters, digits and underscores, with single dots or dashes between."""
    return all(part.replace("_", "x").isalnum() for part in name.replace("-", ".").split("."))


def default_policy(name: str) -> Policy:
    """How a dev build of the package counts, when a gate names no policy.

    A framework's dev build is a nightly, and counts as the newest version. Other packages may call
    every build from source X.Y.dev0, however old the source is, so theirs counts as X.Y.
    """
    if canonical(name) in FRAMEWORKS:
        return "newest"
    return "base"


def refuse_a_misspelt_framework(name: str) -> None:
    """Raise if the name of a package that is not installed looks like a slip for a framework's.

    A name that contains a framework's whole name, as "torchx" does, is taken as meant.
    """
    from difflib import get_close_matches

    key = canonical(name)
    others = [framework for framework in FRAMEWORKS if framework not in key]
    meant = _NICKNAMES.get(key) or "".join(get_close_matches(key, others, n=1, cutoff=0.8))
    if meant:
        raise CompatValueError(
            f"unknown framework {quote(name)}: use one of {', '.join(FRAMEWORKS)}. "
            f"Did you mean {meant!r}?"
        )
