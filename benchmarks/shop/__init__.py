"""A generated shop, and the same reading of it written for each contender."""
