"""A slow answer from the console, at the moment that a test chooses."""

from contextlib import contextmanager

from tests.support.project import wait_for


@contextmanager
def held_back(page, pattern, action=lambda: None):
    """The answer to the first such request after `action` is made at once, and reaches the page after the block."""
    routes = []
    page.route(pattern, lambda route: routes.append(route), times=1)
    action()
    # Playwright runs a handler only during a call of its own.
    wait_for(lambda: page.evaluate("true") and routes)
    response = routes[0].fetch()
    yield
    routes[0].fulfill(response=response)
