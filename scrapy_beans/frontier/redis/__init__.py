"""The frontier in Redis, shared by any number of workers."""

from scrapy_beans.frontier.redis.store import RedisStore

__all__ = ["RedisStore"]
