import zipfile
from io import BytesIO

import docx
import pytest
from reportlab.lib.styles import getSampleStyleSheet
from reportlab.platypus import PageBreak, Paragraph, SimpleDocTemplate, Table

from scrapy_beans import Bean, ExtractionError, Link, Text, extract
from scrapy_beans.parsing import documents
from tests.support.site import Reply

ROWS = [["Tea", "4"], ["Cocoa", "7"]]


class Report(Bean):
    heading: str | None = Text("h1")
    paragraphs: list[str] = Text("p:not(td p)")
    cells: list[str] = Text("td")
    links: list[str] = Link("a")
    second: str | None = Text('[data-page="2"]')


def pdf(**options):
    styles, file = getSampleStyleSheet(), BytesIO()
    text = Paragraph('Café &lt;b&gt; and <a href="https://shop.example/more">more</a> to come.')
    table = Table(ROWS, style=[("GRID", (0, 0), (-1, -1), 1, "black")])
    parts = [Paragraph("Prices", styles["h1"]), text, table, PageBreak(), Paragraph("The end.")]
    SimpleDocTemplate(file, **options).build(parts)
    return file.getvalue()


def word():
    document, file = docx.Document(), BytesIO()
    document.add_heading("Prices")
    document.add_paragraph("Café <b>")
    for row, texts in zip(document.add_table(2, 2).rows, ROWS, strict=True):
        row.cells[0].text, row.cells[1].text = texts
    document.save(file)
    return file.getvalue()


def bomb():
    file = BytesIO()
    with (
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("word/document.xml", "w") as entry,
    ):
        for _ in range(257):
            entry.write(bytes(1 << 20))
    return file.getvalue()


def test_a_pdf_has_pages_headings_paragraphs_tables_and_links():
    report = extract(Report, pdf(), url="https://shop.example/report")
    assert (report.heading, report.second) == ("Prices", "The end.")
    assert report.paragraphs == ["Café <b> and more to come.", "The end."]
    assert (report.cells, report.links) == (["Tea", "4", "Cocoa", "7"], ["https://shop.example/more"])


def test_a_docx_has_headings_paragraphs_and_tables():
    report = extract(Report, word())
    assert (report.heading, report.paragraphs, report.cells) == ("Prices", ["Café <b>"], ["Tea", "4", "Cocoa", "7"])


@pytest.mark.parametrize(
    ("make", "fault"),
    [
        (lambda: pdf()[:-300], "cut short"),
        (lambda: b"%PDF-1.4 nothing %%EOF", "damaged"),
        (lambda: b"\0\1 noise", "damaged"),
        (lambda: pdf(encrypt="secret"), "encrypted"),
        (lambda: word()[:-300], "damaged"),
        (bomb, "unpacks to over 256 MiB"),
        (lambda: b"%PDF-1.4" + bytes(64 << 20), "over the limit of 64 MiB"),
    ],
)
def test_a_bad_document_is_a_failure_even_if_every_field_is_optional(make, fault):
    with pytest.raises(ExtractionError, match=rf"Report\.document: .*{fault}"):
        extract(Report, make(), url="https://shop.example/a.pdf")


def test_a_conversion_has_a_time_limit(monkeypatch):
    monkeypatch.setattr(documents, "MAX_SECONDS", 0)
    with pytest.raises(ExtractionError, match="not converted within 0 seconds"):
        extract(Report, pdf())


def test_a_crawl_tells_documents_by_content_and_records_a_bad_one_once(serve, project):
    bodies = {"/d/1": pdf(), "/d/2.pdf": word(), "/d/3": b"<h1>Page</h1>", "/d/4": pdf()[:-300]}
    site = serve(lambda hit: Reply(bodies[hit.path], headers={"Content-Type": "application/octet-stream"}))
    source = f"""
    class Doc(Bean, url=SITE + "/d/{{name}}"):
        heading: str | None = Text("h1")
    class S(BeanSpider):
        name = "s"
        beans = [Doc]
        start_urls = [SITE + path for path in {list(bodies)}]
    """
    run = project.write(site, source).crawl(JOBDIR="job")
    assert sorted(item["heading"] for item in run.items) == ["Page", "Prices", "Prices"]
    failed = project.scrapy("beans", "failed", "s", "-sJOBDIR=job").wait().log
    assert failed.count("Doc.document: the PDF document cannot be read") == 1
