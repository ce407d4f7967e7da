"""A payment with its operations, refunds and disputes, and every decision about them.

Start at `decide.py`. `schedule.py` says what is due, `operations.py` keeps calls safe to repeat,
and `evidence.py` weighs what the provider says.
"""
