"""Pages and what they hold (HTML, XML, JSON, scripts and documents), with no knowledge of beans."""
