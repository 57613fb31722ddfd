// A model as lines, one for each result or port, with the edges and the links between them.

const MAX_RANK = 12;
const axisKey = (tensor, axis) => tensor * MAX_RANK + axis;
const linkEnd = (end) => end && { key: axisKey(end[0], end[1]), size: end[2] };

// A part of an axis is the digits of its positions with place values in [low, high), and null is
// all of it. This gives what it is at the link's far end, or undefined for nothing, as
// graph/lineage.c does.
function cross(part, { change, place }, near, far, widening) {
  if (!place) return change === "kept" ? part : null;
  const [low, high] = part ?? [1, near.size];
  if (change === widening) return [low * place, high * place];
  const end = place * far.size;
  if (place % high === 0 || low % end === 0) return undefined;
  return [
    low % place === 0 ? low / place : 1,
    high % place === 0 && end % high === 0 ? high / place : far.size,
  ];
}

// The links that an axis crosses, in the order given, from the ends called `near` to `far`.
function sweep(key, links, near, far, widening) {
  const parts = new Map([[key, null]]);
  return links.filter((link) => {
    if (!parts.has(link[near]?.key)) return false;
    if (!link[far]) return true;
    const part = cross(parts.get(link[near].key), link, link[near], link[far], widening);
    if (part === undefined) return false;
    const differs = parts.has(link[far].key) && `${parts.get(link[far].key)}` !== `${part}`;
    parts.set(link[far].key, differs ? null : part);
    return true;
  });
}

class Graph {
  constructor({ label, tensors, rows, actions }) {
    Object.assign(this, { label, tensors, lines: [], links: [] });
    for (const row of rows) {
      row.line = this.lines.length;
      const results = row.port ? [row.tensor] : row.outputs;
      for (const tensor of results.length ? results : [null]) {
        if (tensor !== null && row.port !== "output") tensors[tensor].line = this.lines.length;
        const name = row.port ? row.name : (tensors[tensor]?.name ?? "");
        this.lines.push({ row, tensor, name, number: this.lines.length });
      }
      for (const [from, to, action, place] of row.links ?? []) {
        this.links.push({ row, ...actions[action], from: linkEnd(from), to: linkEnd(to), place });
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
    const before = sweep(key, [...this.links].reverse(), "to", "from", "split").reverse();
    const after = sweep(key, this.links, "from", "to", "merged");
    const path = { key, before, after, sides: new Map([[key, "chosen"]]) };
    for (const { from } of before) path.sides.set(from.key, "before");
    for (const { to } of after) if (to) path.sides.set(to.key, "after");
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

