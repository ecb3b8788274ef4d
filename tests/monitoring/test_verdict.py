from collections import Counter

import pytest

from scrapy_beans.monitoring.archive import Archive, as_baseline, daily_totals
from scrapy_beans.monitoring.fields import Schema, Watched
from scrapy_beans.monitoring.tally import Tally
from scrapy_beans.monitoring.verdict import Extent, Judge

SCHEMA = Schema(
    ("L", "P"),
    (
        Watched("L.each", "li", "pages/L"),
        Watched("L.next", "a", "reads/L", follows=True),
        Watched("P.title", "h1", "reads/P", required=True),
        Watched("P.sale", ".sale", "reads/P"),
        Watched("P.brand", ".brand", "reads/P"),
    ),
)
USUAL = {"pages/L": 3, "reads/L": 3, "pages/P": 12, "reads/P": 12, "requests": 15, "responses": 15, "items": 12}
USUAL |= {"fields/L.next/missing": 1, "fields/P.sale/missing": 11}
NO_PRODUCTS = {"pages/P": 0, "reads/P": 0, "fields/P.sale/missing": 0}


@pytest.mark.parametrize(
    ("change", "extent", "faults"),
    [
        ({}, "WHOLE", []),
        ({"fields/P.title/missing": 6}, "WHOLE", []),
        ({"fields/P.title/missing": 6, "fields/P.title/lost": 1}, "WHOLE", ["P.title"]),
        ({"fields/P.title/missing": 7}, "CUT_SHORT", []),
        ({"fields/P.title/missing": 12}, "CUT_SHORT", ["P.title"]),
        ({"fields/P.title/missing": 12}, "RUNNING", []),
        ({"fields/P.sale/missing": 12}, "WHOLE", []),
        ({"fields/P.brand/missing": 12}, "WHOLE", ["P.brand"]),
        ({"fields/P.brand/missing": 12}, "CUT_SHORT", []),
        ({"fields/L.each/missing": 3}, "WHOLE", ["L.each"]),
        ({"pages/L": 1, "reads/L": 1, "pages/P": 4}, "WHOLE", ["L.next"]),
        ({"pages/L": 1, "reads/L": 1, "pages/P": 9}, "WHOLE", []),
        (NO_PRODUCTS, "WHOLE", ["P"]),
        (NO_PRODUCTS | {"skipped": 12}, "WHOLE", []),
        (dict.fromkeys(USUAL, 0), "WHOLE", ["crawl"]),
        ({"requests/failed": 7}, "WHOLE", []),
        ({"requests/failed": 8}, "WHOLE", ["requests"]),
        ({"responses/unrouted": 8}, "WHOLE", ["responses"]),
        ({"items/failed": 7}, "WHOLE", ["items"]),
        ({"code/P.clean/failed": 7}, "WHOLE", ["P.clean"]),
        ({"starts": 3, "starts/bad": 1}, "WHOLE", []),
        ({"starts": 3, "starts/bad": 2}, "WHOLE", ["starts"]),
    ],
)
def test_what_is_broken(change, extent, faults):
    baseline = as_baseline(SCHEMA, Tally(Counter(USUAL)))
    findings = Judge(SCHEMA, 0.5, Tally(Counter(USUAL | change)), Extent[extent], baseline).findings()
    assert [finding.subject for finding in findings if finding.broken] == faults


def test_new_field_that_never_matches_is_a_warning():
    baseline = as_baseline(Schema(SCHEMA.beans, SCHEMA.fields[:-1]), Tally(Counter(USUAL)))
    [finding] = Judge(SCHEMA, 0.5, Tally(Counter(USUAL | {"fields/P.brand/missing": 12})), baseline=baseline).findings()
    assert (finding.text, finding.broken) == ("never matched, in 12 tries", False)


def test_tally_is_bounded_and_hides_passwords():
    tally = Tally()
    for n in range(500):
        tally.host(f"h{n}")["successes"] += 1
        tally.example("requests", f"http://me:secret@h{n}/")
    assert (len(tally.hosts), tally.hosts["(others)"]["successes"]) == (101, 400)
    assert tally.examples["requests"] == [[f"http://me:***@h{n}/", ""] for n in range(3)]


def test_version_1_is_read_and_a_damaged_file_is_a_warning(tmp_path, caplog):
    files = {
        "baselines/k.json": '{"version": 1, "counts": {"pages/P": 12, "known/P.title": 1}}',
        "runs/a.json": """{"version": 1, "id": "a", "spider": "s", "started": "2026-01-02T03:04:05+00:00", "seconds": 1,
            "reason": "beans_broken", "verdict": "broken", "remark": "", "totals": {"pages": 2}, "beans": {"P": 2},
            "days": {"2026-01-02": {"pages": 2}}, "fields": {}, "hosts": {"h": {"successes": 2}}, "findings": [{
            "subject": "P.a", "text": "t", "broken": true, "selector": "a", "change": false, "examples": [],
            "saved": ""}]}""",
        "runs/b.json": '{"version": 1, "id',
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    archive = Archive(tmp_path)
    assert archive.baseline("k").pages == 12
    assert daily_totals(archive.runs()) == {"2026-01-02": {"pages": 2, "runs": 1, "broken": 1}}
    assert "b.json cannot be read" in caplog.text
