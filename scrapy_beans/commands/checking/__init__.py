"""What `scrapy beans check` looks for."""
