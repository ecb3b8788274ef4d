"""A page's scripts, run statement by statement while noting which values can no longer be trusted.

Sets are sorted wherever their order could show, so that no answer depends on Python's hash seed.
"""

import re
from collections import ChainMap, defaultdict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from .effects import Analysis, Effects, analyse, effects_of_call
from .engine import Engine, ThrownError
from .literals import exact, large_floats, sole_literal, unrounded
from .scopes import WITHIN, Names, Path, path_of, rooted
from .selection import needed_scripts
from .syntax import ParsedScript, Statement, parts, text

_STOPPED = "a script ran out of time or memory"
_ROUNDED = "an integer is too long for JavaScript to keep exactly"
_LATE = "it is set by a callback or async code"
_MISSING = "a script looks for {}, which a library or the browser may define"
# The globals of browsers, beyond those that throw in browser.js. All interfaces start with a capital.
_BROWSER_NAME = re.compile(
    r"(?:[A-Z]|on|webkit|screen|scroll|outer|page[XY]|(?:request|cancel|clear|get|show|move|resize|create)[A-Z]).*"
    r"|.*(?:bar|Event|Events|EventListener|Storage|Isolated)|alert|blur|caches|chrome|clientInformation|closed?|confirm"
    r"|cookieStore|credentialless|documentPictureInPicture|event|external|fence|fetchLater|find|focus|frameElement"
    r"|launchQueue|length|navigation|open|opener|orientation|originAgentCluster|print|prompt|queryLocalFonts"
    r"|reportError|scheduler|speechSynthesis|status|stop|styleMedia|trustedTypes|viewport"
)
_LONG_NUMBER = re.compile(r"\d{16}")
_DEFAULT = re.compile(r"(?:var\s+)?(?:window\.)?([\w$.]+)\s*=\s*(?:window\.)?\1\s*\|\|\s*(?:\{\s*\}|\[\s*\]);?")
_BARE_GLOBAL = re.compile(r"\b(?:window|self|globalThis|top|parent|this)\b(?!\s*[.\[])")


class Closure(NamedTuple):
    """A statement that has run, whose local variables live on in the functions that it made."""

    code: str
    variables: set[str]
    functions: dict[str, str]
    reach: set[Path]  # The globals that its variables may stand for, or be part of.


class Call(NamedTuple):
    """A call to follow. It holds all that decides its effects, so the order in which calls are followed does not."""

    path: Path
    arguments: tuple[Path | None, ...]
    local_functions: tuple[tuple[str, str], ...]  # The name and code of those that the path and arguments stand for.
    is_late: bool


