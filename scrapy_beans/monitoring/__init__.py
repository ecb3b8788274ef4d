"""Telling the user how the crawl goes."""
