// The list of nodes and the panel beside it. Only the lines in view exist as elements.

const LINE_HEIGHT = 24;
const SPARE_LINES = 12;
const MOST_LANES = 9;
const LANE_WIDTH = 7;
const MOST_OPERANDS = 12;
const MOST_EVENTS = 200;

// Exporters name tensors by long paths.
const shortName = (name) => name.replace(/^[^"[]*\/(?=[^/]+$)/, "…/");

class NodeList {
  constructor(graphs, measures) {
    this.graphs = graphs;
    this.measures = new Map(measures.map((measure) => [measure.name, measure]));
    this.top = largest(measures.map((measure) => measure.value)) || 1;
    this.tabs = graphs.map((graph) => html("button", { onclick: () => this.show(graph) }, graph.label));
    this.search = html("input",
      { type: "search", placeholder: "Find a node or tensor", oninput: () => this.filter() });
    this.onlyPath = html("input", { type: "checkbox", onchange: () => this.filter() });
    this.count = html("span", { class: "faint" });
    this.sheet = html("div", { class: "sheet" });
    this.list = html("div", { class: "list", tabindex: 0, onscroll: () => this.draw() }, this.sheet);
    this.overview = html("canvas", { class: "overview", width: 1, height: 600,
      onclick: (event) => this.centre((event.offsetY / this.overview.clientHeight) * this.lines.length) });
    this.panel = html("aside", { class: "path" });
    this.element = html("section", {},
      html("div", { class: "tools" }, html("h2", {}, "Nodes"), graphs.length > 1 && this.tabs,
        this.search, html("label", {}, this.onlyPath, " only the path"), this.count),
      html("div", { class: "browser" }, this.list, this.overview, this.panel));
    addEventListener("resize", () => this.draw());
    addEventListener("keydown", (event) => event.key === "Escape" && this.choose(null));
  }

  show(graph) {
    this.graph = graph;
    this.tabs.forEach((tab, i) => tab.setAttribute("aria-pressed", this.graphs[i] === graph));
    this.choose(null);
  }

  choose(key) {
    this.path = key === null || key === this.path?.key ? null : this.graph.path(key);
    this.sheet.classList.toggle("tracing", this.path !== null);
    this.panel.replaceChildren(this.path ? this.describePath() : this.describeUse());
    this.filter();
  }

  isOnPath({ row, tensor }) {
    return this.path.rows.has(row) || this.path.tensors.has(tensor);
  }

  filter() {
    const wanted = this.search.value.toLowerCase();
    const matches = ({ row, name }) =>
      !wanted || [name, row.name, row.operator ?? row.port].some((text) => text.toLowerCase().includes(wanted));
    const all = this.graph.lines;
    const isNarrowed = this.path && this.onlyPath.checked;
    this.lines = all.filter((line) => matches(line) && (!isNarrowed || this.isOnPath(line)));
    this.count.textContent =
      this.lines.length < all.length ? `${countText(this.lines.length)} of ${countText(all.length)} lines` : "";
    this.sheet.style.height = `${this.lines.length * LINE_HEIGHT}px`;
    this.sheet.replaceChildren();
    this.drawOverview();
    this.draw();
  }

  centre(position) {
    this.list.scrollTop = position * LINE_HEIGHT - this.list.clientHeight / 2;
    this.draw();
  }

  reveal(line) {
    if (!this.lines.includes(line)) {
      this.search.value = "";
      this.onlyPath.checked = false;
      this.filter();
    }
    this.found = line;
    this.centre(this.lines.indexOf(line));
  }

  // Brings the node of this name into view, in the model on show if that has it.
  find(name) {
    const graph = [this.graph, ...this.graphs].find((each) => each.find(name));
    if (!graph) return;
    if (graph !== this.graph) this.show(graph);
    this.reveal(graph.find(name));
    this.element.scrollIntoView();
  }

  drawOverview() {
    const pen = this.overview.getContext("2d");
    const scale = this.overview.height / this.lines.length;
    const colours = { removed: "#d1495b", new: "#2e8b62", changed: "#4a7fb5" };
    pen.clearRect(0, 0, 1, this.overview.height);
    this.lines.forEach((line, i) => {
      const colour = this.path ? this.isOnPath(line) && "#e8590c" : colours[line.row.state];
      if (!colour) return;
      pen.fillStyle = colour;
      pen.fillRect(0, i * scale, 1, Math.max(1, scale));
    });
  }

  draw() {
    const first = Math.max(0, Math.floor(this.list.scrollTop / LINE_HEIGHT) - SPARE_LINES);
    const count = Math.ceil(this.list.clientHeight / LINE_HEIGHT) + 2 * SPARE_LINES;
    const lines = this.lines.slice(first, first + count);
    const gutter = 26 + LANE_WIDTH * Math.min(this.graph.lanes, MOST_LANES);
    this.sheet.replaceChildren(
      ...lines.map((line, i) => this.drawLine(line, first + i, gutter)),
      this.drawEdges(lines, first, gutter));
  }

  drawEdges(lines, first, gutter) {
    const x = gutter - 12;
    const y = (position) => (position - first + 0.5) * LINE_HEIGHT;
    const last = first + lines.length;
    const lit = (tensor) => classes(this.path?.tensors.has(tensor) && "lit");
    const wires = this.lines.length < this.graph.lines.length ? [] : this.graph.wires;
    const edges = wires.filter((wire) => wire.first < last && wire.last >= first).map((wire) => {
      const lane = x - LANE_WIDTH * Math.min(wire.lane, MOST_LANES) - (wire.lane ? 3 : 0);
      const bend = LINE_HEIGHT / 2;
      const start = y(Math.max(wire.first, first - 1));
      const branches = wire.readers.filter((reader) => reader >= first && reader < last).map((reader) =>
        reader === wire.first + 1
          ? `M${x} ${start}V${y(reader)}`
          : `M${lane} ${y(reader) - bend}Q${lane} ${y(reader)} ${x} ${y(reader)}`);
      const trunk = `M${x} ${start}Q${lane} ${start} ${lane} ${start + bend}V${y(Math.min(wire.last, last + 1)) - bend}`;
      return svg("path", { d: trunk + branches.join(""), class: lit(wire.tensor) });
    });
    const dots = lines.map((line, i) =>
      svg("circle", { cx: x, cy: y(first + i), r: 3, class: lit(line.tensor) }));
    return svg("svg",
      { width: gutter, height: lines.length * LINE_HEIGHT, style: `top:${first * LINE_HEIGHT}px` },
      edges, dots);
  }

  drawLine(line, position, gutter) {
    const { row, name } = line;
    const isFirst = row.line === line.number;
    const kind = classes("line", row.port && "port", row.fails && "fails", row.state,
      line === this.found && "found", this.path && !this.isOnPath(line) && "dim");
    const style = `top:${position * LINE_HEIGHT}px;height:${LINE_HEIGHT}px;padding-left:${gutter}px`;
    return html("div", { class: kind, style },
      html("span", { title: classes(row.operator, row.name), style: `padding-left:${row.depth}em` },
        isFirst && (row.operator ?? row.port)),
      html("span", { class: "tail", title: name }, html("bdi", {}, name)),
      row.fails ? html("span", {}, "fails") : this.drawShape(line.tensor),
      this.drawOperands(isFirst ? row : {}),
      this.measures.size > 0 && this.drawMeasure(line));
  }

  drawShape(place) {
    const { shape = [], type = "" } = this.graph.tensors[place] ?? {};
    const axes = shape.map((size, axis) => {
      const key = axisKey(place, axis);
      return html("button", { class: classes("axis", this.path?.sides.get(key)),
        title: `axis ${axis}: ${size}`, onclick: () => this.choose(key) }, size);
    });
    return html("span", {}, axes, html("span", { class: "faint" }, ` ${type}`));
  }

  drawOperands({ inputs = [], attributes = "" }) {
    const operands = inputs.slice(0, MOST_OPERANDS).map((place, i) => {
      const tensor = this.graph.tensors[place];
      const text = tensor?.literal ?? tensor?.name ?? "_";
      return [i > 0 && ", ", html("span", { title: text,
        class: classes(this.path?.tensors.has(place) && "lit", tensor?.line >= 0 && "jump"),
        onclick: () => tensor?.line >= 0 && this.reveal(this.graph.lines[tensor.line]) }, shortName(text))];
    });
    return html("span", { class: "faint", title: attributes }, operands,
      inputs.length > MOST_OPERANDS && ", …", ` ${attributes}`);
  }

  drawMeasure({ name, row }) {
    const measure = this.measures.get(name) ?? this.measures.get(row.name);
    const share = (100 * (measure?.value ?? 0)) / this.top;
    return html("span", { class: classes("measure", measure?.bad && "bad"), title: measure?.label ?? "",
      style: `--share:${share}%` }, measure?.text);
  }

  describeUse() {
    return html("div", { class: "faint" }, html("h3", {}, "Follow an axis"),
      html("p", {}, "Click a size to light its path through the model. Escape puts it out."),
      this.graphs.length > 1 && html("p", {},
        "Red lines are only in the first model and green ones only in the second. Blue ones differ."));
  }

  describePath() {
    const { graph, path } = this;
    const axisText = (key) => {
      const { tensor, number } = graph.axis(key);
      return `${tensor.name}:${number}`;
    };
    const ports = (side) => graph.lines
      .filter(({ row, tensor }) => row.port === side && path.tensors.has(tensor))
      .map((line) => {
        const axes = [...graph.tensors[line.tensor].shape.keys()]
          .filter((axis) => path.sides.has(axisKey(line.tensor, axis)));
        return { line, subject: side, text: line.name, detail: `axis ${axes.join(", ")}` };
      });
    const changes = (links) => links.filter((link) => link.changes).map((link) => ({
      line: graph.lines[link.row.line], subject: link.row.operator, text: link.text,
      detail: [link.from, link.to].filter(Boolean).map(({ key }) => graph.axis(key).size).join(" → ") +
        ` · ${shortName(axisText(link.from.key))}`,
    }));
    const part = (side, title, events) => [
      html("h4", { class: side }, title),
      events.slice(0, MOST_EVENTS).map(({ line, subject, text, detail }) =>
        html("p", { class: "jump", onclick: () => this.reveal(line) },
          html("b", {}, subject), ` ${text}`, html("small", { title: detail }, detail))),
      events.length > MOST_EVENTS && html("p", {}, `and ${countText(events.length - MOST_EVENTS)} more`),
      !events.length && html("p", { class: "faint" }, "No node changes it."),
    ];
    const { tensor, number, size } = graph.axis(path.key);
    return html("div", {}, html("h3", {}, `Axis ${number} of ${tensor.name}`),
      html("p", { class: "faint" }, `Size ${size}, on ${countText(path.tensors.size)} tensors`),
      part("before", "Comes from", [...ports("input"), ...changes(path.before)]),
      part("after", "Goes to", [...changes(path.after), ...ports("output")]));
  }
}