class PageRun:
    def __init__(self, engine: Engine, begin: Callable[[str], bool], markup_names: list[str] | None) -> None:
        """`begin` is told of each step, and answers whether to take it."""
        self._engine, self._begin = engine, begin
        self._markup_names = None if markup_names is None else set(markup_names)
        self._lexical: set[str] = set()
        self._literals: dict[Path, str] = {}
        self._late: list[Path] = []
        self._closures: list[Closure] = []
        self._scripts: list[str] = []
        self._floats: set[float] | None = None

    def run(self, scripts: list[str], naming: list[int]) -> None:
        """Run the scripts at the positions in `naming`, and the others that bear on them."""
        needed = needed_scripts(scripts, naming) if self._begin("selection") else range(len(scripts))
        self._scripts = [scripts[number] for number in needed]
        for number, source in enumerate(self._scripts):
            try:
                if self._begin(str(number)):
                    self._script(number, source)
                    continue
            except (RecursionError, ThrownError):
                pass
            self._doubt_words(source, _STOPPED)
        self._doubt(self._late, _LATE)

    def read(self, name: str) -> dict[str, Any]:
        path = rooted(name.split(".")) or ("window",)
        try:
            if doubt := self._engine.call("reason", path) if self._begin(f"={name}") else _STOPPED:
                return {"doubt": doubt}
            value = self._engine.read(path)
        except ThrownError as error:
            return {"error": str(error)}
        if found := unrounded(value, self._large_floats):
            return {"json": found}
        for start, literal in self._literals.items():
            if path[: len(start)] == start and (found := exact(literal, path[len(start) :], value)):
                return {"json": found}
        return {"error": _ROUNDED}

    def _doubt_words(self, source: str, reason: str) -> None:
        self._engine.call("doubt", [(word,) for word in sorted(set(re.findall(r"[\w$]+", source)))], reason)

    def _may_exist(self, name: str) -> bool:
        """Whether a browser may have a global that is missing here."""
        return self._markup_names is None or name in self._markup_names or bool(_BROWSER_NAME.fullmatch(name))

    def _large_floats(self) -> set[float]:
        """Looked for only once a large number turns up, since it takes a pass over every script."""
        if self._floats is None:
            self._floats = large_floats(self._scripts)
            self._engine.call("allow", list(self._floats))
        return self._floats

    def _inherited(self, effects: Effects) -> Any:
        """Why something that the statement reads is in doubt."""
        reason = self._engine.call("before", sorted(effects.reads), effects.constants)
        if reason == _ROUNDED and self._floats is None:
            self._large_floats()
            return self._inherited(effects)
        return reason

    def _script(self, number: int, source: str) -> None:
        # Large state is the usual case, and needs no syntax tree.
        if (literal := sole_literal(source)) and not self._engine.run(source):
            self._forget([(literal.name,)])
            self._assigned((literal.name,), literal.json)
            self._lexical |= {literal.name} if literal.keyword in ("let", "const") else set()
            return
        analysis = analyse(source)
        script = analysis.script
        variables, lexical = script.declared("var"), script.declared("let", "const")
        # A browser runs no part of a script that has a syntax error or declares a `let` again.
        if self._lexical.intersection(variables + lexical) or not (analysis.compiles or self._compiles(source, script)):
            return
        self._lexical.update(lexical)
        if variables:
            self._engine.run(f"var {','.join(variables)}")
        if any(each.node.has_error or each.node.is_error for each in script.statements):
            if thrown := self._engine.run(source):
                self._doubt_words(source, f"a script that could not be split into statements threw {thrown}")
            return
        analysis.compiles = True
        for index in range(len(script.statements)):
            self._statement(analysis, index, self._begin(f"{number}.{index}"))

    def _compiles(self, source: str, script: ParsedScript) -> bool:
        fault = self._engine.run(f"(function () {{\n{source}\n}})")
        if fault and "stack" in fault:
            raise RecursionError
        return not fault and all(each.node.type != "return_statement" for each in script.statements)

    def _statement(self, analysis: Analysis, index: int, allowed: bool) -> None:
        engine, statement = self._engine, analysis.script.statements[index]
        source, effects = analysis.statement(index)
        default = _DEFAULT.fullmatch(text(statement.node))
        if default and engine.call("holdsObject", rooted(default[1].split("."))) and statement.keyword in ("", "var"):
            return
        code = "\n".join([source, *sorted(self._add_callees(effects))])
        if computed := [path[1:] for path in effects.writes if path[0] == "*"]:  # As in `window[key] = 1`.
            keys = engine.call("strings", sorted(effects.reads))
            effects.writes += [(key, *rest) for key in keys for rest in computed]
        inherited = effects.writes and self._inherited(effects)
        thrown = engine.run('"use strict";' * analysis.script.strict + source) if allowed else None
        self._late += effects.late_writes
        self._forget(effects.writes)
        if (effects.variables or effects.functions) and effects.stores_function:
            reach = _outermost({*effects.reads, *effects.writes}) | ({()} if _BARE_GLOBAL.search(code) else set())
            self._closures.append(Closure(code, effects.variables, effects.functions, reach))
        if not effects.writes:
            return
        stop = _STOPPED if not allowed else f"a script threw {thrown}" if thrown else engine.call("caught")
        if reason := inherited or (effects.rounds and _ROUNDED):
            self._doubt(effects.writes, reason)
            return
        # Asked after the statement, so that a global that it defines, as in `a = window.a || []`, is no library.
        missing = list(filter(self._may_exist, engine.call("missing", sorted(effects.probes) + sorted(effects.reads))))
        if stop or missing:
            unfinished = list(effects.writes)
            for path, changed in zip(effects.constants, engine.call("changed", effects.constants), strict=True):
                if changed and not (missing and path in effects.conditional):
                    unfinished.remove(path)
            if not stop:
                unfinished = [path for path in unfinished if path[0] not in missing]
            self._doubt(unfinished, stop or _MISSING.format(missing[0]))
        else:
            self._finished(statement)

    def _add_callees(self, effects: Effects) -> set[str]:
        """Add what the page's own functions do, when the statement calls them or hands them on. Returns their code."""
        sources: set[str] = set()
        seen: set[Call] = set()
        found = _calls_in(effects, {}, is_late=False)
        while calls := sorted(found - seen, key=lambda call: (call.path, repr(call.arguments), *call[2:])):
            seen.update(calls)
            paths = [call.path[:-1] if call.path[-1] in ("call", "apply", "bind") else call.path for call in calls]
            for call, global_source in zip(calls, self._engine.call("sources", paths), strict=True):
                local = dict(call.local_functions)
                source = local.get(call.path[0]) or global_source
                if not source or source.rstrip("} \n").endswith("[native code]"):
                    continue
                sources.add(source)
                # A local function is no method. With a `this`, each of its calls would lead to a longer path.
                callee = effects_of_call(source, () if call.path[0] in local else call.path[:-1], call.arguments).copy()
                own: ChainMap[str, str] = ChainMap()
                for closure in self._closures:
                    if source in closure.code or source in closure.functions.values():
                        _add_closure(callee, closure)
                        own = own.new_child(closure.functions)
                effects.add(callee, is_late=call.is_late)
                # A recursive walk down a structure would lengthen its paths for ever.
                callee.calls = {(to, tuple(each and each[:4] for each in given)) for to, given in callee.calls}
                found |= _calls_in(callee, own, is_late=call.is_late)
                if local.keys() - {call.path[0]}:  # The name of a function that was passed in may also be a global's.
                    found |= _calls_in(callee, own.new_child(local), is_late=call.is_late)
                    found |= _calls_in(callee, {}, is_late=call.is_late)
        effects.late_writes = [path for path in effects.late_writes if path[-1] != "()"]
        return sources

    def _doubt(self, writes: list[Path], reason: str) -> None:
        """Put what was written in doubt. A write to a function's result may reach whatever that function reads."""
        self._engine.call("doubt", sorted({path for path in writes if WITHIN not in path}), reason)
        # Minified code writes hundreds of keys within each of hundreds of globals, so they go by the global.
        within: dict[Path, set[Path]] = defaultdict(set)
        for path in writes:
            if WITHIN in path:
                within[path[: (at := path.index(WITHIN))]].add(path[at + 1 :])
        fresh = sorted(within)
        while fresh:
            starts, fresh = fresh, []
            for start, source in zip(starts, self._engine.call("sources", starts), strict=True):
                for read in sorted(_may_return(start, source)):
                    if not within[start] <= within[read]:
                        within[read] |= within[start]
                        fresh.append(read)
        for start, is_window in self._engine.call("writable", sorted(within)) if within else ():
            endings = within[tuple(start)]
            names = {keys[-1].replace(WITHIN, "*", 1) if keys else "*" for keys in endings}
            self._engine.call("doubtWithin", start, sorted(names), reason)
            if is_window:
                self._engine.call("doubt", sorted(keys for keys in endings if keys and WITHIN not in keys), reason)

    def _finished(self, statement: Statement) -> None:
        """A plain assignment that ran to its end replaces whatever was in doubt."""
        node = parts(statement.node)[0] if statement.node.type == "expression_statement" else statement.node
        while node.type in ("assignment_expression", "variable_declarator"):
            target, node = parts(node)[0], parts(node)[-1]
            if (path := path_of(target, Names({"this": ()}))) and "*" not in path:
                self._assigned(path, statement.code(node).decode())

    def _assigned(self, path: Path, source: str) -> None:
        self._engine.call("trust", path)
        if _LONG_NUMBER.search(source):
            self._literals[path] = source

    def _forget(self, writes: list[Path]) -> None:
        for path in set(writes) if self._literals else ():
            path = path[: path.index(WITHIN)][:1] or path[1:2] if WITHIN in path else path
            path = path[: path.index("*")] if "*" in path[1:] else path
            for start in [each for each in self._literals if each[: len(path)] == path[: len(each)]]:
                del self._literals[start]


