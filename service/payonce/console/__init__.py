"""The pages for support and finance: a way into the kernel, beside the API."""
