from dataclasses import dataclass


@dataclass(frozen=True)
class Browser:
    actions: tuple[object, ...] = ()
