"""The console for support and finance: its assembly, and the pages that span features."""
