def test_repeats_of_a_fault_are_summarised(serve, project):
    source = """
    class Row(Bean, url="/list", each="li"):
        price: int | None = Text(None)
    class S(BeanSpider):
        name = "s"
        start_urls = [SITE + "/list"]
        beans = [Row]
    """
    site = serve(lambda hit: "<li>ask us" * 150)
    run = project.write(site, source).crawl()
    assert run.items == [{"price": None}] * 150
    shown = [line for line in run.log.splitlines() if "WARNING: Row.price: " in line]
    assert len(shown) == 5
    assert all(site.url + "/list" in line and "ask us" in line for line in shown)
    assert "Row.price failed 150 times in all." in run.log
    assert run.stat("beans/fields/Row.price/failed") == 150
