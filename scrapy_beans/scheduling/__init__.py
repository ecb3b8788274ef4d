"""The two-tier scheduler: a FIFO of starts, and a lane for all that each start leads to."""
