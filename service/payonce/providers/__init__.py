"""Adapters. Each turns a provider's words into observations, and holds no business rule."""
