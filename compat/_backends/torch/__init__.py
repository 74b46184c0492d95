"""torch. Features import it from here, so that a missing one is a CompatError."""

from ..._features.selection import load

torch = load("torch")
