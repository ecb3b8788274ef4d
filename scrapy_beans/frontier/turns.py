"""How beans with a `weight` share the turns of a lane."""

from dataclasses import dataclass, field


@dataclass(slots=True)
class FairQueue:
    """Weighted fair queueing, apart for each priority: of the entries that wait, the lowest turn goes first.

    A share's turns are `1 / weight` apart, so each share stays a FIFO. They count on from the last turn served,
    so a share that had nothing waiting has saved up no credit.
    """

    served: dict[int, float] = field(default_factory=dict)
    given: dict[tuple[int, str], float] = field(default_factory=dict)

    def give(self, priority: int, share: str, weight: float) -> float:
        turn = max(self.served.get(priority, 0), self.given.get((priority, share), 0)) + 1 / weight
        self.given[priority, share] = turn
        return turn

    def serve(self, priority: int, turn: float) -> None:
        self.served[priority] = max(self.served.get(priority, 0), turn)
