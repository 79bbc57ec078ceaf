// The console's own addresses. Names go in the query, where any text is safe.

export function link(page, query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return `#/${page}${given && `?${given}`}`;
}

export const ruleLink = (name, tab) => link("rule", { name, tab });

export function here() {
  const [, page, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
  return { page, query: Object.fromEntries(new URLSearchParams(query)) };
}

/** So that a reload or a copied address shows the same, with no new step in the history. */
export const remember = (address) => history.replaceState(history.state, "", address);

/** Changes these parts of the present address. One that is empty is left out. */
export function rememberQuery(changes) {
  const { page, query } = here();
  remember(link(page, { ...query, ...changes }));
}

/** Resolves once that page has taken over. */
export function go(address) {
  if (location.hash === address) return Promise.resolve();
  location.hash = address;
  return new Promise((resolve) => addEventListener("hashchange", resolve, { once: true }));
}
