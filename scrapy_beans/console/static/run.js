// Running a crawl, and downloading its items.

export function wireRun() {}
