"""`payonce demo`: failures played against a real server, and checked from outside over HTTP."""
