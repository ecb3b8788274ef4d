"""Going through a bean, its class options and the beans in it, and putting mended fields in their place."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import MISSING, replace
from functools import partial
from typing import Any

from scrapy_beans.beans import Bean, Field, Kind, Shape, fields_of, options_of, shape_of
from scrapy_beans.beans.bean import namespace_of
from scrapy_beans.beans.field import FieldOptions
from scrapy_beans.beans.pager import Pager
from scrapy_beans.drafting.mending_fields import FieldMender, shown
from scrapy_beans.drafting.mending_lists import mend_next, mend_rows, next_url, turns_page
from scrapy_beans.drafting.parts import PairedParts, Part, changed, only_reading
from scrapy_beans.drafting.proposals import Mended, PageValues, Proposal, make_bean
from scrapy_beans.drafting.values import same
from scrapy_beans.errors import ReadError
from scrapy_beans.extraction import Page
from scrapy_beans.extraction.bean_reader import BeanReader, Step
from scrapy_beans.extraction.conditions import page_test
from scrapy_beans.extraction.extract import read_offline
from scrapy_beans.fields.derived import WholePage
from scrapy_beans.fields.first import First
from scrapy_beans.fields.json import Json
from scrapy_beans.fields.link import Link, UrlField
from scrapy_beans.fields.markdown import Markdown
from scrapy_beans.fields.text import Attr, Exists, Html, Nested, Text
from scrapy_beans.paging.pagers import NextLink
from scrapy_beans.rules.fields import GIVEN

_MOST_VALUES = 5
_BY_HAND = "Look at today's page with `scrapy beans try`, and correct it by hand."
_REDRAFT = "If the page still shows the value, give it to `scrapy beans draft`. If not, remove the field."


def _conversion(bean: type[Bean]) -> dict[str, Any]:
    return {name: getattr(options_of(bean), name) for name in ("decimal", "locale", "timezone")}


class BeanMender:
    """One call of `repair`. A key is a field's name, "Row.name" in a nested bean, or "each=" for a class option."""

    def __init__(self) -> None:
        self.found: dict[str, Proposal] = {}
        self.reasons: dict[str, str] = {}
        self._mended: dict[type[Bean], type[Bean]] = {}
        # Flags that have turned false, which is a fault only if the page has changed in other ways too.
        self._doubts: dict[str, str] = {}

    def mend(self, bean: type[Bean], before: Sequence[Page], after: Sequence[Page]) -> type[Bean]:
        pages = PairedParts.of_pages(before, after, _conversion(bean))
        options, parts = options_of(bean), pages
        new_options: dict[str, Any] = {}
        if options.each:
            old = Json(options.each) if options.each.startswith("$") else Nested(options.each, until=options.until)
            new, parts = self._mend_container("each=", old, bean, pages, many=True)
            if new is not old:
                new_options |= {"each": new.selector} | ({"until": None} if options.until else {})
        fields = self._mend_fields(bean, parts, "")
        if options.next is not None and (pager := self._mend_next(options.next, pages)):
            new_options["next"] = pager
        if options.total is not None and (total := self._mend_field("total=", options.total, Shape.of(int), pages)):
            new_options["total"] = total
        if options.only_if and (test := self._mend_only_if(bean, options.only_if, pages)):
            new_options["only_if"] = test
        mended = _subclass(bean, fields, new_options)
        self._check_whole(bean, mended, pages)
        if self.found or self.reasons:
            self.reasons |= self._doubts
        return mended

    def _mend_fields(self, bean: type[Bean], parts: PairedParts, prefix: str) -> dict[str, Proposal]:
        self._mended[bean] = bean
        steps = {step.name: step for step in BeanReader.of(bean).steps}
        fields: dict[str, Proposal] = {}
        for name, old in fields_of(bean).items():
            if not _reads_body(old, steps[name]):
                continue
            key, shape, is_required = prefix + name, shape_of(bean, name), steps[name].default is None
            annotation = declared = namespace_of(bean, name).resolve(bean.__dataclass_fields__[name].type)
            if shape.element.kind is Kind.BEAN:
                new, inner = self._mend_nested(key, old, shape, parts, is_required)
                if inner is not shape.element.type:
                    annotation = list[inner] if shape.kind is Kind.LIST else inner  # type: ignore[valid-type]
                    annotation = annotation | None if shape.optional else annotation
            else:
                new = self._mend_field(key, old, shape, parts, is_required) or old
            if key in self.found:
                self.found[key] = replace(self.found[key], annotation=declared)
            if new is not old or annotation is not declared:
                fields[name] = Proposal(annotation, new)
        self._refuse_doubles(bean, fields, parts, prefix)
        return fields

    def _mend_nested(
        self, key: str, old: Field, shape: Shape, parts: PairedParts, is_required: bool
    ) -> tuple[Field, type[Bean]]:
        inner, new = shape.element.type, old
        if isinstance(old, Nested) and not old.selector:
            rows = parts
        else:
            new, rows = self._mend_container(key, old, inner, parts, shape.kind is Kind.LIST, is_required)
        if inner not in self._mended and rows.before and rows.after:
            self._mended[inner] = _subclass(inner, self._mend_fields(inner, rows, f"{inner.__name__}."), {})
        return new, self._mended.get(inner, inner)

    def _mend_container(
        self, key: str, old: Any, bean: type[Bean], parts: PairedParts, many: bool, is_required: bool = False
    ) -> tuple[Any, PairedParts]:
        """The field that selects the bean's rows today, and the rows."""
        options = _conversion(bean)
        rows = parts.inside(old, old, options, many)
        had = {row.rows.page for row in rows.before}
        expected = {today.rows.page for today, earlier in parts.pairs.items() if earlier.rows.page in had}
        expected = expected or {part.rows.page for part in parts.after if 2 * len(had) > len(parts.before)}
        empty = expected - {row.rows.page for row in rows.after}
        is_lost = 2 * len(empty) > len(expected) or (is_required and bool(empty))
        if not had or not (is_lost or (many and not rows.pairs)):
            return old, rows
        if (found := mend_rows(old, parts, rows, many=many, by_form=is_lost)) is None:
            if is_lost:
                self.reasons[key] = f"It selects nothing, and no elements of today hold the old values. {_BY_HAND}"
            return old, rows
        new = _with_options_of(old, found.field)
        mended = parts.inside(old, new, options, many)
        values = _values(parts.whole_pages(), partial(_count, rows), partial(_count, mended))
        self.found[key] = Mended(found.annotation, new, found.evidence, values)
        return new, mended

    def _mend_field(
        self, key: str, old: Field, shape: Shape, parts: PairedParts, is_required: bool = False
    ) -> Field | None:
        """The field to put in the place of a broken one."""
        if not parts.after:
            return None
        if isinstance(old, WholePage):
            inner = self._mend_field(key, old.field, shape, parts.whole_pages(), is_required)
            if inner is None:
                return None
            self.found[key] = replace(self.found[key], field=changed(old, field=inner))
            return self.found[key].field
        probe = _probe(old, shape)
        mender = FieldMender(key.rpartition(".")[2], probe, parts, required=is_required and type(old) is not Exists)
        if not mender.had and is_required and parts.before and all(part.read(probe) is None for part in parts.after):
            self.reasons[key] = f"It has no value, and had none on the old pages to look for. {_REDRAFT}"
        if (fault := mender.fault) is None:
            return None
        places: Iterator[Proposal] = mender.mend()
        if isinstance(old, Link) and shape.kind is not Kind.LIST and turns_page(probe, parts):
            places = iter([found] if (found := mend_next(probe.field, parts)) else [])
        for place in places:
            if (new := _in_place_of(old, place.field)) is None:
                continue
            # A field that follows or downloads has been rebuilt around the place, so try it once more.
            rebuilt = _probe(new, shape)
            if not all(same(part.read(rebuilt), part.read(place)) for part in parts.after):
                continue
            if not mender.keeps_what_works(place) or (isinstance(old, First) and mender.has_only_gaps):
                new = _as_alternative(old, new)
            values = _values(parts, partial(Part.read, proposal=probe), partial(Part.read, proposal=_probe(new, shape)))
            self.found[key] = Mended(shape.type, new, f"{fault} today, and {place.evidence}", values)
            return new
        was = shown(next(iter(mender.had.values())))
        reason = f"It read {was}, and today {fault}. No place on today's pages is sure to hold the value. {_REDRAFT}"
        (self._doubts if isinstance(old, Exists) else self.reasons)[key] = reason
        return None

    def _refuse_doubles(self, bean: type[Bean], fields: dict[str, Proposal], parts: PairedParts, prefix: str) -> None:
        """Take back a mended field that now reads the same as another, from which it differed."""
        olds = {
            step.name: Proposal(_plain(shape_of(bean, step.name)), only_reading(fields_of(bean)[step.name]))
            for step in BeanReader.of(bean).steps
            if _reads_body(fields_of(bean)[step.name], step) and shape_of(bean, step.name).element.kind is not Kind.BEAN
        }
        news = {name: replace(old, field=fields[name].field) if name in fields else old for name, old in olds.items()}
        broken = {name for name in olds if prefix + name in self.reasons}

        def agreements(one: Proposal, other: Proposal, side: Sequence[Part]) -> list[bool]:
            return [same(*pair) for part in side if None not in (pair := (part.read(one), part.read(other)))]

        def read_alike(one: str, other: str) -> bool:
            today = agreements(news[one], news[other], parts.after)
            return bool(today) and all(today) and not all(agreements(olds[one], olds[other], parts.before))

        def is_unchanged(name: str) -> bool:
            kept = [same(today.read(news[name]), earlier.read(olds[name])) for today, earlier in parts.pairs.items()]
            return bool(kept) and all(kept)

        for name in [name for name in olds if name in fields and olds[name].annotation is not bool]:
            others = (other for other in olds if other != name and other not in broken)
            other = next((other for other in others if read_alike(name, other)), None)
            # Of two mended fields, one that reads its own old value is not the mistaken one.
            if other and not (other in fields and is_unchanged(name)):
                del fields[name], self.found[prefix + name]
                self.reasons[prefix + name] = (
                    f"The only place found for it reads the same as {other}, from which it used to differ. {_REDRAFT}"
                )

    def _mend_next(self, old: Field | Pager, pages: PairedParts) -> Field | None:
        if isinstance(old, Field | NextLink):
            earlier = [pages.pairs.get(today) for today in pages.after if next_url(old, today) is None]
            if not any(part and next_url(old, part) for part in earlier):
                return None
            if found := mend_next(old, pages):
                values = _values(pages, partial(next_url, old), partial(next_url, found.field))
                self.found["next="] = Mended(found.annotation, found.field, found.evidence, values)
                return found.field
            if not any(next_url(old, today) for today in pages.after):
                self.reasons["next="] = f"It finds no next page, and nothing on today's pages names one. {_BY_HAND}"
            return None
        for name, field in old.fields.items():
            probe = Proposal(Any, only_reading(field))
            had, has = (any(part.read(probe) for part in side) for side in (pages.before, pages.after))
            if had and not has:
                self.reasons["next="] = f"The {name} of its {type(old).__name__} is no longer found. {_BY_HAND}"
        return None

    def _mend_only_if(self, bean: type[Bean], old: str, pages: PairedParts) -> str | None:
        """It can follow a selector that was mended, if it was the same."""

        def holds(test: str, parts: Sequence[Part]) -> bool:
            with suppress(ReadError):
                return any(page_test(test)(part.page) for part in parts)
            return False

        if holds(old, pages.after) or not holds(old, pages.before):
            return None
        selectors = {name: getattr(field, "css", None) for name, field in fields_of(bean).items()}
        for key, selector in (selectors | {"each=": options_of(bean).each}).items():
            new = getattr(self.found[key].field, "css", None) if selector == old and key in self.found else None
            if new and holds(new, pages.after):
                self.found["only_if="] = Proposal(Any, Nested(new), f"it was the selector of {key}")
                return str(new)
        self.reasons["only_if="] = f"It matches none of today's pages, so they are all skipped. {_BY_HAND}"
        return None

    def _check_whole(self, bean: type[Bean], mended: type[Bean], pages: PairedParts) -> None:
        """Report what fails only in the whole bean, such as a `Custom` field or `clean`."""
        has_code = hasattr(bean, "clean") or any(step.needs.all_values for step in BeanReader.of(bean).steps)
        if self.reasons or not has_code:
            return
        known = {(each.bean, each.field) for part in pages.before for each in _problems(bean, part.page)}
        for problem in (each for part in pages.after for each in _problems(mended, part.page)):
            if (problem.bean, problem.field) not in known:
                key = problem.field if problem.bean == bean.__name__ else f"{problem.bean}.{problem.field}"
                self.reasons.setdefault(key, f"{problem.message} {_BY_HAND}")


