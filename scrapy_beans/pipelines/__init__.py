"""What happens to beans once they are read."""
