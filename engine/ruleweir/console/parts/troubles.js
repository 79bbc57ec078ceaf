// What needs attention: absent nodes, failing rules and refused files.

import { isAdmin } from "../api.js";
import { h } from "../dom.js";
import { link } from "../links.js";
import { isAbsent } from "../pulse.js";
import { number, plural, sentence } from "../words.js";
import { notice, ruleName } from "./blocks.js";
import { pauseOrResume, retryParked, runNow } from "./commands.js";

const MOST_BOXES = 5;

export function troubleList({ nodes, refused_files, troubled, troubled_count, shared_problems }) {
  const shared = shared_problems.slice(0, MOST_BOXES);
  const isShared = (rule) =>
    !rule.books.parked && shared_problems.some((one) => one.problem === rule.problem);
  const own = troubled.filter((rule) => !isShared(rule)).slice(0, MOST_BOXES);
  const more = troubled_count - own.length - shared.reduce((sum, one) => sum + one.count, 0);
  return [
    nodes.filter(isAbsent).map(absentNode),
    shared.map(sharedProblem),
    own.map(failingRule),
    more > 0 && notice("bad", `And ${plural(more, "more failing rule")}`, "", showAll(), "more"),
    Object.entries(refused_files).map(refusedFile),
  ];
}

const showAll = () =>
  h("a.button", { href: link("", { status: "Failing" }) }, "Show failing rules");

function absentNode({ id, host, state, pending, path }) {
  const holds = pending ? `, and holds ${plural(pending, "message")}` : "";
  const drain = [h("code", "ruleweir drain"), " on its state directory, ", h("code", path), "."];
  const title = `Node ${id} on ${host} is ${state}${holds}`;
  return notice(pending ? "bad" : "warn", title, ["Start it, or run ", drain], null, id);
}

function sharedProblem({ problem, count, rules }) {
  const names = rules.map((name, at) => [at > 0 && ", ", ruleName(name)]);
  const rest = count > rules.length && ` and ${number(count - rules.length)} more`;
  const title = `${plural(count, "rule")} have the same problem`;
  return notice("bad", title, [sentence(problem), "\n", names, rest], showAll(), problem);
}

function failingRule(rule) {
  const { name, file, books, problem } = rule;
  const edit =
    isAdmin() && !file && h("a.button", { href: link("editor", { rule: name }) }, "Edit");
  const fixes = [retryParked(rule), runNow(rule), rule.can_resume && pauseOrResume(rule), edit];
  const parked = books.parked > 0 && ` has ${plural(books.parked, "message")} parked`;
  return notice("bad", [ruleName(name), parked], sentence(problem), fixes, name);
}

const refusedFile = ([path, why]) =>
  notice("warn", ["A rule file is refused: ", path], why, null, path);