def _values(parts: PairedParts, old: Callable[[Part], Any], new: Callable[[Part], Any]) -> tuple[PageValues, ...]:
    """A few of today's parts. Those on which the repair makes a difference come first, and of those the kept ones."""
    values = []
    for part in parts.after:
        earlier = parts.pairs.get(part)
        values.append(PageValues(part.rows.page.url, bool(earlier), earlier and old(earlier), old(part), new(part)))
    return tuple(sorted(values, key=lambda each: (each.broken == each.mended, not each.is_kept))[:_MOST_VALUES])


def _count(rows: PairedParts, whole: Part) -> str:
    count = sum(row.rows.page is whole.rows.page for row in (*rows.before, *rows.after))
    return f"{count} row{'s' * (count != 1)}"


def _problems(bean: type[Bean], page: Page) -> Sequence[Any]:
    return read_offline(bean, page, None).problems


def _reads_body(field: Field, step: Step) -> bool:
    """Whether the field can be read from a page's body, with no other field and no request."""
    needs = step.needs
    # A given value is not in the page's body, so no redesign can break it.
    return not (isinstance(field, GIVEN) or needs.ajax_urls or needs.all_values or needs.placeholders)


def _plain(shape: Shape) -> Any:
    """The field's type without `| None`. A file that would be downloaded is only its URL."""
    element = str if getattr(shape.element.type, "__name__", "") == "StoredFile" else shape.element.type
    return list[element] if shape.kind is Kind.LIST else element  # type: ignore[valid-type]


