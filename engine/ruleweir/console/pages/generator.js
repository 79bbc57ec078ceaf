// Builds a cron expression, or opens one. The engine says what it means and when it fires.

import { call, isAdmin } from "../api.js";
import { DEFAULTS, expressionOf } from "../cron/form.js";
import { TABS, panel } from "../cron/panels.js";
import { formOf } from "../cron/read.js";
import { h } from "../dom.js";
import { link, remember } from "../links.js";
import { Feed, debounced, redraw } from "../live.js";
import { faultList, faultsOf, heading } from "../parts/blocks.js";
import { tabs } from "../parts/controls.js";
import { copyButton } from "../parts/feedback.js";
import { relative, sentence, zoned } from "../words.js";

const ZONES = ["UTC", ...Intl.supportedValuesOf("timeZone").filter((zone) => zone !== "UTC")];
const NO_TAB = "No tab can show this expression. Edit it as text, or choose a tab to start again.";

export function generatorPage({ expression = expressionOf(DEFAULTS), zone = "UTC", rule, from }) {
  let form = DEFAULTS;
  let address = location.hash;
  const schedule = () => ({ cron: expression.trim(), timezone: zone.trim() || "UTC" });
  const question = () => JSON.stringify({ trigger: "cron", ...schedule() });
  const forecast = new Feed(5, async () => {
    const asked = question();
    const answer = call("POST", "forecast", { body: asked }).catch((error) => {
      throw Object.assign(error, { asked });
    });
    return { asked, ...(await answer) };
  });
  // An answer is shown only under the expression and zone that it is for.
  const current = (answer) => answer?.asked === question() && answer;
  // A fault stays a fault, but the next five times move on.
  forecast.isWanted = () => expression.trim() && forecast.error?.status !== 422;
  const askSoon = debounced(200, () => {
    if (location.hash !== address) return; // The page has been left.
    remember(link("cron", { expression, zone, rule, from }));
    address = location.hash;
    if (expression.trim()) forecast.refresh();
  });

  function change(choices) {
    form = { ...form, ...choices };
    expression = expressionOf(form) ?? "";
    askSoon();
    redraw();
  }

  /** The text stays as it was written until a control is used. */
  function open(text) {
    expression = text;
    form = { ...form, ...(formOf(text) ?? { tab: null }) };
  }

  const typing = (take) => (event) => {
    take(event.target.value);
    askSoon();
    redraw();
  };
  const field = (label, props) =>
    h(
      "label.field",
      h("span", label),
      h("input", { spellcheck: "false", autocomplete: "off", ...props }),
    );

  function outcome() {
    if (!expression.trim()) {
      return h(
        "p.muted",
        form.tab === "weekly" ? "Choose at least one day." : "Type an expression, or choose a tab.",
      );
    }
    if (current(forecast.error))
      return faultList(faultsOf(forecast.error).map(({ text }) => ({ text: sentence(text) })));
    const found = current(forecast.value);
    return found ? h("p.meaning", sentence(found.schedule)) : h("p.meaning.muted", "Reading…");
  }

  function result() {
    const found = expression.trim() && !current(forecast.error) && current(forecast.value);
    const words = rule ? `Use in “${rule}”` : "Use in a rule";
    const use = found
      ? h("a.button.primary", { href: link("editor", { rule, from, ...schedule() }) }, words)
      : h("button.primary", { disabled: true }, words);
    return h(
      "section.card.padded.stack",
      { "aria-label": "Result" },
      field("Expression", { class: "expression", value: expression, oninput: typing(open) }),
      field("Time zone", { list: "zones", value: zone, oninput: typing((text) => (zone = text)) }),
      h(
        "datalist",
        { id: "zones" },
        ZONES.map((value) => h("option", { value })),
      ),
      h("div", { "aria-live": "polite" }, outcome()),
      h("div.row", isAdmin() && use, copyButton(expression)),
      found && nextTimes(found),
    );
  }

  function view() {
    const controls = form.tab
      ? panel(form, change)
      : h("p.muted", expression.trim() ? NO_TAB : "Choose a tab.");
    const choose = (tab) => tab !== form.tab && change({ tab });
    return [
      heading("Cron generator", "Choose when it fires, or paste an expression to open it."),
      h(
        "div.split",
        h(
          "section.card",
          tabs("How often", TABS, form.tab, choose, h("div.padded.choices", controls)),
        ),
        result(),
      ),
    ];
  }

  open(expression);
  return { title: "Cron generator", feeds: [forecast], view };
}

function nextTimes({ next, timezone }) {
  const item = (iso) => {
    const { day, time, offset } = zoned(iso);
    return h(
      "li",
      { key: iso },
      h("span", day),
      h("time", { datetime: iso, title: relative(iso) }, time, h("small", offset)),
    );
  };
  return h(
    "div",
    h("h3", `Next times in ${timezone}`),
    next.length ? h("ol.times", next.map(item)) : h("p.muted", "Its time has passed."),
  );
}
