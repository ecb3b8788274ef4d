"""The API, with one file for each feature."""
