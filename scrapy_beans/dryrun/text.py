"""An explanation as lines for a terminal."""

import json
import unicodedata
from collections import Counter
from collections.abc import Iterator
from typing import Any

Data = dict[str, Any]
_SOUND_ROWS_SHOWN = 3
_VALUE_WIDTH = 200
_LEFT_BY = {"when": "its `when` is false", "undecided": "its `when` cannot be decided", "exclude": "`exclude` fits it"}


def printable(line: str) -> str:
    """Control and direction characters as escapes, so that a page cannot drive the terminal."""
    return "".join(ascii(char)[1:-1] if unicodedata.category(char) in ("Cc", "Cf", "Cs") else char for char in line)


def as_text(explanation: Data) -> str:
    return "\n".join(map(printable, _lines(explanation)))


def _lines(page: Data) -> Iterator[str]:
    yield from (f"{url} redirects" for url in page["redirects"])
    yield f"{page['url']} ({page['status']})" if page["url"] else "A file with no URL"
    if page["nearest_template"]:
        yield f"The nearest template is {page['nearest_template']}"
    for bean in page["beans"]:
        yield ""
        yield from _bean(bean)


def _bean(bean: Data) -> Iterator[str]:
    reasons = ["is forced"] * bean["forced"] + [f"fits {bean['template']}"] * bool(bean["template"])
    yield f"{bean['bean']} {' and '.join(reasons)}{_pairs(' with', bean['params'])}"
    if bean["only_if"]:
        yield f'  only_if: "{bean["only_if"]}" matches nothing, so this is a page of another kind'
        return
    yield from (f"  each: {_hint(hint)}" for hint in bean["each_hints"])
    yield from _rows(bean["rows"])
    if bean["links"]:
        yield ""
        yield "  Links"
    for link in bean["links"]:
        goal = ", ".join(link["beans"]) or "no bean"
        if left_by := link.get("left_by"):
            goal = f"not followed, as {_LEFT_BY[left_by]}"
        yield f"    {link['url']} -> {goal} (from {link['source']}{_pairs(', carrying', link['carried'])})"
    yield ""
    if bean["list"]:
        yield f"  List: {_list(bean['list'])}"
    yield from (f"  Problem: {message}" for message in dict.fromkeys(bean["problems"]))
    if bean["discarded"]:
        yield f"  Discarded by clean: {bean['discarded']}"
    if bean["left_out"]:
        yield f"  Left out by when: {bean['left_out']}"
    if skipped := bean["skipped_rows"]:
        yield f"  Table rows skipped: {len(skipped)}"
        yield from (f"    {row}" for row in list(dict.fromkeys(skipped))[:20])
    yield f"  Items: {len(bean['items'])}" + ("" if bean["emit"] else " (emit=False)")
    yield from (f"    {_value(item)}" for item in bean["items"][:_SOUND_ROWS_SHOWN])


def _list(found: Data) -> str:
    rows = f"{found['rows']:,}" + ("" if found["total"] is None else f" of {found['total']:,}") + " rows"
    rows += ", and the total was not found" * found["lacks_total"]
    if found["cut_short"]:
        return f"{rows}; CUT SHORT, as {found['cut_short']}"
    if not (request := found["next"]):
        return f"{rows}; there is no next page"
    body = f" with a body of {request['body_bytes']:,} bytes" * bool(request["body_bytes"])
    return f"{rows}; the next page is {request['method']} {request['url']}{body}"


def _rows(rows: list[Data]) -> Iterator[str]:
    totals = Counter(row["bean"] for row in rows)
    numbers: Counter[str] = Counter()
    hidden: Counter[str] = Counter()
    for row in rows:
        name = row["bean"]
        numbers[name] += 1
        if numbers[name] > _SOUND_ROWS_SHOWN and not (row["dropped"] or any(each["error"] for each in row["fields"])):
            hidden[name] += 1
            continue
        yield ""
        yield (
            f"  {name}"
            + f" {numbers[name]} of {totals[name]}" * (totals[name] > 1)
            + ", dropped" * bool(row["dropped"])
            + ", left out by when" * row["left_out"]
        )
        width = max(len(field["name"]) for field in row["fields"])
        for field in row["fields"]:
            yield f"    {field['name']:{width}}  {_state(field, row)}"
            yield from (f"    {'':{width}}  {_hint(hint)}" for hint in field["hints"])
    yield from (f"  {count} more of {name} had no fault; --json shows all." for name, count in hidden.items())


def _state(field: Data, row: Data) -> str:
    return {
        "found": _value(field["value"]),
        "default": f"{_value(field['value'])} (nothing found, so the default)",
        "missing": "MISSING, and required",
        "failed": f"FAILED {field['error']}",
        "skipped": f"not read, as the bean was already {'left out' if row['left_out'] else 'dropped'}",
    }[field["state"]]


def _hint(hint: Data) -> str:
    why = f": {hint['why']}" if "why" in hint else ""
    if hint["prefix"] is None:
        return f'no part of "{hint["selector"]}" matches{why}'
    if hint["prefix"] == hint["selector"]:
        found = f'"{hint["selector"]}" matches {hint["count"]}, but' if hint["selector"] else "its own element"
        return f"{found} gave no value{why}"
    return f'"{hint["selector"]}" matches nothing; "{hint["prefix"]}" matches {hint["count"]}{why}'


def _pairs(lead: str, values: Data) -> str:
    return f"{lead} " + ", ".join(f"{name}={_value(value)}" for name, value in values.items()) if values else ""


def _value(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _VALUE_WIDTH else f"{text[:_VALUE_WIDTH]}... ({len(text)} characters)"
