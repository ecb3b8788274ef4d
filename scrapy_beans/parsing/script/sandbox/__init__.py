"""What runs in the worker process. It imports nothing from the rest of the package, so that it starts at once."""
