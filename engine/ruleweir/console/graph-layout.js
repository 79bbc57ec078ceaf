// The graph as chains of boxes and arrows, and where each of them goes.

import { Graph, layout } from "./vendor/dagre.js";

/** The parts of the graph that no edge joins, the largest first, each in the order of its flow. */
export function chainsOf({ vertices, edges }) {
  const nodes = new Map(vertices.map((one) => [one.id, { ...one, sources: [], targets: [] }]));
  for (const edge of edges) {
    nodes.get(edge.source).targets.push({ ...edge, node: nodes.get(edge.target) });
    nodes.get(edge.target).sources.push(nodes.get(edge.source));
  }
  const left = new Set(nodes.values());
  const chains = [];
  for (const first of left) {
    const chain = new Set([first]);
    for (const node of chain) {
      left.delete(node);
      for (const other of [...node.targets.map((edge) => edge.node), ...node.sources])
        chain.add(other);
    }
    chains.push(inOrder([...chain]));
  }
  return chains.sort((a, b) => b.length - a.length);
}

function inOrder(chain) {
  const waiting = new Map(chain.map((node) => [node, node.sources.length]));
  const ordered = new Set(chain.filter((node) => !node.sources.length));
  for (const node of ordered) {
    for (const { node: target } of node.targets) {
      waiting.set(target, waiting.get(target) - 1);
      if (!waiting.get(target)) ordered.add(target);
    }
  }
  return [...new Set([...ordered, ...chain])];
}

/** A chain's arrows. Those of an `all` or `any` trigger meet in a join, which leads to the rule. */
export function wiringOf(chain) {
  const [joins, arrows] = [new Map(), []];
  for (const { source, target, on, joins: path } of chain.flatMap((node) => node.targets)) {
    let to = target;
    for (const step of path) {
      const id = `${step} ${to}`;
      if (!joins.has(id)) {
        joins.set(id, { id, word: step.split(":")[0] });
        arrows.push({ from: id, to, label: "" });
      }
      to = id;
    }
    arrows.push({ from: source, to, label: on });
  }
  return { joins: [...joins.values()], arrows };
}

/**
 * Takes each box's `id`, and the `width` and `height` of each box and arrow's label. Gives their
 * centres, and the level `stretches` of each arrow, which pass between the boxes.
 */
export function arrange(boxes, arrows) {
  const graph = new Graph({ multigraph: true });
  graph.setGraph({ rankdir: "LR", nodesep: 22, edgesep: 18, ranksep: 64, marginx: 2, marginy: 2 });
  // Numbers stand for the ids, since dagre keeps them as the keys of plain objects.
  const numbers = new Map(boxes.map(({ id }, at) => [id, `n${at}`]));
  for (const box of boxes) graph.setNode(numbers.get(box.id), { ...box });
  const edges = arrows.map(({ from, to, width, height }, at) => {
    const edge = { v: numbers.get(from), w: numbers.get(to), name: `e${at}` };
    graph.setEdge(edge, { width, height, labelpos: "c" });
    return edge;
  });
  layout(graph);
  const places = new Map(boxes.map(({ id }) => [id, graph.node(numbers.get(id))]));
  const widths = new Map();
  for (const { x, width } of [...places.values(), ...edges.map((edge) => graph.edge(edge))]) {
    widths.set(x, Math.max(widths.get(x) ?? 0, width));
  }
  const routes = arrows.map((arrow, at) => {
    const { x, y, points } = graph.edge(edges[at]);
    const stops = [places.get(arrow.from), ...points.slice(1, -1), places.get(arrow.to)];
    return { ...arrow, x, y, stretches: stretchesOf(stops, widths) };
  });
  return { ...graph.graph(), places, routes };
}

/** An arrow stays level across the whole of each column, so it bends only where no box is. */
function stretchesOf(stops, widths) {
  const stretches = stops.map(({ x, y }) => {
    const half = (widths.get(x) ?? 0) / 2;
    return { left: x - half, right: x + half, y };
  });
  const [first, last] = [stops[0], stops.at(-1)];
  stretches[0].left = first.x + first.width / 2;
  stretches.at(-1).right = last.x - last.width / 2;
  return stretches;
}
