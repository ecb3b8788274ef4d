"""Getting the page. Each module's `install` adds its components only if a bean or a setting asks for them."""

from scrapy_beans.downloading import (
    agents,
    browser,
    checks,
    files,
    httpcache,
    logins,
    media,
    options,
    proxies,
    revalidation,
)

INSTALLERS = (
    revalidation.install,
    options.install,
    checks.install,
    httpcache.install,
    agents.install,
    proxies.install,
    logins.install,
    browser.install,
    files.install,
    media.install,
)
