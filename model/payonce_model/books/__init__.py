"""Closing the books: locked periods, and the journal that an accountant takes from them."""
