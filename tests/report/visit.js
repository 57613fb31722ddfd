// Added to a page by test_pages.py: uses it as a reader would, and leaves what it saw as JSON.
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const nameOf = (line) => line.querySelector("bdi").textContent;
const seen = { titles: all("h2").map((h) => h.textContent), paths: {} };
seen.marks = Object.fromEntries(
  ["removed", "fails"].map((kind) => [kind, all(`.line.${kind}`).map(nameOf)]));
seen.differing = all("rect.bad").map((rect) => rect.textContent);
seen.elements = all("main *").length;
seen.injected = all("img, marquee").length;

const list = document.querySelector(".list");
list.scrollTop = list.scrollHeight;
list.dispatchEvent(new Event("scroll"));
seen.last = nameOf(all(".line").at(-1));
for (const name of all(".line:not(.port)").slice(-6).map(nameOf)) {
  const axes = () => all(".axis", all(".line").find((line) => nameOf(line) === name));
  for (const axis of axes().keys()) {
    axes()[axis].click();
    seen.paths[`${name}:${axis}`] = all(".line").flatMap((line) =>
      all(".axis", line).flatMap((button, i) => (button.classList.length > 1 ? [`${nameOf(line)}:${i}`] : [])));
  }
}
window.parent.postMessage([window.name, seen], "*");
