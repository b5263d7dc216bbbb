// DOM and formatting helpers. User text is inserted only as text nodes, never as HTML.
"use strict";

const $ = (id) => document.getElementById(id);

const toElement = (target) => (typeof target === "string" ? $(target) : target);
const isPresent = (child) => child != null && child !== false;
const EVENT_HANDLERS = ["onclick", "onkeydown", "onchange", "oninput", "onsubmit"];

// `key` identifies the element among its siblings for `updateChildren`. A property with a hyphen is an attribute.
function createElement(tag, { key, ...properties } = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (name.includes("-")) element.setAttribute(name, value);
    else element[name] = value;
  }
  if (key != null) element.dataset.key = key;
  element.append(...children.flat().filter(isPresent));
  return element;
}

function createSvgElement(tag, attributes = {}, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat().filter(isPresent));
  return element;
}

// Like `replaceChildren`, but it patches the existing nodes, which keeps focus, selection, scroll and typed text.
// The given nodes may be discarded, so keep no reference to them.
function updateChildren(target, ...children) {
  const parent = toElement(target), getKey = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;
  const nodes = children.flat().filter(isPresent).map((child) => (child instanceof Node ? child : new Text(child)));
  const candidates = Map.groupBy(parent.childNodes, getKey);
  const patched = nodes.map((node) => patchNode(candidates.get(getKey(node))?.shift(), node));
  for (const unused of [...candidates.values()].flat()) unused.remove();
  let next = parent.firstChild;
  for (const node of patched) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function patchNode(current, node) {
  if (!current) return node;
  if (!(node instanceof Element)) {
    if (current.nodeValue !== node.nodeValue) current.nodeValue = node.nodeValue;
    return current;
  }
  for (const name of current.getAttributeNames()) {
    if (!node.hasAttribute(name) && name !== "open") current.removeAttribute(name);
  }
  for (const { name, value } of node.attributes) if (current.getAttribute(name) !== value) current.setAttribute(name, value);
  for (const handler of EVENT_HANDLERS) current[handler] = node[handler];
  updateChildren(current, [...node.childNodes]);
  return current;
}

// The API gives times in the site's time zone, so they are displayed without conversion.
const formatTime = (time) => (time ? time.slice(0, 19).replace("T", " ") : "–");
const formatPercent = (fraction, digits = 1) => (fraction == null ? "–" : `${(100 * fraction).toFixed(digits)}%`);
const formatNumber = (value) => (value == null ? "–" : value.toLocaleString("en", { maximumFractionDigits: 1 }));
const formatCount = (count, noun) => `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;
const createTime = (time) => createElement("time", {}, formatTime(time));
const createBadge = (text) => createElement("span", { className: `pill ${text}` }, text);
const createButton = (text, onclick, className = "") => createElement("button", { type: "button", key: text, onclick, className }, text);
const createDefinitionList = (pairs) => createElement("dl", {},
  ...pairs.filter(Boolean).flatMap(([name, value]) => [createElement("dt", {}, name), createElement("dd", {}, value)]));

function showPlaceholder(target, text) {
  const element = toElement(target);
  if (element.data) Plotly.purge(element);
  updateChildren(element, createElement("p", { className: "empty" }, text));
}

// `columns` maps each heading to a function of the row. On a narrow screen each row is displayed as a card.
function renderTable(target, rows, columns, placeholder, decorate = () => {}) {
  if (!rows.length) return showPlaceholder(target, placeholder);
  const rowElements = rows.map((row) => {
    const cells = Object.entries(columns).map(([name, getCell]) => createElement("td", { "data-label": name }, getCell(row) ?? "–"));
    const rowElement = createElement("tr", { key: row.id }, cells);
    decorate(rowElement, row);
    return rowElement;
  });
  const headings = Object.keys(columns).map((name) => createElement("th", { scope: "col" }, name));
  updateChildren(target, createElement("table", { className: "rows" },
    createElement("thead", {}, createElement("tr", {}, headings)), createElement("tbody", {}, rowElements)));
}

// `pairs` are [value, text]. By default the selection is kept.
function setOptions(select, pairs, selectedValue = select.value) {
  updateChildren(select, pairs.map(([value, text]) => createElement("option", { value, key: value }, text)));
  const value = String(selectedValue);
  if (select.value !== value && pairs.some((pair) => String(pair[0]) === value)) select.value = value;
}
