"""What each key of a rule file is for, as an editor shows it. A kind of field has its class's summary."""

SECTIONS = {
    "beans": "The kinds of page or row to read, by name.",
    "version": "The version of the rule file format.",
    "name": "The spider's name.",
    "start_urls": "The URLs at which the crawl begins.",
    "start_file": "The path of a file of URLs at which the crawl begins.",
    "sitemap_urls": "The URLs of sitemaps, or of robots.txt, whose pages are crawled.",
    "allowed_domains": "The only domains whose links are followed.",
    "login": "How to log in before the crawl.",
    "sinks": "Where to store items: a list of URLs, or a mapping of URL to options.",
    "variables": "Default values for each ${name} in this file.",
}
BEAN = {
    "fields": "The values to read, by name, such as `title: {text: h1}`.",
    "extends": "The bean whose fields and options this one inherits.",
    "url": "The pages that this bean reads, as one or more templates such as /p/{id}.",
    "exclude": "Templates of URLs that this bean does not read.",
    "each": "A selector for the rows of a page. Each row gives an item.",
    "emit": "With false, the bean gives no items, and only its links are followed.",
    "key": "The field or fields that identify an item.",
    "require_any": "Fields of which at least one must have a value.",
    "next": "The way to a list's next page, such as `{link: a.next}` or `{page_number: page}`.",
    "total": "A field that reads how many rows the whole list has.",
    "when": 'A filter that an item must pass, such as "@.year >= 2020".',
    "only_if": "A selector that a page must match to be read by this bean.",
    "browser": "Load the page in a browser, so that its scripts run.",
    "pipelines": "What each item passes through, such as `{unique: [title]}`.",
    "encoding": "The pages' true encoding, where the site names a wrong one.",
}
FIELD = {
    "type": 'What the value is converted to, such as int, decimal, date, or "list[str]" for every match.',
    "required": "With false, an item is kept though this value is missing.",
    "default": "The value to use when none is found.",
    "re": "A regular expression that picks the value out of the text.",
    "parse": "The name of a function in BEANS_REGISTRY that converts the value.",
    "export": "With false, the value is left out of the items.",
    "format": "How a date or time is written, such as %d/%m/%Y or unix.",
    "xpath": "An XPath, in place of the CSS selector.",
    "own": "Read only the element's own text, and not that of the elements inside it.",
    "drop": "A selector for the parts to leave out.",
    "follow": "With true, or a bean's name, the linked page is crawled.",
    "carry": "The fields whose values go along to the linked page.",
    "download": "With true, the file is downloaded into FILES_STORE.",
    "read": "The field that reads the value from what was found.",
}
_CONVERSION = {
    "decimal": 'The decimal separator of numbers: "." or ",".',
    "locale": "The language in which dates are written, such as fr.",
    "timezone": "The zone of times that name none, such as Europe/Paris.",
}
BEAN |= _CONVERSION
FIELD |= _CONVERSION
# The kinds whose summaries speak of Python.
KINDS = {
    "carried": "A value that the linking bean sent along with `carry`.",
    "exists": "Whether anything matches. With `re`, whether the text of any match fits it.",
    "header": "A header of the response. As the `read` of an `ajax` field, it is a header of the reply.",
    "offset": "The next page is a parameter plus the number of rows read. The list ends as with `page_number`.",
}
