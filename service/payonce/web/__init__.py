"""The Litestar app's frame: authentication, errors, limits and the console's layout."""
