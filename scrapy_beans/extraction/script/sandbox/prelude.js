// Doubts are kept on the objects themselves, so that they hold under every name for an object.
var window = globalThis, self = globalThis;
Object.defineProperty(globalThis, "__beans", {value: (() => {
  // Pages replace built-ins.
  const {stringify, parse, rawJSON} = JSON, {keys, is, getOwnPropertyDescriptor} = Object, {abs} = Math;
  const root = globalThis, run = eval, Table = Map, Seen = Set, doubts = new WeakMap();
  const sourceOf = Function.prototype.call.bind(Function.prototype.toString);
  const faults = [ReferenceError, TypeError, InternalError];
  const ROUNDED = "an integer is too long for JavaScript to keep exactly";
  const isObject = value => typeof value === "function" || (typeof value === "object" && value !== null);
  const isRounded = value => typeof value === "number" && abs(value) >= 2 ** 53 && abs(value) < Infinity;
  const get = (holder, key) => {
    // `let` and `const` are no properties of the global object.
    try { return holder === root && /^[\w$\x80-\uffff]+$/.test(key) ? run(key) : holder?.[key]; } catch {}
  };
  const at = path => { let value = root; for (const key of path) value = get(value, key); return value; };
  const inside = (value, rounding) => {
    const seen = new Seen([value]);
    for (const each of seen) {
      if (rounding && isRounded(each)) return ROUNDED;
      if (typeof each !== "object" || each === null || each === root) continue;
      for (const reason of doubts.get(each)?.values() ?? []) return reason;
      for (const key of keys(each)) {
        const part = getOwnPropertyDescriptor(each, key)?.value;
        if (typeof part === "object" || isRounded(part)) seen.add(part);
      }
    }
  };
  const reasonFor = (path, rounding) => {
    let value = root;
    for (const key of path) {
      if (key === "*") break;
      const table = doubts.get(value), reason = table?.get(key) ?? table?.get("*");
      if (reason) return reason;
      const part = get(value, key);
      if (typeof part === "function" && typeof value === "object" && value !== root && !keys(value).includes(key)) break;
      value = part;
    }
    return inside(value, rounding);
  };
  let caught = null, watched = [];
  const calls = {
    doubt(paths, reason) {
      for (const path of paths) {
        let holder = root, step = 0;
        for (; step < path.length - 1 && path[step] !== "*"; step++) {
          const part = get(holder, path[step]);
          if (!isObject(part)) break;
          holder = part;
        }
        if (holder === root && path[step] === "*") continue;
        if (!doubts.has(holder)) doubts.set(holder, new Table());
        doubts.get(holder).set(path[step], reason);
      }
    },
    trust(path) { doubts.get(at(path.slice(0, -1)))?.delete(path[path.length - 1]); },
    before(reads, constants) {
      caught = null;
      watched = constants.map(at);
      for (const path of reads) { const reason = reasonFor(path, true); if (reason) return reason; }
    },
    changed: constants => constants.map((path, index) => !is(at(path), watched[index])),
    caught: () => caught,
    holdsObject: path => isObject(at(path)),
    sources: paths => paths.map(at).map(value => typeof value === "function" ? sourceOf(value) : ""),
    read(path) {
      const doubt = reasonFor(path, false);
      if (doubt) return {__proto__: null, doubt};
      let rounded = false, value = get(root, path[0]);
      for (const key of path.slice(1)) value = value?.[key];
      const json = stringify(value, (key, part) => {
        if (isRounded(part)) rounded = true;
        return typeof part === "bigint" ? rawJSON(`${part}`) : part;
      });
      return {__proto__: null, json: json ?? "null", rounded};
    },
  };
  return Object.freeze({
    call: request => { const message = parse(request); return stringify(calls[message[0]](...message[1])) ?? "null"; },
    caught(error) { if (!error || faults.some(kind => error instanceof kind)) caught ??= `a script caught ${error ?? "an error"}`; },
  });
})()});
