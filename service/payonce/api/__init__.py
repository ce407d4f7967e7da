"""The HTTP API. Handlers read a request, call the engine or the store, and answer."""
