RULES = 'name: tea\nstart_urls: ["SITE/p"]\nbeans:\n  Page:\n    url: /p\n    fields:\n      title: {text: h1}\n'


def test_commands_take_a_rule_file_with_no_project(serve, project):
    site = serve(lambda hit: "<h1>Sencha</h1>")
    (project.root / "scrapy.cfg").unlink()
    (project.root / "shop.yaml").write_text(RULES.replace("SITE", site.url))
    (project.root / "bad.yaml").write_text(RULES.replace("SITE", site.url).replace("text:", "txet:"))
    run = project.crawl(("beans", "run", "shop.yaml"), REMOTE_CONTROL_ENABLED=0, JOBDIR="job")
    assert (run.code, run.items, run.stat("robotstxt/request_count")) == (0, [{"title": "Sencha"}], 1)
    expected = {
        "check shop.yaml": (0, "tea (shop.yaml)"),
        f"try {site.url}/p --spider shop.yaml": (0, "Sencha"),
        "failed shop.yaml -s JOBDIR=job": (0, "No page has failed."),
        "report shop.yaml": (0, "healthy"),
        f"fixture {site.url}/p --spider shop.yaml": (0, "Saved tests/fixtures/page-p"),
        "run bad.yaml": (1, "bad.yaml, line 7: Page.title"),
    }
    runs = {line: project.scrapy("beans", *line.split()) for line in expected}
    for line, (code, said) in expected.items():
        assert (runs[line].wait().code, said in runs[line].log) == (code, True), runs[line].log
    assert len(runs["run bad.yaml"].log.splitlines()) == 1
