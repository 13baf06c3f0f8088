// Keeps a live page up to date. Only the parts that have changed are replaced, so typing and focus stay.
const main = document.querySelector("main");
const served = (part) => part.outerHTML.replace(/name="once" value="\w*"/g, "");
const answer = () => main.querySelector(".answer").textContent;
const isWaiting = main.dataset.stamp === "waiting";
const pause = isWaiting ? 500 : 1500;
let parts = new Map([...main.children].map((part) => [part, served(part)]));

function update(fresh) {
  const unused = new Map([...parts].map(([part, html]) => [html, part]));
  const next = new Map();
  for (const part of [...fresh.children]) {
    const html = served(part);
    next.set(unused.get(html) ?? part, html);
    unused.delete(html);
  }
  const before = answer();
  for (const part of parts.keys()) if (!next.has(part)) part.remove();
  [...next.keys()].forEach((part, place) => {
    if (main.children[place] !== part) main.insertBefore(part, main.children[place] ?? null);
  });
  parts = next;
  // A screen reader hears of a new state, and not of each new number.
  const words = (text) => text.replace(/[\d.,]+/g, "");
  if (words(answer()) !== words(before)) document.querySelector("#news").textContent = answer();
}

let isLeaving = false;
addEventListener("submit", () => (isLeaving = true));
addEventListener("pageshow", () => (isLeaving = false));

async function poll() {
  if (!document.hidden && !isLeaving) {
    const response = await fetch(location.href, { headers: { "X-Poll": "1" } }).catch(() => null);
    document.querySelector("#lost").hidden = isLeaving || (response !== null && response.status !== 403);
    const html = await response?.text().catch(() => "");
    const fresh = html && new DOMParser().parseFromString(html, "text/html").querySelector("main");
    if (fresh && !isLeaving) {
      if (response.redirected) return location.replace(response.url);
      if (fresh.dataset.stamp !== main.dataset.stamp || !("live" in fresh.dataset)) {
        // Once a job has moved on, what was said of an earlier step is dropped.
        return isWaiting ? location.reload() : location.replace(location.pathname);
      }
      update(fresh);
    }
  }
  setTimeout(poll, pause);
}

if ("live" in main.dataset) setTimeout(poll, pause);
