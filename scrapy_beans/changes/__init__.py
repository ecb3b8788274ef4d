"""What is new, changed and gone since the last crawl."""
