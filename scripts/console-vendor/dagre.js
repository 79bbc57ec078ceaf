// What the console uses to lay out its graph.

export { Graph, layout } from "@dagrejs/dagre";
