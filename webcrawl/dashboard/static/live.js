// Keeps a page up to date, and reads the charts out under the pointer. The server draws everything.
"use strict";

const SECONDS_BETWEEN = 2;
const SECONDS_WHILE_WORKING = 0.5;
let pointer = null;

function readOut() {
  const charts = document.querySelector(".charts");
  if (!charts) return;
  const times = charts.dataset.times.split("|").slice(0, -1);
  const plot = pointer && document.elementFromPoint(pointer.x, pointer.y)?.closest(".plot svg");
  let point = times.length - 1;
  if (plot) {
    const box = plot.getBoundingClientRect();
    point = Math.min(Math.floor(((pointer.x - box.left) / box.width) * times.length), point);
  }
  const cursor = plot && times.length ? `M${((point + 0.5) * 1000) / times.length},0V100` : "";
  for (const path of charts.querySelectorAll(".cursor")) path.setAttribute("d", cursor);
  for (const time of charts.querySelectorAll("time")) time.textContent = cursor && times[point];
  for (const value of charts.querySelectorAll("[data-readings]")) {
    value.textContent = value.dataset.readings.split("|")[point] ?? "–";
  }
}

function isInUse(region) {
  const selection = getSelection();
  return (
    (!selection.isCollapsed && region.contains(selection.anchorNode)) ||
    region.matches(":active") ||
    [...region.querySelectorAll("video")].some((video) => !video.paused)
  );
}

// What the reader has opened stays open, and the keyboard keeps its place.
function replace(region, fresh) {
  const stops = () => [...region.querySelectorAll("a, summary, button")];
  const focused = stops().indexOf(document.activeElement);
  const opened = [...region.querySelectorAll("details[open]")].map((details) => details.id);
  for (const details of fresh.querySelectorAll("details")) details.open = opened.includes(details.id);
  if (region.isEqualNode(fresh)) return;
  region.replaceChildren(...fresh.childNodes);
  stops()[focused]?.focus({ preventScroll: true });
}

// Returns whether there is more to come.
async function refresh() {
  const regions = [...document.querySelectorAll("[data-live]")];
  if (document.hidden || regions.some(isInUse)) return true;
  const response = await fetch(location.href, { headers: { "X-Refresh": "1" } });
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const region of regions) replace(region, page.getElementById(region.id));
  readOut();
  return page.body.hasAttribute("data-refresh");
}

async function keepRefreshing() {
  const offline = document.getElementById("offline");
  for (let more = document.body.hasAttribute("data-refresh"); more; ) {
    const seconds = document.querySelector(".working") ? SECONDS_WHILE_WORKING : SECONDS_BETWEEN;
    await new Promise((wake) => setTimeout(wake, seconds * 1000));
    try {
      more = await refresh();
      offline.hidden = true;
    } catch {
      offline.hidden = false;
    }
  }
}

for (const kind of ["pointermove", "pointerdown"]) {
  addEventListener(kind, (event) => {
    pointer = { x: event.clientX, y: event.clientY };
    readOut();
  });
}
addEventListener("click", (event) => {
  const url = event.target.dataset?.open;
  if (url) open(url, "_blank", "noopener,noreferrer");
});
keepRefreshing();
