"""The keys of `Request.meta` through which the components of a crawl pass values, each with its lifetime.

Frontiers store them with queued requests, so a key is never renamed or given another meaning.
"""

from collections.abc import Container
from enum import Enum, auto
from typing import Literal

PREFIX = "beans_"
"""Every key has it. The scheduler copies such keys when a downloader middleware replaces a request."""


class Lifetime(Enum):
    """How long a key's value stays true. Every key passes through redirects and Scrapy's own retries."""

    INHERITED = auto()
    """Stored, and kept when a failed page is retried. A link may have it from its page."""
    PAGE = auto()
    """Stored, and kept when a failed page is retried. It is removed from a link that has copied its page's meta."""
    ATTEMPT = auto()
    """Like `PAGE`, but also removed when a failed page is retried."""
    STEP = auto()
    """Stored if the request is queued meanwhile. The component that reads it also removes it."""
    UNSTORED = auto()
    """Only on requests that never reach a stored frontier, so its value may be any object."""


Component = Literal["spider", "scheduler"]
_DECLARED: dict[str, tuple[Lifetime, Component | None]] = {}


def _key(name: str, lifetime: Lifetime, cleared_by: Component | None = None) -> str:
    """Declare a key. For `PAGE` and `ATTEMPT`, `cleared_by` is the component that removes it from links.

    The spider clears the keys that it sets on a link, since the scheduler could not tell those from copies.
    """
    _DECLARED[name] = lifetime, cleared_by
    return name


def keys_with(lifetime: Lifetime) -> tuple[str, ...]:
    return tuple(name for name, (own, _) in _DECLARED.items() if own is lifetime)


def keys_cleared_by(component: Component) -> tuple[str, ...]:
    """What `meta=response.meta` wrongly copies to a link, and that component removes. One key is Scrapy's own."""
    return (*(name for name, (_, own) in _DECLARED.items() if own == component), "is_start_request")


CARRIED = _key("beans_carried", Lifetime.INHERITED)
"""The values that the linking bean passed on, by name."""

CARRIED_FAILED = _key("beans_carried_failed", Lifetime.INHERITED)
"""The names that the linking bean was to pass on and failed to read."""

ENCODING = _key("beans_encoding", Lifetime.INHERITED)
"""The encoding that a start declared for its page."""

COOKIES = _key("beans_cookies", Lifetime.INHERITED)
"""`[origin, {name: value}]`: the cookies of the start that led to this request."""

HOME = _key("beans_home", Lifetime.INHERITED)
"""The origin of the start that led to this request."""

AGENT = _key("beans_agent", Lifetime.INHERITED)
"""The User-Agent that the request was given for want of its own."""

CHECKED_REDIRECTS = _key("beans_checked_redirects", Lifetime.INHERITED)
"""How many of the request's redirects have been checked for taking its secrets to another origin."""

BEAN = _key("beans_bean", Lifetime.PAGE, "spider")
"""The id of the bean that must read the response, whatever its URL."""

APART = _key("beans_apart", Lifetime.PAGE, "spider")
"""True if the URL's route would not give the forced bean, so that a plain link to the page is no duplicate."""

TRAIL = _key("beans_trail", Lifetime.PAGE, "spider")
"""The URLs that led to this request, start first."""

LASTMOD = _key("beans_lastmod", Lifetime.PAGE, "spider")
"""On every start from a sitemap: the entry's date as it is written, or `None`."""

PRIORITY = _key("beans_priority", Lifetime.PAGE, "spider")
"""The bean's priority, once it has been added to the request's."""

SHARE = _key("beans_share", Lifetime.PAGE, "spider")
"""`[bean id, weight]`: the bean whose share of the lane's turns the request uses."""

REVISIT = _key("beans_revisit", Lifetime.PAGE, "spider")
"""For how many seconds a visit keeps the page from being fetched again."""

ALIASES = _key("beans_aliases", Lifetime.PAGE, "spider")
"""The fingerprints, in hex, of the requests that redirected here. A visit counts for them too."""

PAGING = _key("beans_paging", Lifetime.PAGE, "spider")
"""On a page of a list: its request as it was written, and how far the list has come. See `crawling/lists.py`."""

STANDS_FOR = _key("beans_stands_for", Lifetime.PAGE, "scheduler")
"""The key of the request that this one, by redirects or other replacements, stands for."""

OWN_START = _key("beans_own_start", Lifetime.PAGE, "scheduler")
"""True on a plain spider's start with `dont_filter`. As in Scrapy, it is no duplicate of a link, nor a link of it."""

FIRST = _key("beans_first", Lifetime.PAGE, "scheduler")
"""On a redirect: `[payload, host]` of the request that the page began as, from which a failed page is retried."""

CHAIN = _key("beans_chain", Lifetime.PAGE, "scheduler")
"""The keys, in hex, of the requests that redirected here, first one first."""

ADDED = _key("beans_added", Lifetime.PAGE, "scheduler")
"""On a start that a console added: the name under which its outcome is noted."""

FAILED_AT = _key("beans_failed_at", Lifetime.PAGE, "scheduler")
"""On a failed page that is retried: when it failed."""

LINKS_ONLY = _key("beans_links_only", Lifetime.PAGE, "scheduler")
"""The depth of a page that is read again for its links, because a shorter path has reached it."""

FOLLOWED = _key("beans_followed", Lifetime.PAGE, "scheduler")
"""With `LINKS_ONLY`: how many levels of links below the page the earlier reading could follow."""

VARIANT = _key("beans_variant", Lifetime.PAGE, "scheduler")
"""What tells a start from an earlier one for the same URL. Requests are duplicates only within one variant."""

PREPARED = _key("beans_prepared", Lifetime.ATTEMPT, "spider")
"""`[redirects so far, bean id]` for each time that a `before_download` has seen this request."""

