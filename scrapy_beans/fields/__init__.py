"""The kinds of field. Each is a `Source` that compiles itself into a reader."""
