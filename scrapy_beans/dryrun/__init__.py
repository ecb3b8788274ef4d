"""Reading one page and explaining it, in a crawl of its own or inside a running one."""
