"""A spider's rule files, and changing its beans while it runs."""
