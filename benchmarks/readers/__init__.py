"""The same five jobs, written for each contender. Each function reads a fresh response, and gives plain data."""

import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

XPATH = "//h2[contains(@class, 'title')]//text()"
JSON_LD = "script[type='application/ld+json']"
VARIABLE = os.environ.get("VARIABLE") or "wprm_public"
ASSIGNMENT = re.compile(rf"\b{re.escape(VARIABLE)}\s*=\s*(\{{.*\}});")


def json_blocks(texts: Iterable[str]) -> list[Any]:
    """Skip a block that is not JSON."""
    blocks = []
    for text in texts:
        with suppress(ValueError):
            blocks.append(json.loads(text, strict=False))
    return blocks


def assigned_json(scripts: Iterable[str]) -> Any:
    matches = filter(None, map(ASSIGNMENT.search, scripts))
    return next(iter(json_blocks(match[1] for match in matches)), None)


def leads_to_a_page(href: str) -> bool:
    """Cheaply leave out what `Link` leaves out."""
    return bool(href) and not href.startswith(("#", "javascript:", "mailto:", "tel:"))
