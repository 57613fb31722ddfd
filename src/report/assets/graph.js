// A model as lines, one for each result or port, with the edges and the links between them.

const MAX_RANK = 12;
const axisKey = (tensor, axis) => tensor * MAX_RANK + axis;

function append(map, key, item) {
  if (map.has(key)) map.get(key).push(item);
  else map.set(key, [item]);
}

class Graph {
  constructor({ label, tensors, rows, actions }) {
    Object.assign(this, { label, tensors, lines: [], leaving: new Map(), entering: new Map() });
    for (const row of rows) {
      row.line = this.lines.length;
      const results = row.port ? [row.tensor] : row.outputs;
      for (const tensor of results.length ? results : [null]) {
        if (tensor !== null && row.port !== "output") tensors[tensor].line = this.lines.length;
        const name = row.port ? row.name : (tensors[tensor]?.name ?? "");
        this.lines.push({ row, tensor, name, number: this.lines.length });
      }
      for (const [from, fromAxis, to, toAxis, action] of row.links ?? []) {
        const link = { row, ...actions[action], from: axisKey(from, fromAxis) };
        append(this.leaving, link.from, link);
        if (to !== null) append(this.entering, (link.to = axisKey(to, toAxis)), link);
      }
    }
    this.route(rows);
  }

  // A tensor's edges share a lane down to its last reader, unless that is on the next line.
  route(rows) {
    for (const row of rows) {
      for (const input of row.port === "output" ? [row.tensor] : (row.inputs ?? [])) {
        const tensor = this.tensors[input];
        if (tensor?.line < row.line) (tensor.readers ??= []).push(row.line);
      }
    }
    const ends = [];
    this.wires = [];
    for (const { tensor, number, row } of this.lines) {
      const readers = row.port !== "output" && this.tensors[tensor]?.readers;
      if (!readers) continue;
      const wire = { tensor, first: number, last: readers.at(-1), readers, lane: 0 };
      if (wire.last > number + 1) {
        const free = ends.findIndex((end) => end <= number);
        wire.lane = 1 + (free < 0 ? ends.length : free);
        ends[wire.lane - 1] = wire.last;
      }
      this.wires.push(wire);
    }
    this.lanes = ends.length;
  }

  // Marks the lines that `other` lacks as `absent`, and those that it computes otherwise.
  compare(other, absent) {
    const spell = ({ tensors }, { operator, inputs, attributes }) =>
      JSON.stringify([operator, attributes, inputs.map((input) => tensors[input]?.name)]);
    const twins = new Map(other.lines.filter((l) => !l.row.port).map((l) => [l.name, l.row]));
    const spelled = new Map();
    const spelling = (graph, row) =>
      spelled.get(row) ?? spelled.set(row, spell(graph, row)).get(row);
    for (const line of this.lines.filter(({ row }) => !row.port)) {
      const twin = twins.get(line.name);
      if (!twin) line.state = absent;
      else if (spelling(other, twin) !== spelling(this, line.row)) line.state = "changed";
    }
  }

  // Every axis that leads to this one or follows from it, and the links between them.
  path(key) {
    const path = { key, sides: new Map([[key, "chosen"]]), before: [], after: [] };
    const directions = [["before", this.entering, "from"], ["after", this.leaving, "to"]];
    for (const [side, links, end] of directions) {
      for (const waiting = [key]; waiting.length; ) {
        for (const link of links.get(waiting.pop()) ?? []) {
          path[side].push(link);
          if (link[end] === undefined || path.sides.has(link[end])) continue;
          path.sides.set(link[end], side);
          waiting.push(link[end]);
        }
      }
      path[side].sort((a, b) => a.row.line - b.row.line);
    }
    const links = [...path.before, ...path.after];
    path.tensors = new Set([...path.sides.keys()].map((axis) => this.axis(axis).place));
    path.rows = new Set(links.map((link) => link.row));
    return path;
  }

  axis(key) {
    const [place, number] = [Math.floor(key / MAX_RANK), key % MAX_RANK];
    const tensor = this.tensors[place];
    return { place, number, tensor, size: tensor.shape[number] };
  }

  // The line of a tensor or node.
  find(name) {
    return this.lines.find((line) => line.name === name) ??
      this.lines.find((line) => line.row.name === name);
  }
}

