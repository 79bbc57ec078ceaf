// Commands that must not be carried out twice.

import { call } from "./api.js";

const REPEAT_MS = 120_000;
let unanswered = null;

// `crypto.randomUUID` is missing over plain HTTP.
const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** If its reply is lost, the same command is next sent with the same key, and so counts once. */
export async function command(path, { query, body } = {}) {
  const request = JSON.stringify([path, query, body]);
  const isRepeat = unanswered?.request === request && Date.now() < unanswered.until;
  const key = isRepeat ? unanswered.key : newKey();
  unanswered = null;
  try {
    return await call("POST", path, { query, body, key });
  } catch (error) {
    // 502 and 504 come from a proxy, which does not know what the engine did.
    if ([0, 502, 504].includes(error.status)) {
      unanswered = { request, key, until: Date.now() + REPEAT_MS };
    }
    throw error;
  }
}
