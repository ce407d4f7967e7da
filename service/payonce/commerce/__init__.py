"""Commerce, above payments, which never import it. Start at `loop.py`.

A new kind of record needs a Record and its decisions in the model, a view, and an entry in
`kinds.py`. Storage, keys, events, lists, timers and the audit then cover it.
"""
