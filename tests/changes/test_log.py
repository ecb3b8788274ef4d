"""Appending to the log of changes."""

from types import SimpleNamespace

from scrapy.settings import Settings

from scrapy_beans.changes.log import ChangeLog


def test_a_line_is_left_out_only_if_a_killed_run_has_written_it(tmp_path):
    path = tmp_path / "changes.jsonl"
    path.write_text('{"n": 1}\n')
    log = ChangeLog(SimpleNamespace(spider=SimpleNamespace(name="s"), settings=Settings({"BEANS_CHANGES": path})))
    log.append(['{"n": 1}'], are_left_over=False)
    log.append(['{"n": 1}', '{"n": 2}'], are_left_over=True)
    assert path.read_text().splitlines() == ['{"n": 1}', '{"n": 1}', '{"n": 2}']
