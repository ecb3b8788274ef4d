"""The spider, and what turns responses into beans and links into requests."""
