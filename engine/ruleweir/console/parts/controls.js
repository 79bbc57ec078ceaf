// Tabs, choices and paging.

import { h } from "../dom.js";
import { here, rememberQuery } from "../links.js";
import { redraw } from "../live.js";

/** `labels` maps each tab's id to what it shows. */
export function tabs(name, labels, chosen, choose, panel) {
  const ids = Object.keys(labels);
  const show = (id) => {
    choose(id);
    redraw();
    document.getElementById(`tab-${id}`).focus();
  };
  const onkeydown = (event) => {
    const at = ids.indexOf(event.target.id.slice("tab-".length));
    const to = { ArrowRight: at + 1, ArrowLeft: at - 1, Home: 0, End: -1 }[event.key];
    if (to === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    show(ids.at(to % ids.length));
  };
  const tab = (id) =>
    h(
      "button",
      {
        id: `tab-${id}`,
        role: "tab",
        tabindex: id === (chosen ?? ids[0]) ? 0 : -1,
        "aria-selected": id === chosen,
        "aria-controls": "panel",
        onclick: () => show(id),
      },
      labels[id],
    );
  const labelled = { "aria-labelledby": chosen && `tab-${chosen}` };
  return [
    h("div.tabs", { role: "tablist", "aria-label": name, onkeydown }, ids.map(tab)),
    h("div", { id: "panel", key: chosen, role: "tabpanel", ...labelled }, panel),
  ];
}

/** `options` is a list of pairs: a value, and its words. */
export function select(label, options, value, choose) {
  const onchange = (event) => choose(event.target.value);
  const all = options.map(([own, words]) => h("option", { value: String(own) }, words));
  return h("select", { "aria-label": label, value: String(value), onchange }, all);
}

/** A cursor only leads forward, so the way back is remembered. */
export class Pager {
  #cursors = [];
  #page = here().page;
  #parameter;

  /** With a `parameter`, the address keeps the page under that name, for Back and a reload. */
  constructor(parameter) {
    this.#parameter = parameter;
    const kept = parameter && here().query[parameter];
    if (kept) this.#cursors = kept.split("\n");
  }

  get cursor() {
    return this.#cursors.at(-1) ?? "";
  }

  reset() {
    this.#turnTo([]);
  }

  /** Reads the present page with `read`. If its items have all gone, it goes back a page. */
  async load(read) {
    for (;;) {
      const cursors = this.#cursors;
      const page = await read(this.cursor);
      if (page.items.length || !cursors.length || cursors !== this.#cursors) return page;
      this.#turnTo(cursors.slice(0, -1));
    }
  }

  #turnTo(cursors) {
    this.#cursors = cursors;
    // A late reply must not change the address of the page that has taken over.
    if (this.#parameter && here().page === this.#page)
      rememberQuery({ [this.#parameter]: cursors.join("\n") });
  }

  view(feed, back = "Previous", forward = "Next") {
    const next = feed.value?.next_cursor;
    if (!next && !this.cursor) return null;
    const button = (words, isPossible, turn) => {
      const onclick = () => {
        if (!isPossible) return;
        turn();
        feed.refresh();
      };
      return h("button", { "aria-disabled": !isPossible, onclick }, words);
    };
    return h(
      "div.pager",
      button(back, this.cursor, () => this.#turnTo(this.#cursors.slice(0, -1))),
      h("span.muted", `Page ${this.#cursors.length + 1}`),
      button(forward, next, () => next !== this.cursor && this.#turnTo([...this.#cursors, next])),
    );
  }
}
