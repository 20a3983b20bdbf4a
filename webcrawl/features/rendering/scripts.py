"""The JavaScript that runs in each page."""

#: Runs before the page's own scripts.
PREPARE = """(() => {
  // Frames are drawn in real time, which hardly passes while the page's clock runs ahead.
  window.requestAnimationFrame = (step) => setTimeout(() => step(performance.now()), 16);
  window.cancelAnimationFrame = (id) => clearTimeout(id);
  window.requestIdleCallback = (step) =>
    setTimeout(() => step({ didTimeout: false, timeRemaining: () => 50 }), 16);
  window.cancelIdleCallback = (id) => clearTimeout(id);
  window.open = () => null;
  window.print = () => {};
  const attach = Element.prototype.attachShadow;
  Element.prototype.attachShadow = function (options) {
    return attach.call(this, { ...options, mode: "open" });
  };
})()"""

#: Gives the page as HTML, cut at `limit` characters, or null if it is no longer that page.
SNAPSHOT = """([url, destinations, limit]) => {
  if (!location.protocol.startsWith("http")) return null;
  // In a document with no window, copies run no constructors and load nothing.
  const inert = document.implementation.createHTMLDocument("");
  const flatten = (node) => {
    const copy = inert.importNode(node, node.localName === "template");
    const slotted = node.assignedNodes?.() ?? [];
    for (const child of slotted.length ? slotted : (node.shadowRoot ?? node).childNodes) {
      copy.appendChild(flatten(child));
    }
    return copy;
  };
  const root = flatten(document.documentElement);
  const add = (parent, name, href) => {
    const element = inert.createElement(name);
    element.setAttribute("href", href);
    (root.querySelector(parent) ?? root).prepend(element);
  };
  // pushState moves what relative links are relative to.
  if (document.baseURI.split("#")[0] !== url.split("#")[0]) add("head", "base", document.baseURI);
  if (document.characterSet !== "UTF-8") {
    // A query is sent in the page's own encoding, which the copy loses.
    const resolver = document.createElement("a");
    for (const link of root.querySelectorAll("a[href*='?']")) {
      resolver.href = link.getAttribute("href");
      link.setAttribute("href", resolver.href);
    }
    for (const meta of root.querySelectorAll("meta[charset], meta[content*='charset=' i]")) {
      meta.remove();
    }
  }
  for (const destination of destinations) add("body", "a", destination);
  return ("<!DOCTYPE html>" + root.outerHTML).slice(0, limit).toWellFormed();
}"""
