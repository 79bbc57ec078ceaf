// The editor's unapplied texts, for a page whose session has ended.

import { h } from "../dom.js";
import { editedDrafts } from "../drafts.js";
import { card } from "./blocks.js";
import { copyButton } from "./feedback.js";

export function unsavedTexts() {
  return editedDrafts().map(({ name, text }) =>
    card(
      name ? `Your text of “${name}”` : "Your new rule",
      copyButton(text),
      h(
        "div.padded.stack",
        h("p.muted", "It is not applied. Keep this tab open, and it goes on once you sign in."),
        h("pre", { tabindex: 0 }, text),
      ),
    ),
  );
}
