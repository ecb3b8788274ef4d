// Drafting a crawl from a URL and example values.

export function wireDraft() {}
