"""Making a fixture of a dry run, replaying its pages offline, and bringing it up to date."""

import asyncio
import dataclasses
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import unquote, urlsplit

from scrapy_beans.beans import Bean, options_of
from scrapy_beans.dryrun.reading import BeanReport, Target
from scrapy_beans.errors import BeansError, ReadError
from scrapy_beans.extraction import FetchRequest, Outcome, Page, plan_of, read_page
from scrapy_beans.extraction.paging import Turn
from scrapy_beans.parsing.headers import is_credential
from scrapy_beans.pipelines.data import json_data
from scrapy_beans.routing import query_params
from scrapy_beans.secrets import REDACTED, SECRET_NAME, Secrets, public_url, secrets_among
from scrapy_beans.testing.finding import find_bean
from scrapy_beans.testing.folder import (
    EXPECTED,
    MANIFEST,
    USUAL_HEADERS,
    VERSION,
    Fixture,
    Reply,
    RuleSource,
    SavedHeaders,
    digest,
    load,
    own_files,
    save,
    write_json,
)


def replay(fixture: Fixture, folder: Path) -> dict[str, list[Any]]:
    """What the bean makes of the fixture today. Raises `BeansError` if it is dropped or asks for an unsaved reply."""
    bean = find_bean(fixture, folder)
    unsaved: list[str] = []
    replies: dict[str, list[Page]] = {}
    for reply in fixture.replies:
        replies.setdefault(reply.digest, []).append(reply.page)

    async def fetch(request: FetchRequest) -> Page:
        if not (pages := replies.get(digest(request, fixture.version))):
            unsaved.append(f"{request.method} {public_url(request.url)}")
            raise ReadError("no reply is saved")
        # Requests that look alike get their replies in the order in which they were made.
        return pages.pop(0) if len(pages) > 1 else pages[0]

    reading = read_page(bean, fixture.page, fetch=fetch, params=_params(bean, fixture), carried=fixture.carried)
    # In a thread, so that an event loop which another test has left running is no obstacle.
    with ThreadPoolExecutor(1) as thread:
        outcome = thread.submit(asyncio.run, reading).result()
    if unsaved:
        raise BeansError(f"{folder} has no reply for {unsaved[0]} with these headers and body. Save the fixture again.")
    for page in (fixture.page, *(reply.page for reply in fixture.replies)):
        if isinstance(page.headers, SavedHeaders) and (names := page.headers.unsaved()):
            raise BeansError(f"{folder} was saved without the header {names[0]}. Save the fixture again.")
    if outcome.fatal:
        raise BeansError(f"{folder}: {outcome.fatal.message}")
    return summary(outcome)


def summary(outcome: Outcome) -> dict[str, list[Any]]:
    following = [outcome.turn.next.request] if outcome.turn and outcome.turn.next else []
    return {
        "items": json_data(outcome.beans),
        "links": [public_url(link.url) for link in outcome.links] + [public_url(each.url) for each in following],
        "problems": sorted(f"{problem.bean}.{problem.field}" for problem in outcome.problems),
        **({"paging": [_paging(outcome.turn)]} if outcome.turn else {}),
    }


def _paging(turn: Turn) -> dict[str, Any]:
    """The page is read as the first of its list. A body may hold a form's secrets, so only its digest is kept."""
    request = turn.next.request if turn.next else None
    return {
        "rows": turn.rows,
        "total": turn.position.total,
        "cut_short": bool(turn.cut),
        "next": request and f"{request.method} {public_url(request.url)}",
        **({"next_sha256": digest(request, VERSION)} if request and request.body else {}),
    }


def _params(bean: type[Bean], fixture: Fixture) -> dict[str, str]:
    """From today's template. The saved ones serve a bean that was forced on a URL which it does not fit."""
    url = fixture.page.url
    if not url:
        return fixture.params
    encoding = options_of(bean).encoding or fixture.page._encoding_of(url)
    matched = plan_of(bean).reader.match(url, encoding)
    if matched is None and fixture.routed:
        raise BeansError(f"{bean.__name__}'s URL template no longer fits {url}. Mend it, or save the fixture again.")
    return {**query_params(url, encoding), **(fixture.params if matched is None else matched)}


