"""The scheduler: a queue of starts, and a lane for all that each start leads to. Begin with `scheduler.py`."""
