import pytest

from tests.support.project import Run


@pytest.fixture
def run(tmp_path):
    (tmp_path / "spiders.py").write_text("class Row(Bean):\n    price: int = Text('b')\nstats.inc_value('own')\n")
    (tmp_path / "run.log").write_text("Dumping Scrapy stats:\n{'of_a_plugin': 3}\n")
    return Run(None, None, tmp_path / "run.log")


def test_a_stat_that_was_written_has_its_count(run):
    assert run.stat("of_a_plugin") == 3


@pytest.mark.parametrize(
    "name",
    ["own", "retry/count", "beans/frontier/failed", "beans/sinks/written", "beans/total/fields/Row.price/missing"],
)
def test_a_stat_that_could_have_been_written_is_zero(run, name):
    assert run.stat(name) == 0


@pytest.mark.parametrize(
    "name", ["owm", "retry/counts", "beans/failed", "beans/sinks/writen", "beans/fields/Row.prise/missing"]
)
def test_a_stat_that_nothing_writes_is_an_error(run, name):
    with pytest.raises(AssertionError, match="nothing writes a stat named"):
        run.stat(name)
