"""Reading again the pages that a bad rule has read."""
