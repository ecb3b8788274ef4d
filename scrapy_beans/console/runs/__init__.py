"""Running a crawl from `scrapy beans console`, in a process of its own, and keeping its items."""
