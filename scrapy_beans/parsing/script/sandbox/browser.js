// Where the engine would quietly differ from a browser, it either agrees or throws.
(() => {
  const root = globalThis, {defineProperty} = Object;
  const define = (holder, key, value, enumerable = false) =>
    defineProperty(holder, key, {value, enumerable, writable: true, configurable: true});

  for (const name of ["top", "parent", "frames"]) define(root, name, root);

  define(root, "console", {[Symbol.toStringTag]: "console"});
  const logs = `assert clear count countReset debug dir dirxml error group groupCollapsed groupEnd info log profile
    profileEnd table time timeEnd timeLog timeStamp trace warn`;
  for (const name of logs.split(/\s+/)) define(console, name, () => {});

  // A missing property of `window` would read as undefined. A page may still take these names for its own.
  const absent = `document location navigator history screen origin name localStorage sessionStorage indexedDB crypto
    performance innerWidth innerHeight outerWidth outerHeight devicePixelRatio scrollX scrollY pageXOffset pageYOffset
    screenX screenY screenLeft screenTop visualViewport isSecureContext matchMedia getComputedStyle customElements CSS
    fetch XMLHttpRequest WebSocket Worker URL URLSearchParams FormData Blob TextEncoder TextDecoder DOMParser Intl atob
    btoa structuredClone addEventListener postMessage setTimeout setInterval requestAnimationFrame queueMicrotask
    Image Element HTMLElement Event CustomEvent MutationObserver IntersectionObserver ResizeObserver`;
  for (const name of absent.split(/\s+/)) {
    if (name in root) continue;
    defineProperty(root, name, {
      get() { throw new ReferenceError(`'${name}' is not defined`); },
      set(value) { define(root, name, value, true); },
      configurable: true,
    });
  }

  const refuse = name => { throw new TypeError(`${name} needs a browser's locales`); };
  for (const [kind, name] of [
    [Number, "toLocaleString"], [BigInt, "toLocaleString"], [String, "localeCompare"],
    [Date, "toLocaleString"], [Date, "toLocaleDateString"], [Date, "toLocaleTimeString"],
  ]) define(kind.prototype, name, () => refuse(name));
  for (const name of ["toLocaleUpperCase", "toLocaleLowerCase"]) {
    const plain = String.prototype[name];
    define(String.prototype, name, function (locale) { return locale ? refuse(name) : plain.call(this); });
  }
})();
