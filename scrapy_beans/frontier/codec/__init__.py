"""Requests as versioned JSON, for the durable stores. docs/frontiers.md describes the format."""

from scrapy_beans.frontier.codec.requests import RequestCodec

__all__ = ["RequestCodec"]
