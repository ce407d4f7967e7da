"""The pages for support and finance: a way into the engine, beside the API."""
