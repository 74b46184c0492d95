"""Putting the summaries of a project's files together, to tell on which releases each line runs.

    # flags.py                                # amp.py
    NEW = torch.__version__ >= "2.4"          from .flags import NEW
                                              if NEW: _use_the_new_api()

`linker.py` works out what `NEW` is in amp.py. `reach.py` then passes that guard on to the body of
the private function, along the call graph that `callers.py` builds. `project.py` supplies the
summaries, and reads a file only when a question needs it.
"""
