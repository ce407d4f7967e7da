"""Closing the books: the daily pull, the report, locked periods and the journal's export."""
