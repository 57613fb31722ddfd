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

  // Every axis that leads to this one or follows from it, and the links between them.
  path(key) {
    const before = sweep(key, [...this.links].reverse(), "to", "from", "split").reverse();
    const after = sweep(key, this.links, "from", "to", "merged");
    const path = { key, before, after, sides: new Map([[key, "chosen"]]) };
    for (const { from } of before) path.sides.set(from.key, "before");
    for (const { to } of after) if (to) path.sides.set(to.key, "after");
    const links = [...path.before, ...path.after];
    path.tensors = new Set([...path.sides.keys()].map((axis) => this.axis(axis).place));
    path.rows = new Set(links.filter((link) => link.changes).map((link) => link.row));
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

// Pairs the nodes of two models, and gives a state to those that are not the same in both.
function compare(first, second) {
  const inputs = (graph, row) => row.inputs.map((input) => graph.tensors[input]?.name);
  const result = (graph, row) => graph.lines[row.line].name;
  const spelling = (graph, row) => JSON.stringify([row.attributes, inputs(graph, row), result(graph, row)]);
  const clues = [result, (graph, row) => row.name, (graph, row) => inputs(graph, row)[0], () => "any"];
  for (const [graph, state] of [[first, "removed"], [second, "new"]]) {
    for (const { row } of graph.lines) if (!row.port) row.state = state;
  }
  // Nodes of one operator pair off in order, where both models have as many with the same clue.
  for (const clue of clues) {
    const groups = new Map();
    [first, second].forEach((graph, side) => {
      for (const row of new Set(graph.lines.map((line) => line.row))) {
        if (row.port || row.isPaired || !clue(graph, row)) continue;
        const key = `${row.operator} ${clue(graph, row)}`;
        if (!groups.has(key)) groups.set(key, [[], []]);
        groups.get(key)[side].push(row);
      }
    });
    for (const [ours, theirs] of groups.values()) {
      if (ours.length !== theirs.length) continue;
      ours.forEach((row, i) => {
        const state = spelling(first, row) === spelling(second, theirs[i]) ? "" : "changed";
        for (const each of [row, theirs[i]]) Object.assign(each, { state, isPaired: true });
      });
    }
  }
}

