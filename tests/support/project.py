"""A throwaway Scrapy project, and the `scrapy` command run in it as a process of its own."""

import gc
import json
import multiprocessing
import os
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

from tests.support.stat_names import can_be_written

SETTINGS = """
SPIDER_MODULES = ["spiders"]
LOG_LEVEL = "INFO"
LOG_VERSIONS = []
TELNETCONSOLE_ENABLED = False
REMOTE_CONTROL_ENABLED = False
"""
IMPORTS = """
import asyncio, datetime as dt, enum, json, os
from decimal import Decimal
from typing import Any
import scrapy
from scrapy_beans import *
SITE = os.environ["SITE"]
"""

# Importing Scrapy is most of a small crawl's time, so each command forks from a process that has done it.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(
    [
        "pytest",
        "scrapy.cmdline",
        "scrapy.core.downloader.handlers.http11",
        "scrapy.extensions.feedexport",
        "scrapy.extensions.remote_control",
        "scrapy.extensions.telnet",
        "scrapy.downloadermiddlewares.cookies",
        "scrapy_beans",
        # Every command imports it, to list the command that it adds.
        "scrapy_poet.commands",
    ]
)


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out waiting"
        time.sleep(0.02)


def meddling(statement):
    """The source and the settings of an extension that runs `statement` on each `item` once it has been scraped."""
    source = f"""
class Meddler:
    @classmethod
    def from_crawler(cls, crawler):
        crawler.signals.connect(cls.scraped, scrapy.signals.item_scraped)
        return cls()
    @staticmethod
    def scraped(item):
        {statement}
"""
    return source, 'EXTENSIONS = {"spiders.Meddler": 500}'


def _run_scrapy(args, root, env, log_file):
    from scrapy.cmdline import execute

    gc.freeze()
    os.chdir(root)
    os.environ.clear()
    os.environ.update(env)
    sys.path.insert(0, str(root))
    sys.dont_write_bytecode = True
    log = os.open(log_file, os.O_WRONLY | os.O_APPEND)
    os.dup2(log, 1)
    os.dup2(log, 2)
    try:
        execute(["scrapy", *args])
    except SystemExit as leaving:
        code = leaving.code
    # Twisted logs an unhandled error as it is collected, and a forked process would end without collecting.
    gc.collect()
    sys.exit(code)


@dataclass
class Run:
    process: multiprocessing.Process
    feed: Path | None
    log_file: Path

    def wait(self, seconds=60):
        self.process.join(seconds)
        assert self.code is not None, f"still running:\n{self.log[-3000:]}"
        return self

    @property
    def code(self):
        return self.process.exitcode

    @property
    def log(self):
        return self.log_file.read_text(errors="replace")

    @property
    def items(self):
        assert self.feed.exists(), self.log[-3000:]
        return [json.loads(line) for line in self.feed.read_bytes().splitlines()]

    def stat(self, name):
        """A count from the stats that Scrapy logs at the end. It is 0 if it was never counted, but could be."""
        assert "Dumping Scrapy stats" in self.log, self.log[-3000:]
        _, found, rest = self.log.rpartition(f"'{name}': ")
        assert found or can_be_written(name, self.log_file.parent), f"nothing writes a stat named {name!r}"
        return int(rest.split("\n")[0].rstrip(",}")) if found else 0


class Project:
    """A Scrapy project whose one spider is named `s`."""

    def __init__(self, root):
        self.root = root
        self.runs = []
        self.env = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        (root / "scrapy.cfg").write_text("[settings]\ndefault = settings\n")

    def write(self, site, source, settings=""):
        self.env["SITE"] = site.url
        (self.root / "settings.py").write_text(SETTINGS + textwrap.dedent(settings))
        (self.root / "spiders.py").write_text(IMPORTS + textwrap.dedent(source))
        return self

    def scrapy(self, *args, feed=None):
        log_file = self.root / f"run{len(self.runs)}.log"
        log_file.touch()
        process = PROCESSES.Process(target=_run_scrapy, args=(args, self.root, self.env, log_file))
        process.start()
        self.runs.append(Run(process, feed, log_file))
        return self.runs[-1]

    def start(self, command=("crawl", "s"), feed=None, **settings):
        feed = self.root / (feed or f"items{len(self.runs)}.jsonl")
        flags = [f"-s{name}={value}" for name, value in settings.items()]
        return self.scrapy(*command, "-o", feed.name, *flags, feed=feed)

    def crawl(self, *args, **kwargs):
        return self.start(*args, **kwargs).wait()
