"""Getting the page. Each piece's `install` adds its components only if a bean or a setting asks for them."""

from scrapy_beans.downloading import agents, browser, checks, files, logins, media, options, proxies

PIECES = (
    options.install,
    checks.install,
    agents.install,
    proxies.install,
    logins.install,
    browser.install,
    files.install,
    media.install,
)
