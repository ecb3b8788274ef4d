"""`BEANS_SINKS`: one delivery rule, and a small class for each kind of destination."""
