"""Finding a bean's fields from example pages, and finding them again after a redesign."""
