"""An ordinary Scrapy project that crawls the demo shop."""
