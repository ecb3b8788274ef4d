"""Histories of several projects, and what version 1 stored."""

import asyncio
import json
from collections import Counter

from benchmarks import alarms
from scrapy_beans.monitoring.archive import Archive
from scrapy_beans.monitoring.fields import Schema, Watched
from scrapy_beans.monitoring.health import parse_notes
from scrapy_beans.monitoring.tally import Tally
from scrapy_beans.monitoring.verdict import Judge

TITLE = Watched("P.title", "h1", "reads/P", required=True)
SCHEMA = Schema(("P",), (TITLE,), emits=True, emitters=("P",))
BASELINE_1 = '{"version": 1, "counts": {"pages/P": 90, "reads/P": 90, "items": 90, "requests": 90, "known/P.title": 1}}'
NOTE_1 = {
    "version": 1,
    "judged": [],
    "counts": {"pages/P": 10, "reads/P": 10, "fields/P.title/missing": 8, "requests": 12, "requests/failed": 2},
    "examples": {"P.title": [["http://h/p/1", ""]]},
    "hosts": {"h": {"successes": 10}},
    "targets": {},
}


def test_projects_have_their_own_history_and_find_the_older_shared_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / ".scrapy/beans/s/baselines").mkdir(parents=True)
    (folder / "k.json").write_text(BASELINE_1)
    monkeypatch.setenv("SCRAPY_PROJECT", "tea")
    Archive.of("s").save_baseline("k", Tally(Counter({"pages/P": 5})))
    assert Archive.of("s").baseline("k").pages == 5
    monkeypatch.setenv("SCRAPY_PROJECT", "coffee")
    assert Archive.of("s").baseline("k").pages == 90


def test_a_version_1_baseline_shows_a_loss_of_items():
    tally = Tally(Counter({"pages/P": 20, "reads/P": 20, "items": 20, "requests": 20}))
    [finding] = Judge(SCHEMA, 0.5, tally, baseline=Tally.from_data(json.loads(BASELINE_1))).findings()
    assert (finding.subject, finding.text, finding.broken) == ("items", "20, where the baseline had 90", True)


def test_a_version_1_note_counts_until_its_finished_crawl_is_retried():
    def missing(note):
        return TITLE.health(SCHEMA.total(parse_notes({"health/a": json.dumps(note)}, by_worker=True)["a"])).missing

    assert (missing(NOTE_1), missing(NOTE_1 | {"judged": ["health/a"]})) == (8, 0)


def test_simulated_crawls_get_the_right_verdict():
    wrong = asyncio.run(alarms.wrong_verdicts(size=100, seeds=2))
    assert len(wrong) == 18 and [name for name, count in wrong.items() if count] == []
