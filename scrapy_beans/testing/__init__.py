"""Fixtures: pages saved with their Ajax replies and items, and replayed offline by pytest."""
