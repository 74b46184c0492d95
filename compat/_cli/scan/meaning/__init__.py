"""Reading one file into a summary, without running it and without looking at any other file.

The file is interpreted abstractly. Each expression gets a *value*, which says what is known of it
(`values.py`). Each line gets a *guard*, which says on which releases it may run (`guards.py`). Each
place where the code touches a framework is recorded as a *use*, along with its guard.

    if torch.__version__ >= "2.4":    # a gate, so the next line's guard is 2.4 and later
        torch.amp.custom_fwd          # a use of that name, under that guard

Read `values.py` and `guards.py` first, and then `statements.py` and `expressions.py`. Whatever
depends on another file is left as a `Pending` value, which `linking/` works out later.
"""
