// The frame around every page, and which page an address shows.

import { call, isAdmin, session, takeToken } from "./api.js";
import { h, patch } from "./dom.js";
import { here, link } from "./links.js";
import { follow, redraw, start } from "./live.js";
import { editorPage } from "./pages/editor.js";
import { generatorPage } from "./pages/generator.js";
import { graphPage } from "./pages/graph.js";
import { overviewPage } from "./pages/overview.js";
import { rulePage } from "./pages/rule.js";
import { runPage } from "./pages/run.js";
import { schedulesPage } from "./pages/schedules.js";
import { empty, notice } from "./parts/blocks.js";
import { action } from "./parts/feedback.js";
import { unsavedTexts } from "./parts/unsaved.js";
import { enterPage, restorePosition } from "./position.js";
import { pulse, troubleCount } from "./pulse.js";
import { sentence } from "./words.js";

const PAGES = new Map([
  ["", { open: overviewPage, label: "Overview" }],
  ["schedules", { open: schedulesPage, label: "Schedules" }],
  ["graph", { open: graphPage, label: "Graph" }],
  ["editor", { open: editorPage, label: "Editor" }],
  ["cron", { open: generatorPage, label: "Cron generator" }],
  ["rule", { open: rulePage }],
  ["run", { open: runPage }],
]);
let current;
let visits = 0;

function navigate() {
  takeToken();
  const { page, query } = here();
  const name = PAGES.has(page) ? page : "";
  current = { name, visit: ++visits, ...PAGES.get(name).open(query) };
  document.title = `${current.title} · Ruleweir`;
  enterPage();
  follow([pulse, ...current.feeds]);
  redraw();
}

const focusPage = () => document.querySelector("main").focus({ preventScroll: true });

async function signOut() {
  await call("DELETE", "session");
  session.isSignedOut = true;
}

function header() {
  const troubles = pulse.value && troubleCount(pulse.value);
  const entry = ([name, { label }]) =>
    label &&
    h(
      "a",
      { href: link(name), "aria-current": name === current.name ? "page" : null },
      label,
      !name && troubles > 0 && h("span.count", { title: "Needs attention" }, troubles),
    );
  return h(
    "header.top",
    h("button.skip", { onclick: focusPage }, "Skip to the content"),
    h("a.brand", { href: link("") }, h("img", { src: "icon.svg", alt: "" }), "Ruleweir"),
    !session.isSignedOut && h("nav", { "aria-label": "Pages" }, [...PAGES].map(entry)),
    !session.isSignedOut &&
      h(
        "div.standing",
        session.role && !isAdmin() && h("span.badge", "Read-only"),
        pulse.value &&
          h("span.dot", { class: pulse.error ? "bad" : "good" }, pulse.error ? "Offline" : "Live"),
        action("Sign out", "", signOut, { class: "quiet" }),
      ),
  );
}

function content() {
  if (session.isSignedOut) {
    const fix = ["Run ", h("code", "ruleweir console"), " beside the engine, to sign in again."];
    return [empty("You are signed out", [fix]), unsavedTexts()];
  }
  return [
    pulse.error &&
      notice(
        "bad",
        sentence(pulse.error.message),
        "What you see may be old. This page keeps trying.",
      ),
    session.role && current.view(),
  ];
}

addEventListener("hashchange", () => {
  navigate();
  focusPage();
});
// A sign-in link opens a new tab. This one then goes on too, with the texts that it holds.
addEventListener("storage", () => session.isSignedOut && navigate());
start(() => {
  const main = h("main", { key: current.visit, tabindex: -1 }, content());
  patch(document.getElementById("app"), [header(), main]);
  restorePosition();
});
navigate();
