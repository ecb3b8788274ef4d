"""Scrapy's feed exporters, extended for beans. Other items take the stock path."""

EXPORTERS: dict[str, str] = {
    "json": f"{__name__}.json.JsonExporter",
    "jsonlines": f"{__name__}.json.JsonLinesExporter",
    "jsonl": f"{__name__}.json.JsonLinesExporter",
    "jl": f"{__name__}.json.JsonLinesExporter",
    "csv": f"{__name__}.csv.CsvExporter",
    "xml": f"{__name__}.xml.XmlExporter",
}
