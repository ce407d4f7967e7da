"""CrossHair contracts over the model's own code.

Every public function in a module that `runner.CONTRACTS` names is a contract. Its docstring gives
the statement, then the `pre:` lines that bound it, then `post: _`: it returns True on every path.
An integer that no `pre:` line bounds stands for all integers.
"""
