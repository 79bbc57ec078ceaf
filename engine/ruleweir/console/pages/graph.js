// Which rules and datasets trigger which.

import { get } from "../api.js";
import { h } from "../dom.js";
import { chainsOf } from "../graph-layout.js";
import { link, rememberQuery, ruleLink } from "../links.js";
import { Feed, redraw } from "../live.js";
import { card, empty, heading, loaded } from "../parts/blocks.js";
import { chainView } from "../parts/chain.js";
import { plural } from "../words.js";

const MOST_CHAINS = 25;

export function graphPage({ search = "" }) {
  const feed = new Feed(5, async () => chainsOf(await get("graph")));
  const layouts = new Map();
  const oninput = (event) => {
    search = event.target.value;
    rememberQuery({ search });
    redraw();
  };

  function section(chain) {
    const first = chain.find((node) => node.kind === "rule");
    return h(
      "div.chain",
      { key: chain[0].id },
      h("p", h("a", { href: ruleLink(first.name, "dates") }, "Runs by date")),
      h("div.scroller", chainView(chain, layouts)),
    );
  }

  function body(chains) {
    if (!chains.length) {
      const how = [
        "Give a rule the trigger ",
        h("code", "partitions"),
        " or ",
        h("code", "status"),
        ", and it fires on what another has done.",
      ];
      return empty(
        "Nothing triggers anything yet",
        [how],
        h("a.button", { href: link("editor") }, "Open the editor"),
      );
    }
    const wanted = search.trim().toLowerCase();
    const found = chains.filter((chain) =>
      chain.some((node) => node.name.toLowerCase().includes(wanted)),
    );
    const more = found.length - MOST_CHAINS;
    return [
      found.slice(0, MOST_CHAINS).map(section),
      more > 0 && h("p.padded.muted", `And ${plural(more, "more chain")}. Search to find one.`),
      !found.length && empty("No name matches", ["Change the search."]),
    ];
  }

  const finder = () =>
    h("input", {
      type: "search",
      placeholder: "Search",
      "aria-label": "Search names",
      value: search,
      oninput,
    });
  const view = () => [
    heading("Graph", "Which rules and datasets trigger which, from left to right."),
    card("Chains", feed.value?.length > 0 && finder(), loaded(feed, body)),
  ];
  return { title: "Graph", feeds: [feed], view };
}