def _probe(old: Field, shape: Shape) -> Proposal:
    """The field whose values are compared. Markup changes in a redesign, so for that it is the element's text."""
    if isinstance(old, Html | Markdown | Exists):
        text = Text(old.css, xpath=old.xpath, drop=getattr(old, "drop", None))
        return Proposal(list[str] if shape.kind is Kind.LIST else str, text)
    return Proposal(_plain(shape), only_reading(old))


def _in_place_of(old: Field, new: Field) -> Field | None:
    """The new field with all that the old one did besides finding its value, or None if it cannot do that."""
    if isinstance(old, Html | Markdown | Exists):
        if type(new) is not Text or new.re is not None or new.own:
            return None
        return changed(old, css=new.css, xpath=new.xpath, **({"drop": new.drop} if hasattr(old, "drop") else {}))
    if acting := _acting_part(old):
        conversion = {"re": new.re, "parse": new.parse}
        if isinstance(new, UrlField | Attr):
            attrs = new.attrs if isinstance(new, UrlField) else new.names
            # An Image knows its default attributes by their identity.
            attrs = acting.attrs if attrs == acting.attrs else attrs
            new = changed(acting, css=new.css, xpath=new.xpath, attrs=attrs, **conversion)
        elif type(new) is Json:
            new = changed(new, read=changed(acting, css=None, xpath=None, re=None, parse=None))
        else:
            return None
    if isinstance(old, Text) and isinstance(new, Text):
        new = changed(new, whitespace=old.whitespace, visible=old.visible or new.visible)
    return _with_options_of(old, new)


