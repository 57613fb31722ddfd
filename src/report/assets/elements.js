// Making elements, and numbers as people read them. Strings only ever become text nodes.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else node.setAttribute(name, value);
  }
  for (const child of children.flat(2)) if (child || child === 0) node.append(child);
  return node;
}

const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);

const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const classes = (...names) => names.filter(Boolean).join(" ");
const largest = (numbers) => numbers.reduce((a, b) => Math.max(a, b), 0);
const countText = (count) => count.toLocaleString("en");
const errorText = (error) => (error === null ? "n/a" : error ? error.toExponential(1) : "0");
const decibelsText = (snr) => (snr === null ? "" : `${snr.toFixed(1)} dB`);

function scaledText(amount, units) {
  let step = 0;
  for (; amount >= 999.5 && step + 1 < units.length; step++) amount /= 1000;
  return `${Number(amount.toPrecision(3))} ${units[step]}`;
}

const bytesText = (bytes) => scaledText(bytes, ["B", "kB", "MB", "GB", "TB"]);
const secondsText = (seconds) => scaledText(seconds * 1e6, ["µs", "ms", "s"]);

