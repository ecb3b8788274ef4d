"""Files at the URLs that Scrapy has no store for, through fsspec. It is imported only once such a URL is used."""
