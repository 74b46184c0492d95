"""Where each trainer keeps its gradients, and over which ranks they are split.

Given a trainer's outermost module, the call works the layout out. Given anything that shows a
layout which it cannot work out, it refuses, and says what to pass. Three rules complete that:

1. A call that finds no gradient gives 0 only where no trainer can have moved or consumed them.
2. Gradients that a trainer has not yet reduced are refused, wherever its module shows that.
3. Frozen weights, and a job of one rank, need no layout.

Each trainer has one file here, which imports nothing of that trainer. `protocol.py` says what the
file provides, and `trainers.py` lists it.
"""
