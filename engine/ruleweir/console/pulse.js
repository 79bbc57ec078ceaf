// The state of the whole, which every page follows for its header.

import { get, session } from "./api.js";
import { Feed } from "./live.js";
import { setStoreTime } from "./words.js";

export const pulse = new Feed(3, async () => {
  session.role ??= (await get("token")).role;
  const overview = await get("overview");
  setStoreTime(overview.time);
  return overview;
});

export const isAbsent = (node) => node.state === "lost" || node.state === "stopped";

export function troubleCount({ troubled_count, refused_files, nodes }) {
  return troubled_count + Object.keys(refused_files).length + nodes.filter(isAbsent).length;
}
