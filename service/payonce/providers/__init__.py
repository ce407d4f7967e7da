"""Adapters. Each turns a provider's answers into observations, and holds no business rule."""
