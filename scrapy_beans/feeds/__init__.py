"""Scrapy's feed exporters, extended for beans. Other items take the stock path."""

EXPORTERS: dict[str, str] = {
    "json": f"{__name__}.exporters.JsonExporter",
    "jsonlines": f"{__name__}.exporters.JsonLinesExporter",
    "jsonl": f"{__name__}.exporters.JsonLinesExporter",
    "jl": f"{__name__}.exporters.JsonLinesExporter",
    "csv": f"{__name__}.csv.CsvExporter",
    "xml": f"{__name__}.exporters.XmlExporter",
    "parquet": f"{__name__}.parquet.ParquetExporter",
    "xlsx": f"{__name__}.xlsx.XlsxExporter",
}