def _calls_in(caller: Effects, local_functions: Mapping[str, str], *, is_late: bool) -> set[Call]:
    late = {path[:-1] for path in caller.late_writes if path[-1] == "()"}
    calls = set()
    for path, arguments in caller.calls:
        names = [each[0] for each in (path, *arguments) if each and each[0] in local_functions]
        local = tuple((name, local_functions[name]) for name in names)
        calls.add(Call(path, arguments, local, is_late or path in late))
    return calls


def _may_return(function: Path, source: str) -> set[Path]:
    """The globals that a function may return a part of, and () if it may return the global object."""
    if not source or "[native code]" in source:
        return {()} if function in (("Function",), ("eval",)) else set()
    reads = {path for path in effects_of_call(source, function[:-1], ()).reads if WITHIN not in path}
    return reads | {()} if _BARE_GLOBAL.search(source) else reads


def _outermost(paths: set[Path]) -> set[Path]:
    """The fewest paths that hold all of these."""
    for key in (WITHIN, "*"):
        paths = {path[: path.index(key)] if key in path else path for path in paths}
    return {path for path in paths if path and not any(path[:end] in paths for end in range(1, len(path)))}


def _add_closure(callee: Effects, closure: Closure) -> None:
    """What a function does to an object in a closure's variable, it may do to all that the closure had in reach."""
    for writes in (callee.writes, callee.late_writes):
        inside = {path[1:] for path in writes if path[0] in closure.variables and path[1:] and path[-1] != "()"}
        writes += [(WITHIN, *keys) for keys in inside if () in closure.reach]
        writes += [(*start, WITHIN, "*") for start in closure.reach if start and inside]
    callee.probes -= {path for path in callee.probes if path[1] in closure.variables or path[1] in closure.functions}
    if any(path[0] in closure.variables and path[1:] for path in callee.reads):
        callee.reads |= closure.reach - {()}
