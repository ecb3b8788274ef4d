"""The keys of `Request.meta` through which the parts of a crawl speak to each other.

They are stored with queued requests, so a key is never renamed or given another meaning.
"""

PREFIX = "beans_"

BEAN = "beans_bean"
"""The id of the bean that must read the response, whatever its URL."""

APART = "beans_apart"
"""True if the URL's route would not give the forced bean, so that a plain link to the page is no duplicate."""

CARRIED = "beans_carried"
"""The values that the linking bean passed on, by name."""

CARRIED_FAILED = "beans_carried_failed"
"""The names that the linking bean was to pass on and failed to read."""

TRAIL = "beans_trail"
"""The URLs that led to this request, start first."""

ENCODING = "beans_encoding"
"""The encoding that a start declared for its page."""

START = "beans_start"
"""True on a link that opens a lane of its own."""

PRIORITY = "beans_priority"
"""The bean's priority, once it has been added to the request's."""

SHARE = "beans_share"
"""`[bean id, weight]`: whose turns the request takes within its lane."""

REVISIT = "beans_revisit"
"""For how many seconds a visit keeps the page from being fetched again."""

ALIASES = "beans_aliases"
"""The fingerprints, in hex, of the requests that redirected here. A visit counts for them too."""

FIRST = "beans_first"
"""On a redirect: `[payload, host]` of the request that the page began as, from which a failed page is retried."""

CHAIN = "beans_chain"
"""The keys, in hex, of the requests that redirected here, first one first."""

CHECK = "beans_check"
"""True on a redirect that was a duplicate, and is queued only to learn whether its target failed."""

FAILED_AT = "beans_failed_at"
"""On a failed page that is retried: when it failed."""

UNROUTED = "beans_unrouted"
"""True once the response has turned out to fit no bean."""

LINKS_ONLY = "beans_links_only"
"""The depth of a page that is read again for its links, because a shorter path has reached it."""

FOLLOWED = "beans_followed"
"""With `LINKS_ONLY`: how many levels of links below the page the earlier reading could follow."""

VARIANT = "beans_variant"
"""What tells a start from an earlier one for the same URL. Requests are duplicates only within one variant."""

COOKIES = "beans_cookies"
"""`[origin, {name: value}]`: the cookies of the start that led to this request."""

CHECKED_REDIRECTS = "beans_checked_redirects"
"""How many of the request's redirects have been checked for taking its secrets to another origin."""

PREPARED = "beans_prepared"
"""`[redirects so far, bean id]` for each time that a `before_download` has seen this request."""

VISITED = "beans_visited"
"""True once the page has been read."""

AJAX = "beans_ajax"
"""True on a field's request, which bypasses the scheduler."""

AJAX_BEAN = "beans_ajax_bean"
"""On a field's request, which is never stored: the class of the bean that reads the whole reply, if one does."""

CONSOLE_TRIED = "beans_tried"

BROKEN_STREAM = "beans_broken_stream"
"""The flag of a response whose packed body was cut short or damaged. The body has been emptied."""

MAXSIZE_LENT = "beans_maxsize_lent"

BROWSER = "beans_browser"
"""On a request that is never stored: the `Browser` that renders it, whatever its beans."""

BROWSER_JOB = "beans_browser_job"

FILE_PATH = "beans_file_path"
"""On a file's request: where in the store its body goes."""

FILE_PICTURE = "beans_file_picture"
"""On a file's request: whether its body has to be a picture."""

LOGIN_SUBMITS = "beans_login_submits"
"""On the request that submits a login, and on its redirects."""

LENT = "beans_lent"
"""While a request is downloading: the names of the headers that its beans have added."""

UNCONFIRMED = "beans_unconfirmed"
"""The flag of a response that stands for a redirect which another proxy has yet to confirm."""

# On a request: the host that each proxy so far has redirected it to.
PROXY_TARGETS = "beans_proxy_targets"

# The proxies through which the request has failed, while it is not known whose fault that was.
PROXIES_TRIED = "beans_proxies_tried"

HOOK_COUNTS = "beans_hook_counts"

COUNTED = "beans_counted"
"""On a failed page's stored request: what its last attempt added to the counts, for a retry to take back out."""

PREVIEW = "beans_preview"
"""On a request that is never stored: the catalog to try it with, in place of the spider's."""

HOME = "beans_home"
"""The origin of the start that led to this request."""

ASKER = "beans_asker"
"""On a field's request, which is never stored: the `Page` that asks for it."""

AGENT = "beans_agent"
"""The User-Agent that the request was given for want of its own."""

ACCEPTED = "beans_accepted"
"""True once `accept_status` has exempted the response from Scrapy's retries and filters."""

# The key of the request that this one, by redirects or other replacements, stands for.
STANDS_FOR = "beans_stands_for"

# True on a plain spider's start with `dont_filter`. As in Scrapy, it is no duplicate of a link, nor a link of it.
OWN_START = "beans_own_start"

CONFINED = "beans_confined"
"""In the meta of a start that must keep to the known hosts, wherever it is redirected.

It lists those that let the start in, since a crawl that begins afresh has forgotten them.
"""
