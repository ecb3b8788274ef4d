"""The format of a fixture's folder."""

import hashlib
import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from scrapy_beans.errors import BeansError, describe
from scrapy_beans.extraction import FetchRequest, Page
from scrapy_beans.parsing.headers import Headers, is_credential
from scrapy_beans.secrets import REDACTED, SECRET_HEADER, public_url

# The parameters that the digests of a version 1 fixture leave out. They are part of that format, and cannot change.
_VERSION_1_PARAMETER = re.compile(
    r"""([?&;\#]
    (?![\w.-]*(?:page|paging|pagination|next|prev(?:ious)?|continuation|cursor|scroll)[_-]?(?:token|key)(?![\w.-]))
    (?: [\w.-]*(?:password|passwd|secret|signature|credential|sess(?:ion)?[_-]?id|token)
      | (?:[\w.-]*(?:[_.-]|api|access|app|auth|private|secret))?key
      | auth | authorization | jwt | pwd | session | sid | sig
    )=)[^&;?\#]*""",
    re.I | re.X,
)


def digest(request: FetchRequest, version: int) -> str:
    """Tells requests apart without showing their headers or bodies. Credential headers have no part in it."""
    if version == 1:
        url = _VERSION_1_PARAMETER.sub(rf"\1{REDACTED}", re.sub(r"(?<=://)[^/?#]*@", "", request.url))
    else:
        url = public_url(request.url)
    headers = sorted((name.lower(), text) for name, text in request.headers.items() if not SECRET_HEADER.search(name))
    return hashlib.sha256(json.dumps([request.method, url, headers]).encode() + request.body).hexdigest()


VERSION = 3
MANIFEST = "beans-fixture.json"
EXPECTED = "expected.json"
# Saved whether or not the bean reads them. Older fixtures have the first alone, and replay without the second.
USUAL_HEADERS = frozenset({"content-type", "link"})
_BODY_NAME = re.compile(r"(?:page|reply-\d+)\.(?:html|json)")


@dataclass
class Reply:
    method: str
    url: str
    digest: str
    page: Page


class SavedHeaders(Headers):
    """`saved` has a list of lines for each header that was looked up, which is empty if the response lacked it."""

    def __init__(self, saved: dict[str, list[str]]) -> None:
        super().__init__(saved)
        self.saved = saved

    def unsaved(self) -> list[str]:
        """The headers that have been looked up, though nobody knows whether the response had them."""
        return sorted(name for name in self.asked - USUAL_HEADERS - self.saved.keys() if not is_credential(name))


@dataclass
class RuleSource:
    """A rule file, relative to the fixture's folder, with what its beans were given.

    `registry` has dotted paths, for the names that the project's own `BEANS_REGISTRY` does not give.
    """

    file: str
    variables: dict[str, str]
    registry: dict[str, str]


@dataclass
class Fixture:
    """`bean` is a module and a class in it, as "shop.beans:Product"."""

    bean: str
    page: Page
    params: dict[str, str]
    carried: dict[str, str]
    replies: list[Reply]
    # Whether the URL fitted the template, as against the bean being forced on it.
    routed: bool
    version: int = VERSION
    rules: RuleSource | None = None


def save(folder: Path, fixture: Fixture) -> None:
    manifest = {
        "version": fixture.version,
        "bean": fixture.bean,
        **({"rules": asdict(fixture.rules)} if fixture.rules else {}),
        "routed": fixture.routed,
        "params": fixture.params,
        "carried": fixture.carried,
        "page": _save_page(folder, "page", fixture.page),
        "replies": [
            {
                "request": {"method": reply.method, "url": reply.url, "sha256": reply.digest},
                **_save_page(folder, f"reply-{number}", reply.page),
            }
            for number, reply in enumerate(fixture.replies, 1)
        ],
    }
    write_json(folder / MANIFEST, manifest)


def own_files(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if path.name in (MANIFEST, EXPECTED) or _BODY_NAME.fullmatch(path.name)]


def load(folder: Path) -> Fixture:
    path = folder / MANIFEST
    manifest = _read_json(path)
    try:
        if manifest["version"] > VERSION:
            raise BeansError(f"{path} has version {manifest['version']}, and we read {VERSION}. Upgrade scrapy-beans.")
        replies = [
            Reply(
                each["request"]["method"], each["request"]["url"], each["request"]["sha256"], _load_page(folder, each)
            )
            for each in manifest["replies"]
        ]
        page = _load_page(folder, manifest["page"])
        params, carried = dict(manifest["params"]), dict(manifest["carried"])
        saved = manifest.get("rules")
        rules = RuleSource(str(saved["file"]), dict(saved["variables"]), dict(saved["registry"])) if saved else None
        return Fixture(
            str(manifest["bean"]), page, params, carried, replies, manifest["routed"], manifest["version"], rules
        )
    except (KeyError, TypeError, ValueError, OSError) as error:
        raise BeansError(f"{path} is damaged ({describe(error)}). Save the fixture again.") from None


def load_expected(folder: Path) -> dict[str, list[Any]]:
    expected: dict[str, list[Any]] = _read_json(folder / EXPECTED)
    if not (
        isinstance(expected, dict)
        and all(isinstance(expected.get(key), list) for key in ("items", "links", "problems"))
        and all(isinstance(item, dict) for item in expected["items"])
    ):
        raise BeansError(f"{folder / EXPECTED} is damaged. `scrapy beans fixture --update` writes it again.")
    # More is hidden in a link than when the oldest fixtures were saved.
    return expected | {"links": [public_url(str(link)) for link in expected["links"]]}


def write_json(path: Path, data: object) -> None:
    path.write_bytes((json.dumps(data, indent=2, ensure_ascii=False) + "\n").encode(errors="backslashreplace"))


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise BeansError(f"cannot read {path}: {error}. Restore it, or save the fixture again.") from None


def _save_page(folder: Path, stem: str, page: Page) -> dict[str, Any]:
    assert isinstance(page.body, bytes)
    name = f"{stem}.{'json' if page.body.lstrip()[:1] in (b'{', b'[') else 'html'}"
    (folder / name).write_bytes(page.body)
    return {
        "file": name,
        "url": public_url(page.url),
        "status": page.status,
        "content_type": page._content_type,
        "encoding": page.encoding,
        "headers": page.headers.saved if isinstance(page.headers, SavedHeaders) else {},
    }


def _load_page(folder: Path, saved: dict[str, Any]) -> Page:
    if not _BODY_NAME.fullmatch(saved["file"]):
        raise ValueError(f"{saved['file']!r} is not the name of a saved page")
    headers = SavedHeaders({"content-type": [saved["content_type"]], **saved.get("headers", {})})
    body = (folder / saved["file"]).read_bytes()
    page = Page(body, saved["url"], status=saved["status"], headers=headers, encoding=saved["encoding"])
    page._content_type = saved["content_type"]
    return page
