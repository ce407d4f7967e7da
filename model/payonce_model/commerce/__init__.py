"""What a merchant owns besides payments. Start at `draft.py`: every decision is written on one."""
