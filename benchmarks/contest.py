"""Running contenders in turns, and refusing a figure from one that gives another answer."""

import gc
import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

Trial = Callable[[], tuple[float, Any]]
"""Gives a cost and an output."""

LEGEND = "CPU for each page. In brackets: our speed as a multiple of the peer's, and the pages on which it agrees."


class Disagreement(Exception):
    pass


def medians(trials: Mapping[str, Trial], rounds: int) -> dict[str, float]:
    """Each round runs every trial once, beginning one further along, so that drift and order favour none."""
    names = list(trials)
    costs: dict[str, list[float]] = {name: [] for name in names}
    expected = None
    for round_ in range(rounds):
        start = round_ % len(names)
        for name in names[start:] + names[:start]:
            cost, output = trials[name]()
            expected = expected or output
            if not output or output != expected:
                raise Disagreement(f"{name} gave {str(output)[:2000]}\nand {names[0]} gave {str(expected)[:2000]}")
            costs[name].append(cost)
    return {name: statistics.median(each) for name, each in costs.items()}


def per_call(
    work: Callable[[Any], Any], inputs: Callable[[], Sequence[Any]], compared: Callable[[Any], Any] = lambda same: same
) -> Trial:
    """A trial whose cost is the CPU seconds of one call. Each pays for collecting its own garbage."""

    def trial() -> tuple[float, Any]:
        pending = list(reversed(inputs()))
        gc.collect()
        gc.freeze()
        began = time.process_time()
        # Popped, so that a response and what it has cached are freed as they are in a crawl.
        outputs = [work(pending.pop()) for _ in range(len(pending))]
        gc.collect()
        seconds = time.process_time() - began
        gc.unfreeze()
        return seconds / len(outputs), [compared(output) for output in outputs]

    return trial


def against(seconds: float, ours: float, agreed: int) -> str:
    return f"{seconds * 1000:.2f} ms ({seconds / ours:.2f}x, {agreed})"


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print("", "| " + " | ".join(head) + " |", "|---" * len(head) + "|", sep="\n", flush=True)
    for row in rows:
        print("| " + " | ".join(row) + " |", flush=True)
