"""What the contract suite needs of each real destination. `targets/NAME.py` has a subclass for each."""

from abc import ABC, abstractmethod


class Target(ABC):
    """Starts its server on loopback when it is made, in `folder`. One serves the whole suite."""

    url: str
    options: dict = {}
    bad_url: str
    """A URL with the password `hunter2`, if the kind has passwords, that `open` must refuse."""
    upserts = True
    """Whether a record replaces the one with its key."""

    @abstractmethod
    def __init__(self, folder): ...

    @abstractmethod
    def read(self, name):
        """The records stored under a name, as the JSON data that was written."""

    @abstractmethod
    def refusable(self, name):
        """A text that the destination refuses as the field `text` under this name, which a sink has opened."""

    @abstractmethod
    def outage(self):
        """A context manager, within which writes fail."""

    @abstractmethod
    def close(self): ...
