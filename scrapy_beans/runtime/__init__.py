"""What the scheduler and the fields' requests both need from Scrapy's engine."""
