// The charts. A measure is {name, value, text, label, bad}: one node's error or time.

const MOST_COLUMNS = 170;
const MOST_BARS = 100;

// Each bar is {label, values, text, onclick}; of two values, the first is the one before.
function barChart(bars) {
  const top = largest(bars.flatMap((bar) => bar.values)) || 1;
  const rows = bars.slice(0, MOST_BARS).map(({ label, values, text, onclick }) => [
    html("span", { title: label, class: classes(onclick && "jump"), onclick }, label),
    html("span", {}, values.map((value) => html("i", { style: `width:${(100 * value) / top}%` }))),
    html("span", {}, text),
  ]);
  return html("div", { class: "bars" }, rows);
}

// A scale gives each value its share of the height, and has ticks.
function linearScale(measures, text) {
  const top = largest(measures.map((measure) => measure.value)) || 1;
  return { share: (value) => value / top, ticks: [0, top / 2, top], text };
}

function logarithmicScale(measures) {
  const exponents = measures.filter(({ value }) => value > 0).map(({ value }) => Math.log10(value));
  const high = Math.ceil(exponents.reduce((a, b) => Math.max(a, b), exponents[0] ?? 0));
  const low = exponents.reduce((a, b) => Math.min(a, b), high);
  const span = 2 * Math.min(6, Math.floor((high - low) / 2) + 1);
  return {
    share: (value) => Math.max(0, (Math.log10(value) - high) / span + 1),
    ticks: [span, span / 2, 0].map((below) => 10 ** (high - below)),
    text: (value) => value.toExponential(0),
  };
}

// The measures in running order. Where there are too many, a column shows the worst of its run.
function columnChart(measures, scale, find) {
  const [left, width, top, height] = [52, 340, 8, 135];
  const run = Math.ceil(measures.length / MOST_COLUMNS);
  const step = Math.min(60, width / Math.ceil(measures.length / run));
  const marks = scale.ticks.map((tick) => {
    const y = top + height * (1 - scale.share(tick));
    return [
      svg("line", { x1: left, x2: left + width, y1: y, y2: y }),
      svg("text", { x: left - 5, y: y + 3, "text-anchor": "end" }, scale.text(tick)),
    ];
  });
  for (let first = 0; first < measures.length; first += run) {
    const worst = measures
      .slice(first, first + run)
      .reduce((a, b) => ((b.bad - a.bad || b.value - a.value) > 0 ? b : a));
    const size = Math.max(1, height * (worst.value === null ? 1 : scale.share(worst.value)));
    const place = { x: left + (first / run) * step, y: top + height - size };
    marks.push(svg("rect",
      { ...place, width: step * 0.85, height: size, class: classes(worst.bad && "bad"),
        onclick: () => find(worst.name) },
      svg("title", {}, `${worst.label}: ${worst.text}`)));
  }
  marks.push(svg("text", { x: left, y: top + height + 15 }, "in running order →"));
  return svg("svg", { viewBox: `0 0 ${left + width} ${top + height + 20}` }, marks);
}

const chart = (title, drawing) => html("section", {}, html("h2", {}, title), drawing);

function changeChart(before, after) {
  const counts = [before, after].map((figures) => new Map(Object.entries(figures.operators)));
  const bars = [...new Set(counts.flatMap((count) => [...count.keys()]))]
    .map((label) => ({ label, values: counts.map((count) => count.get(label) ?? 0) }))
    .filter(({ values }) => values[0] !== values[1])
    .map((bar) => ({ ...bar, text: bar.values.map(countText).join(" → ") }));
  return bars.length > 0 && chart("What changed", barChart(bars));
}

function countChart(title, counts) {
  const bars = Object.entries(counts ?? {})
    .sort((a, b) => b[1] - a[1])
    .map(([label, count]) => ({ label, values: [count], text: countText(count) }));
  return bars.length > 0 && chart(title, barChart(bars));
}

function errorChart(errors, find) {
  const isExact = errors.every((error) => error.value === 0);
  return chart("Largest error per node", isExact
    ? html("p", { class: "faint" }, `All ${countText(errors.length)} compared tensors are equal.`)
    : columnChart(errors, logarithmicScale(errors), find));
}

function rankingChart(measures, find) {
  return barChart([...measures]
    .sort((a, b) => b.value - a.value)
    .map(({ name, label, value, text }) => ({ label, values: [value], text, onclick: () => find(name) })));
}

