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
    verdict && card(report.layers ? "file and quantised graph" : "results", verdict, { same: "good", different: "bad" }[verdict]),
    report.errors?.slice(0, 4).map(({ name, snr }) => card(`SNR of ${name}`, decibelsText(snr))),
    outputs.length > 0 && !report.layers &&
      card("largest error", errorText(largest(outputs.map((output) => output.largest_error)))),
    report.runs && [
      card("median run", secondsText(report.median_seconds)),
      card("best run", secondsText(report.best_seconds)),
      card("threads", `${report.threads}, ${report.isa}`),
    ]);
}

const figures = report.before ? [report.before, report.after] : models.map((model) => model.figures);
// Quantising changes results on purpose, so its page shows that noise, and not the check of the file.
const noises = (report.layers ?? []).map((layer) => {
  const snr = layer.snr ?? layer.weights_snr;
  return {
    name: layer.name, value: snr === null ? 0 : 10 ** (-snr / 20), text: decibelsText(snr),
    label: `${layer.operators} ${layer.name}`, bad: false,
  };
});
const errors = (report.layers ? [] : (report.verification?.nodes ?? [])).map((node) => ({
  name: node.name, value: node.largest_error, text: errorText(node.largest_error),
  label: `${node.operator} ${node.name}`, bad: !node.agrees,
}));
const times = (report.steps ?? []).map((step) => ({
  name: step.name, value: step.seconds, text: secondsText(step.seconds),
  label: `${step.operators} ${step.name}`, bad: false,
}));

const graphs = models.map((model) => new Graph(model));
if (graphs.length > 1) compare(...graphs);
const nodes = new NodeList(graphs, [...noises, ...errors, ...times]);
const find = (name) => nodes.find(name);

document.body.append(html("main", {},
  error && html("p", { class: "notice error" }, error),
  warnings && html("p", { class: "notice" }, warnings),
  cards(),
  html("div", { class: "charts" },
    figures.length > 1 ? changeChart(...figures) : !times.length && countChart("Operators", figures[0].operators),
    countChart("Rewrites", report.rewrites),
    errors.length > 0 && errorChart(errors, find),
    noises.length > 0 && [
      chart("Relative error per layer", columnChart(noises, logarithmicScale(noises), find)),
      chart("Noisiest layers, with their SNR", rankingChart(noises, find)),
    ],
    times.length > 0 && [
      chart("Time per step", columnChart(times, linearScale(times, secondsText), find)),
      chart("Slowest steps", rankingChart(times, find)),
    ]),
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
