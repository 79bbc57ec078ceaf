// How far each page was scrolled, kept in its entry of the history for Back and for a reload.

import { debounced } from "./live.js";

const PATIENCE_MS = 5000;
let wanted = null;

// The browser would restore it before the page's data has come.
history.scrollRestoration = "manual";

const save = () => wanted || history.replaceState({ ...history.state, top: scrollY }, "");
// Some browsers refuse a page that rewrites its history too often.
addEventListener("scroll", debounced(200, save));
addEventListener("click", save, { capture: true });
addEventListener("beforeunload", save);
for (const own of ["wheel", "touchstart", "keydown", "pointerdown"]) {
  addEventListener(own, () => (wanted = null), { passive: true });
}

/** Call this when another entry of the history takes over. */
export function enterPage() {
  wanted = { top: history.state?.top ?? 0, until: performance.now() + PATIENCE_MS };
}

/** Call this after each drawing, since the page may only now be long enough. */
export function restorePosition() {
  if (!wanted) return;
  scrollTo(0, wanted.top);
  if (Math.abs(scrollY - wanted.top) < 1 || performance.now() > wanted.until) wanted = null;
}
