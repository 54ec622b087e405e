// A control that changes under the pointer gets the second click of a double-click, which was not meant for it.

let clicks = 0;
document.addEventListener("click", (event) => (clicks = event.detail), { capture: true });
document.addEventListener("keydown", () => (clicks = 0), { capture: true });

/** Whether the event now being handled is a later click of a double-click. */
export const isRepeatedClick = () => clicks > 1;