VISITED = _key("beans_visited", Lifetime.ATTEMPT, "spider")
"""True once the page has been read."""

UNROUTED = _key("beans_unrouted", Lifetime.ATTEMPT, "scheduler")
"""True once the response has turned out to fit no bean."""

COUNTED = _key("beans_counted", Lifetime.ATTEMPT, "scheduler")
"""On a failed page's stored request: what its last attempt added to the counts. A retry subtracts it."""

READING = _key("beans_reading", Lifetime.ATTEMPT, "scheduler")
"""On a failed page's stored request: what the rules found on it. See `scheduling/rereading/`."""

REREAD = _key("beans_reread", Lifetime.ATTEMPT, "scheduler")
"""On a page that is read again because the rules have changed: what its last reading gave."""

CARRIED_AS = _key("beans_carried_as", Lifetime.PAGE, "spider")
"""Digests of a link's URL and of its carried values, by which a later correction of those finds the page."""

KEPT_AS = _key("beans_kept_as", Lifetime.ATTEMPT, "scheduler")
"""With `BEANS_REVALIDATE` or offline: the names of the kept replies to the request and to its first redirect."""

OFFER = _key("beans_offer", Lifetime.STEP)
"""With `BEANS_CHANGES`, from the spider to the scheduler: a number that shows the request was not filtered out."""

START = _key("beans_start", Lifetime.STEP)
"""True on a link that opens a lane of its own."""

CONFINED = _key("beans_confined", Lifetime.STEP)
"""On a pushed start that must keep to the known hosts, wherever it is redirected.

It lists the hosts that let the start in, since a crawl that begins afresh has forgotten them.
"""

CHECK = _key("beans_check", Lifetime.STEP)
"""True on a redirect that was a duplicate, and is queued only to learn whether its target failed."""

HOLD = _key("beans_hold", Lifetime.STEP)
"""True on a request that is never downloaded. It keeps a crawl that ended under a bad rule from being finished."""

ACCEPTED = _key("beans_accepted", Lifetime.STEP)
"""True once `accept_status` has exempted the response from Scrapy's retries and filters."""

ADDED_BY_BEANS = _key("beans_lent", Lifetime.STEP)
"""While a request is downloading: the names of the headers that its beans have added."""

MAXSIZE_ADDED = _key("beans_maxsize_lent", Lifetime.STEP)
"""True while `download_maxsize` is our default for a page, and not the user's own."""

PROXY_TARGETS = _key("beans_proxy_targets", Lifetime.STEP)
"""The host that each proxy so far has redirected the request to."""

PROXIES_TRIED = _key("beans_proxies_tried", Lifetime.STEP)
"""The proxies through which the request has failed, while it is not known whose fault that was."""

HOOK_COUNTS = _key("beans_hook_counts", Lifetime.STEP)
"""What the bean's hooks have counted for the request, until its page is recorded."""

AJAX = _key("beans_ajax", Lifetime.UNSTORED)
"""True on a request that bypasses the scheduler: a field's, or a dry run's page, which also has `PREVIEW`."""

DOWNLOAD_ID = _key("beans_download_id", Lifetime.UNSTORED)
"""On a field's request: the number under which the download limiter counts it, with its retries and redirects."""

AJAX_BEAN = _key("beans_ajax_bean", Lifetime.UNSTORED)
"""On a field's request: the class of the bean that reads the whole reply, if one does."""

ASKER = _key("beans_asker", Lifetime.UNSTORED)
"""On a field's request: the `Page` that asks for it."""

FILE_PATH = _key("beans_file_path", Lifetime.UNSTORED)
"""On a file's request: where in the store its body goes."""

FILE_PICTURE = _key("beans_file_picture", Lifetime.UNSTORED)
"""On a file's request: whether its body has to be a picture."""

LOGIN_SUBMITS = _key("beans_login_submits", Lifetime.UNSTORED)
"""On the request that submits a login, and on its redirects."""

BROWSER = _key("beans_browser", Lifetime.UNSTORED)
"""The `Browser` that renders the request, whatever its beans."""

BROWSER_JOB = _key("beans_browser_job", Lifetime.UNSTORED)
"""The rendering job that the request stands for."""

PREVIEW = _key("beans_preview", Lifetime.UNSTORED)
"""The `BeanRegistry` to try the request with, in place of the spider's."""

CONSOLE_TRIED = _key("beans_tried", Lifetime.UNSTORED)
"""On the requests of a dry run in the console: the `Bounds` that they keep to."""

LOGIN = _key("beans_login", Lifetime.UNSTORED)
"""On the requests of a login: "first" or "renewal". On one that only tests whether a session is good: "test"."""

RESENT = _key("beans_resent", Lifetime.ATTEMPT, "scheduler")
"""How many times the request was sent again because a session had expired."""

FIRST_POST = _key("beans_first_post", Lifetime.ATTEMPT, "scheduler")
"""In a crawl with a login, on a redirect: `[method, body, content type]` of the first request, unless it was a GET."""

CALL_STATUSES = _key("beans_call_statuses", Lifetime.STEP)
"""In a crawl with a login, after a rendering: the last status that each URL, less its query, gave the scripts."""

# These two go in `Response.flags`, not in meta.

BROKEN_STREAM = "beans_broken_stream"
"""The flag of a response whose packed body was cut short or damaged. The body has been emptied."""

UNCONFIRMED = "beans_unconfirmed"
"""The flag of a response that stands for a redirect which another proxy has yet to confirm."""


def is_field_request(keys: Container[str]) -> bool:
    """Whether this is the meta of a field's request. A dry run's page has `AJAX` too, but is a page like any other."""
    return AJAX in keys and PREVIEW not in keys
