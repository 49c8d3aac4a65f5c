// What is on show lives in the address, as in `#waiting?queue=root.ml&pod=ml/train-1`: it can be shared,
// and the Back button works.

export function currentRoute() {
  const [view, query] = location.hash.slice(1).split("?");
  return { ...Object.fromEntries(new URLSearchParams(query)), view: view || "overview" };
}

export function address({ view, ...options }) {
  const query = String(new URLSearchParams(Object.entries(options).filter(([, value]) => value)));
  return query ? `#${view}?${query}` : `#${view}`;
}

/** Change some options, with no new entry in the browser's history. */
export function adjust(changes) {
  history.replaceState(null, "", address({ ...currentRoute(), ...changes }));
  dispatchEvent(new Event("hashchange"));
}

/** The present route, with this panel in place of the one that is open. */
export const withPanel = (panel) => ({ ...currentRoute(), pod: "", node: "", ...panel });
export const closePanel = () => adjust(withPanel({}));
