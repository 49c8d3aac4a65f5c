// Views describe the page with `h`, and `patch` changes only what differs. So focus, scroll and selected text
// outlive an update. Strings become text nodes and nothing else: no markup is ever parsed.

const SVG = "http://www.w3.org/2000/svg";
const SVG_TAGS = new Set(["svg", "path"]);
const DIRECTION_MARKS = /[\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]/g;
const described = new WeakMap();

/** `h("td.number", {title}, ...children)`. A `key` ties a row to its element when rows move. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const props = children[0]?.constructor === Object ? children.shift() : {};
  return new Description(tag, { ...props, class: [...classes, props.class].filter(Boolean).join(" ") }, children);
}

class Description {
  constructor(tag, { key, ...props }, children) {
    Object.assign(this, { tag, key, props, children });
  }
}

export function patch(parent, ...children) {
  const spare = new Map([...parent.childNodes].map((node) => [described.get(node)?.id ?? node, node]));
  const seen = new Map();
  const nodes = children
    .flat(Infinity)
    .filter((child) => child || child === 0)
    .map((child) => {
      const kind = `${child.tag} ${child.key}`;
      seen.set(kind, (seen.get(kind) ?? 0) + 1);
      const id = `${seen.get(kind)} ${kind}`;
      const node = spare.get(id) ?? create(child);
      spare.delete(id);
      update(node, child);
      described.set(node, { id, props: child.props });
      return node;
    });
  for (const node of spare.values()) node.remove();
  arrange(parent, nodes);
}

function create({ tag }) {
  if (!tag) return document.createTextNode("");
  return SVG_TAGS.has(tag) ? document.createElementNS(SVG, tag) : document.createElement(tag);
}

function update(node, child) {
  if (!child.tag) {
    // A tenant's name must not reverse the text around it, so such marks are spelled out.
    const text = String(child).replace(DIRECTION_MARKS, (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, "0")}`);
    if (node.textContent !== text) node.textContent = text;
    return;
  }
  const before = described.get(node)?.props ?? {};
  patch(node, child.children);
  for (const name of Object.keys({ ...before, ...child.props })) {
    const value = child.props[name];
    if (value === before[name]) continue;
    if (name.startsWith("on") || name === "value") node[name] = value;
    else if (name.startsWith("--")) node.style.setProperty(name, value ?? "");
    else if (value === undefined || value === false || value === "") node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
}

// Moving an element drops its focus and selection, so the one in use stays and the others move round it.
function arrange(parent, nodes) {
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next || (node.parentNode && isInUse(node))) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function isInUse(node) {
  return node.contains(document.activeElement) || node.contains(getSelection().anchorNode);
}
