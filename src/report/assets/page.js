// Puts the page together from the job's report, as --json gives it, and its models.

const { models, report, error, warnings } = JSON.parse(document.getElementById("data").text);

function cards() {
  const card = (label, text, kind) =>
    html("div", { class: classes("card", kind) }, label, html("b", {}, text));
  const figure = (label, key, spell) =>
    card(label, [...new Set(figures.map((each) => spell(each[key])))].join(" → "));
  const work = report.totals?.multiply_adds;
  const { verdict, outputs = [] } = report.verification ?? {};
  return html("div", { class: "cards" },
    figure("nodes", "nodes", countText),
    figure("parameters", "parameters", countText),
    figure("weights", "weight_bytes", bytesText),
    work !== undefined && card("multiply-adds", countText(work)),
    verdict && card("results", verdict, { same: "good", different: "bad" }[verdict]),
    outputs.length > 0 &&
      card("largest error", errorText(largest(outputs.map((output) => output.largest_error)))),
    report.runs && [
      card("median run", secondsText(report.median_seconds)),
      card("best run", secondsText(report.best_seconds)),
      card("threads", `${report.threads}, ${report.isa}`),
    ]);
}

const figures = report.before ? [report.before, report.after] : models.map((model) => model.figures);
const errors = (report.verification?.nodes ?? []).map((node) => ({
  name: node.name, value: node.largest_error, text: errorText(node.largest_error),
  label: `${node.operator} ${node.name}`, bad: !node.agrees,
}));
const times = (report.steps ?? []).map((step) => ({
  name: step.name, value: step.seconds, text: secondsText(step.seconds),
  label: `${step.operators} ${step.name}`, bad: false,
}));

const graphs = models.map((model) => new Graph(model));
if (graphs.length > 1) compare(...graphs);
const nodes = new NodeList(graphs, [...errors, ...times]);
const find = (name) => nodes.find(name);

document.body.append(html("main", {},
  error && html("p", { class: "notice error" }, error),
  warnings && html("p", { class: "notice" }, warnings),
  cards(),
  html("div", { class: "charts" },
    figures.length > 1 ? changeChart(...figures) : !times.length && countChart("Operators", figures[0].operators),
    countChart("Rewrites", report.rewrites),
    errors.length > 0 && errorCharts(errors, find),
    times.length > 0 && timeCharts(times, find)),
  nodes.element));
nodes.show(graphs[0]);

// The page opens on an axis if its address ends in #TENSOR:AXIS, or if the job traced one.
const [, linkedName, linkedAxis] = decodeURIComponent(location.hash).match(/^#(.*):(\d+)$/s) ?? [];
const opening = linkedName ? { tensor: linkedName, axis: Number(linkedAxis) } : report.traces?.[0];
const openingLine = opening ? graphs[0].find(opening.tensor) : graphs[0].lines.find((line) => line.row.fails);
if (openingLine) nodes.reveal(openingLine);
if (opening?.axis < graphs[0].tensors[openingLine?.tensor]?.shape?.length) {
  nodes.choose(axisKey(openingLine.tensor, opening.axis));
}
