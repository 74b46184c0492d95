"""Where each trainer keeps its gradients, and over which ranks they are split.

There is one rule. Given a trainer's outermost module, the call works the layout out. Given bare
parameters that show a layout which it cannot work out, it refuses, and says what to pass.

Each trainer has one file here, which imports nothing of that trainer.
"""
