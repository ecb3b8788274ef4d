"""Scrapy's own settings only: a BeanSpider needs no line here."""

BOT_NAME = "teashop"
SPIDER_MODULES = ["teashop.spiders"]

ROBOTSTXT_OBEY = True
# The shop is on this machine. For somebody else's site, lower this and set DOWNLOAD_DELAY.
CONCURRENT_REQUESTS_PER_DOMAIN = 8

FEED_EXPORT_ENCODING = "utf-8"
LOG_LEVEL = "INFO"
TELNETCONSOLE_ENABLED = False
REMOTE_CONTROL_ENABLED = False
