// The files, partitions, freshness and rescued fields of a dataset or table.

import { h } from "../dom.js";
import { bytes, dateTime, number, plural } from "../words.js";
import { figure, moment, none, table } from "./blocks.js";

const named = (head) => ({ head, class: "lead", cell: (one) => h("span.mono", one.name) });
const count = (head, cell) => ({ head, class: "number", cell });
const SIZE = count("Size", (one) => bytes(one.size));
const FILES = [
  named("File"),
  count("Rows", (file) => (file.rows === null ? none() : number(file.rows))),
  SIZE,
  count("Written", (file) => moment(file.written_at)),
];
const PARTITIONS = [named("Partition"), count("Files", (one) => number(one.files)), SIZE];
const RESCUED = [named("Field"), count("Values", (one) => number(one.count))];

export function contentsView(contents) {
  const { location, files, size, partitions, latest_files: latest } = contents;
  const where = h("p.muted.location", "In ", h("code", location));
  if (!files) return [where, h("p.padded.muted", "It has no files yet.")];
  const written = latest.map((file) => file.written_at).filter(Boolean);
  const freshest = written.sort((a, b) => Date.parse(b) - Date.parse(a))[0];
  const rescued = Object.entries(contents.rescued).map(([name, count]) => ({ name, count }));
  const among = `in the latest ${latest.length === 1 ? "file" : plural(latest.length, "file")}`;
  const some = contents.latest_partitions;
  return [
    where,
    h(
      "dl.figures.across",
      { "aria-label": "Contents" },
      figure("Files", number(files), bytes(size)),
      figure("Partitions", partitions ? number(partitions) : "–", !partitions && "none"),
      figure("Last written", moment(freshest), freshest && dateTime(freshest)),
      figure("Rescued fields", number(rescued.length), among, rescued.length > 0 && "warn"),
    ),
    rescued.length > 0 &&
      section("Rescued fields", "Their values fit no column.", RESCUED, rescued),
    latest.length > 0
      ? section("Latest files", "", FILES, latest)
      : h("p.padded.muted.section", "Other rules wrote all of these files."),
    some.length > 0 &&
      section(
        "Partitions",
        some.length < partitions && `The last ${some.length} by name.`,
        PARTITIONS,
        some,
      ),
  ];
}

const section = (title, note, columns, items) =>
  h(
    "div.section.contents",
    h("div.padded.row", h("h3", title), h("span.muted", note)),
    table(title, columns, items, (one) => one.name),
  );
