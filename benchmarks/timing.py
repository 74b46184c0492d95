"""Speed as ratios: both sides run in alternating rounds, and the best round of each counts."""

import platform
import timeit

import torch

import compat

ROUNDS = 25


def heading():
    print(f"Python {platform.python_version()}, torch {torch.__version__}", end=", ")
    print(f"{torch.get_num_threads()} threads")
    print(f"{'what':44} {'against':30} {'ours, us':>10} {'theirs, us':>10} {'ratio':>7}")


def compare(what, against, target, ours, theirs, rounds=ROUNDS):
    """`ours` and `theirs` each run one round, and give the seconds that a call took."""
    mine, other = map(min, zip(*[(ours(), theirs()) for _ in range(rounds)]))
    ratio = mine / other
    verdict = "" if target is None else f"{'ok' if ratio <= target else 'MISSED'} (<= {target:g})"
    print(f"{what:44} {against:30} {mine * 1e6:10.3f} {other * 1e6:10.3f} {ratio:7.3f}  {verdict}")


def timed(statement, calls, setup="pass", **names):
    names.update(compat=compat, torch=torch)
    timer = timeit.Timer(statement, setup, globals=names)
    return lambda: timer.timeit(calls) / calls
