"""The base of every pager."""


class Pager:
    """Says which request follows a page of a list."""
