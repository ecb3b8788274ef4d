// Completion and hover help, from the JSON Schema of rule files.

import { get } from "./api.js";
import * as cm from "./codemirror.min.js";
import { el } from "./dom.js";

let schema = null;
const loadSchema = async () => (schema ??= await get("rule-schema").catch(() => null));

const TOKEN = /(?<comment>#.*)|(?<key>[\w$-]+|"[^"]*"|'[^']*'):(?=\s|$)|"(?:\\.|[^"\\])*"?|'[^']*'?|[{}[\],]|[^\s{}[\],]+/g;

/**
 * The mappings that are open at the end of a text, outermost first. Each has the `keys` seen so far, and the `key`
 * whose value is being written. A parser would not do, since the text is seldom whole while it is being typed.
 */
function openMappings(text) {
  const [blocks, flows] = [[], []];
  const lines = text.split("\n");
  let isProse = false;
  for (const [number, line] of lines.entries()) {
    if (number < lines.length - 1 && /^\s*(#|$)/.test(line)) continue;
    const [margin] = line.match(/^ *(- +)*/);
    if (!flows.length) {
      while (blocks.at(-1)?.indent > margin.length - Number(margin.includes("-"))) blocks.pop();
      if (blocks.at(-1)?.indent !== margin.length) blocks.push({ indent: margin.length, keys: [] });
      blocks.at(-1).key = null;
    }
    isProse = false;
    for (const { 0: token, groups } of line.slice(margin.length).matchAll(TOKEN)) {
      const inner = flows.at(-1) ?? blocks.at(-1);
      if (groups.comment) isProse = true;
      else if (isProse && !flows.length) break;
      else if (token === "{" || token === "[") flows.push({ keys: [], key: null, isList: token === "[" });
      else if (token === "}" || token === "]") flows.pop();
      else if (token === ",") inner.key = null;
      else if (groups.key && !inner.key) inner.keys.push((inner.key = groups.key.replace(/^["']|["']$/g, "")));
      else isProse = true;
      if (flows.length && !groups.comment && "{[,".includes(token)) isProse = false;
      if (groups.key && inner.key === groups.key) isProse = false;
    }
  }
  return isProse ? null : [...blocks, ...flows].filter((each) => !each.isList);
}

/** The plain schemas that a schema allows. A list stands for its elements. */
function alternatives(node) {
  if (!node) return [];
  if (node.$ref) return alternatives(schema.definitions[node.$ref.split("/").at(-1)]);
  const inner = node.anyOf ?? node.allOf ?? (node.items && [node.items]);
  return inner ? inner.flatMap(alternatives) : [node];
}

/** The schemas of the innermost mapping. Where it may be of several kinds, a key that it has decides. */
function schemasOf(mappings) {
  let found = [schema];
  for (const [depth, { keys, key }] of mappings.entries()) {
    const named = found.filter((each) => keys.includes(each.required?.[0]));
    if (named.length) found = named;
    if (depth === mappings.length - 1) break;
    if (key) found = found.flatMap((each) => alternatives(each.properties?.[key] ?? each.additionalProperties));
  }
  return found.filter((each) => each.properties);
}

const describe = (owner, key) => owner.properties[key]?.description ?? (owner.required?.[0] === key ? owner.description : undefined);

function keyOptions(owners, { keys }) {
  const offered = (owner) => (owners.length > 1 && owner.required ? [owner.required[0]] : Object.keys(owner.properties));
  return owners.flatMap((owner) =>
    offered(owner)
      .filter((key) => !keys.includes(key))
      .map((key) => ({ label: key, apply: `${key}: `, info: describe(owner, key) })),
  );
}

function valueOptions(owners, { key }) {
  const values = owners
    .flatMap((owner) => alternatives(owner.properties[key]))
    .flatMap((each) => each.enum ?? each.examples ?? each.const ?? (each.type === "boolean" ? [true, false] : []));
  return [...new Set(values.map(String))].map((label) => ({ label, apply: /[[,]/.test(label) ? `"${label}"` : label }));
}

async function complete(context) {
  const word = context.matchBefore(/[\w$]*/);
  if ((!word.text && !context.explicit) || !(await loadSchema())) return null;
  const mappings = openMappings(context.state.sliceDoc(0, word.from));
  if (!mappings) return null;
  const inner = mappings.at(-1);
  // A word that is already whole is not offered, so that Enter after it begins a new line.
  const options = (inner.key ? valueOptions : keyOptions)(schemasOf(mappings), inner);
  return options.some((each) => each.apply === word.text) ? null : { from: word.from, options };
}

async function explain({ state }, position) {
  const word = state.wordAt(position);
  if (!word || state.sliceDoc(word.to, word.to + 1) !== ":" || !(await loadSchema())) return null;
  const mappings = openMappings(state.sliceDoc(0, word.to + 1));
  const help = mappings && schemasOf(mappings).map((owner) => describe(owner, mappings.at(-1).key)).find(Boolean);
  return help ? { pos: word.from, end: word.to, above: true, create: () => ({ dom: el("div", { class: "help" }, help) }) } : null;
}

export const schemaHelp = [cm.autocompletion({ override: [complete], icons: false }), cm.hoverTooltip(explain)];