def default_name(report: BeanReport, source: str) -> str:
    parts = urlsplit(public_url(source))
    words = re.findall(r"\w+", unquote(f"{parts.path} {parts.query}"))
    return "-".join([report.route.bean.__name__, *words]).lower()[:60]


def record(
    report: BeanReport, target: Target, folder: Path, secrets: Secrets, rules: RuleSource | None, *, replace: bool
) -> bool:
    """Whether the saved pages give the items that the live ones gave. A fixture that cannot replay is not saved."""
    if folder.exists() and any(folder.iterdir()) and not (replace and (folder / MANIFEST).exists()):
        raise BeansError(f"{folder} is not empty. Choose another --name, or pass --replace if it is a fixture.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
        draft = Path(scratch)
        save(draft, _fixture(report, target, secrets, rules))
        expected = replay(load(draft), folder)
        write_json(draft / EXPECTED, expected)
        folder.mkdir(exist_ok=True)
        for old in own_files(folder):
            old.unlink()
        for new in own_files(draft):
            new.replace(folder / new.name)
    return expected["items"] == summary(report.outcome)["items"]


def update(folder: Path) -> bool:
    """Rewrite what is expected from the saved pages, and say whether it changed."""
    path = folder / EXPECTED
    before = path.read_bytes() if path.exists() else None
    write_json(path, replay(load(folder), folder))
    return path.read_bytes() != before


def _fixture(report: BeanReport, target: Target, secrets: Secrets, rules: RuleSource | None) -> Fixture:
    bean = report.route.bean
    given = list(secrets_among(rules.variables)) if rules else []
    secrets.add(given)
    if rules:
        variables = {name: _public_value(name, value, secrets) for name, value in rules.variables.items()}
        rules = dataclasses.replace(rules, variables=variables)
    replies = []
    for exchange in report.exchanges:
        request = exchange.request
        if exchange.reply is None:
            advice = "Try again when it answers." if target.url else "Pass --url with the address of the page."
            raise BeansError(f"{request.method} {public_url(request.url)} gave no reply to save. {advice}")
        # A secret variable is redacted in a replay even if it is too short to be among the crawl's secrets.
        redacted = _public_request(_public_request(request, secrets), Secrets(given))
        page = _public_page(exchange.reply, secrets)
        # A replay sends a secret as it is if the bean declares it, and redacted if a field reads it from the page.
        for each in dict.fromkeys((digest(request, VERSION), digest(redacted, VERSION))):
            replies.append(Reply(request.method, public_url(redacted.url), each, page))
    params, carried = (
        {name: _public_value(name, value, secrets) for name, value in values.items()}
        for values in (report.params, target.carried)
    )
    routed = report.route.template is not None and bool(target.url) and target.bean is None
    return Fixture(
        f"{bean.__module__}:{bean.__qualname__}",
        _public_page(report.page, secrets),
        params,
        carried,
        replies,
        routed,
        rules=rules,
    )


def _public_request(request: FetchRequest, secrets: Secrets) -> FetchRequest:
    url, body = secrets.hide(request.url, REDACTED), _public_body(request.body, secrets)
    headers = {name: secrets.hide(value, REDACTED) for name, value in request.headers.items()}
    return dataclasses.replace(request, url=url, headers=headers, body=body)


def _public_value(name: str, value: str, secrets: Secrets) -> str:
    return REDACTED if SECRET_NAME.fullmatch(name) else public_url(secrets.hide(value, REDACTED))


def _public_page(page: Page, secrets: Secrets) -> Page:
    assert isinstance(page.body, bytes)
    body, url = _public_body(page.body, secrets), secrets.hide(page.url, REDACTED)
    headers = {
        name: [_public_line(line, secrets) for line in page.headers.getlist(name)]
        for name in sorted(page.headers.asked | USUAL_HEADERS)
        if not is_credential(name)
    }
    return page._replace(body=body, url=url, headers=SavedHeaders(headers))


def _public_line(line: str, secrets: Secrets) -> str:
    """A header such as `Link` or `Location` may hold URLs among its other words."""
    return re.sub(r"""[^\s<>"]+""", lambda word: public_url(word[0]), secrets.hide(line, REDACTED))


def _public_body(body: bytes, secrets: Secrets) -> bytes:
    """Every other byte stays as it is, whatever the encoding."""
    return secrets.hide(body.decode(errors="surrogateescape"), REDACTED).encode(errors="surrogateescape")