def _acting_part(field: Field) -> UrlField | None:
    """The field in it that follows or downloads a URL."""
    if isinstance(field, UrlField):
        return field if any(getattr(field, name, False) for name in ("follow", "start", "download")) else None
    inner = [getattr(field, "read", None), *getattr(field, "fields", ())]
    return next(filter(None, (_acting_part(each) for each in inner if isinstance(each, Field))), None)


def _with_options_of(old: Field, new: Field) -> Field:
    zone = {} if new.timezone or not old.timezone else {"timezone": old.timezone}
    return changed(new, default=old.default, required=old.required, export=old.export, **zone)


def _as_alternative(old: Field, new: Field) -> First:
    """Both, for a site that still has pages of the old design."""
    blank = vars(Field())
    if isinstance(old, First):
        own = {name: blank[name] for name in FieldOptions.__annotations__ if getattr(old, name) != blank[name]}
        return changed(old, fields=(*old.fields, changed(new, **own)))
    return First(old, changed(new, default=MISSING, required=None, export=True))


def _subclass(bean: type[Bean], fields: Mapping[str, Proposal], options: Mapping[str, Any]) -> type[Bean]:
    if not fields and not options:
        return bean
    url = {"url": options_of(bean).url} if options_of(bean).url else {}
    mended = make_bean(bean.__name__, fields, bean, **url, **options)
    mended.__module__, mended.__qualname__, mended.__doc__ = bean.__module__, bean.__qualname__, bean.__doc__
    # A bean that `follow=` names is looked up where the original was declared.
    mended.__bean__.namespace = bean.__bean__.namespace
    return mended
