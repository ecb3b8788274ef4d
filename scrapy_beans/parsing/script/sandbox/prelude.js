// Doubts are kept on the objects themselves, so that they hold under every name for an object.
var window = globalThis, self = globalThis;
Object.defineProperty(globalThis, "__beans", {value: (() => {
  // Pages replace built-ins.
  const {stringify, parse, rawJSON} = JSON, {keys, values, is} = Object, {abs} = Math;
  const root = globalThis, run = eval, Table = Map, Seen = Set, doubts = new WeakMap();
  const sourceOf = Function.prototype.call.bind(Function.prototype.toString);
  const faults = [ReferenceError, TypeError, InternalError];
  const ROUNDED = "an integer is too long for JavaScript to keep exactly";
  const floats = new Seen(), shared = new Seen([JSON, Math, Reflect]);
  const isObject = value => typeof value === "function" || (typeof value === "object" && value !== null);
  const isRounded = value => typeof value === "number" && abs(value) >= 2 ** 53 && abs(value) < Infinity
    && !floats.has(abs(value));
  const get = (holder, key) => {
    // `let` and `const` are no properties of the global object.
    try { return holder === root && /^[\w$\x80-\uffff]+$/.test(key) ? run(key) : holder?.[key]; } catch {}
  };
  const at = path => { let value = root; for (const key of path) value = get(value, key); return value; };
  const known = path => path.includes("*") ? path.slice(0, path.indexOf("*")) : path;
  let partsInDoubt = false;
  const inside = (value, rounding) => {
    if (rounding && isRounded(value)) return ROUNDED;
    if (typeof value !== "object" || value === null || !(rounding || partsInDoubt)) return;
    const seen = new Seen([value]);
    for (const each of seen) {
      if (each === root) continue;
      if (doubts.has(each)) for (const reason of doubts.get(each).values()) return reason;
      let parts = [];
      try { parts = values(each); } catch {}
      for (let index = 0; index < parts.length; index++) {
        const part = parts[index];
        if (typeof part === "object") { if (part !== null) seen.add(part); }
        else if (rounding && typeof part === "number" && abs(part) >= 2 ** 53 && isRounded(part)) return ROUNDED;
      }
    }
  };
  const reasonFor = (path, rounding) => {
    let value = root;
    for (const key of path) {
      if (key === "*" || key === "**") break;
      const table = doubts.get(value), reason = table?.get(key) ?? table?.get("*");
      if (reason) return reason;
      const part = get(value, key);
      if (typeof part === "function" && typeof value === "object" && value !== root && !keys(value).includes(key)) break;
      value = part;
    }
    return inside(value, rounding);
  };
  const mark = (holder, key, reason) => {
    if (holder === root && key === "*") return;
    partsInDoubt ||= holder !== root;
    if (!doubts.has(holder)) doubts.set(holder, new Table());
    doubts.get(holder).set(key, reason);
  };
  const markWithin = (path, names, reason) => {
    let start = at(path);
    // A method may give out any part of its object.
    if (typeof start === "function" && path.length > 1 && at(path.slice(0, -1)) !== root) start = at(path.slice(0, -1));
    const seen = new Seen([start]);
    for (const each of seen) {
      if (typeof each !== "object" || each === null || shared.has(each)) continue;
      for (const key of names) mark(each, key, reason);
      if (each === root) continue;
      try {
        for (const part of each instanceof Table || each instanceof Seen ? each.values() : values(each)) {
          if (typeof part === "object" && part !== root) seen.add(part);
        }
      } catch {}
    }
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
        mark(holder, path[step], reason);
      }
    },
    writable: paths => paths.filter(path => isObject(at(known(path)))).map(path => [path, at(path) === root]),
    doubtWithin: (path, names, reason) => markWithin(known(path), names, reason),
    allow(numbers) { for (const number of numbers) floats.add(number); },
    trust(path) { doubts.get(at(path.slice(0, -1)))?.delete(path[path.length - 1]); },
    before(reads, constants) {
      caught = null;
      watched = constants.map(at);
      for (const path of reads) { const reason = reasonFor(path, true); if (reason) return reason; }
    },
    changed: constants => constants.map((path, index) => !is(at(path), watched[index])),
    missing: paths => paths.flatMap(path => {
      let step = 0;
      while (step < path.length && get(root, path[step]) === root) step++;
      const key = path[step];
      return step && key && !key.startsWith("*") && !(key in root) && get(root, key) === undefined ? [key] : [];
    }),
    caught: () => caught,
    strings: paths => paths.map(at).filter(value => typeof value === "string"),
    holdsObject: path => isObject(at(path)),
    sources: paths => paths.map(at).map(value => typeof value === "function" ? sourceOf(value) : ""),
    reason: path => reasonFor(path, false),
  };
  return Object.freeze({
    call: request => { const message = parse(request); return stringify(calls[message[0]](...message[1])) ?? "null"; },
    read(request) {
      const path = parse(request);
      let value = get(root, path[0]);
      for (let step = 1; step < path.length; step++) value = value?.[path[step]];
      try { return stringify(value) ?? "null"; } catch (error) { if (!(error instanceof TypeError)) throw error; }
      // A BigInt goes out with the exponent 0, which tells it from a number that was rounded.
      return stringify(value, (key, part) => typeof part === "bigint" ? rawJSON(`${part}E0`) : part);
    },
    caught(error) { if (!error || faults.some(kind => error instanceof kind)) caught ??= `a script caught ${error ?? "an error"}`; },
  });
})()});
