"""The shell around the model: HTTP, storage, providers and background work."""
