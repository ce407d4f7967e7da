"""An exhaustive search over the model's own decisions, against a hostile environment.

`scenarios.py` says what is searched, `environment.py` what can happen next, and `search.py` walks
all of it. `abstraction.py` is why the walk ends.
"""
