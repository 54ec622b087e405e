// Runs in the page. For each act: the milliseconds until the chart is redrawn and laid out, and until that is painted.
async ({ kind, times }) => {
  const chart = document.querySelector("[data-testid=candidates]");
  const slider = document.querySelector("input[type=range][aria-label=temperature]");
  const step = [...document.querySelectorAll("button")].find((button) => button.textContent === "Step");
  const drag = (turn) => {
    slider.value = 0.5 + ((turn * 37) % 100) / 100;
    slider.dispatchEvent(new Event("input", { bubbles: true }));
  };
  let onRedraw;
  const observer = new MutationObserver(() => onRedraw?.());
  observer.observe(chart, { subtree: true, childList: true, characterData: true });
  const results = [];
  for (let turn = 0; turn < times; turn++) {
    const pause = kind === "step" ? 250 : 60; // Steps come at a person's pace, so the server is idle between them.
    await new Promise((resolve) => setTimeout(resolve, pause + ((turn * 7) % 17))); // At every phase of a frame.
    const redrawn = new Promise((resolve) => (onRedraw = resolve));
    const start = performance.now();
    if (kind === "slider") drag(turn);
    else step.click();
    await redrawn;
    chart.querySelector(".bar").getBoundingClientRect(); // Makes the browser lay it out now.
    const drawnAt = performance.now();
    await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    results.push([drawnAt - start, performance.now() - start]);
  }
  observer.disconnect();
  return results;
};
