// The parts of the editor that need CodeMirror. It is large, so only the editor's page loads them.

import "./element.js";

export { schemaCompletion } from "./completion.js";
export { marksOf } from "./places.js";
export { queryCard } from "./query.js";
