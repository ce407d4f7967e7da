"""`payonce demo`: failures caused on a real server, and checked from outside over HTTP."""
