// The run tree. Expected values are worked out by hand.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { holdsWork, Run } from "../../assets/js/explore/run.js";

const WARM = { settings: { temperature: 0.8, seed: 7 }, bugs: [] };
const COLD = { settings: { temperature: 0.1, seed: 9 }, bugs: [] };

/** The prompt 10 11 as nodes 0 and 1, and then these tokens. Token 20 is drawn by the number 0.2, 30 by 0.3... */
function runOf(...written) {
  const run = Run.begin({
    model: { name: "tiny", vocab_size: 100 },
    prompt: { text: "a b", chat: false },
    ids: [10, 11],
    labels: { 10: "a", 11: "·b" },
    sampler: WARM,
    top: 10,
    scale: "prob",
  });
  for (const id of written) draw(run, id);
  return run;
}

const draw = (run, id, at = run.selected, sampler = WARM) => run.write(at, { id, number: id / 100 }, sampler);
const parents = (run) => run.saved.nodes.map((node) => node.parent);
const sample = () => JSON.parse(readFileSync(new URL("../samples/run-v1.json", import.meta.url), "utf8"));

test("a new run is its prompt, with the next position selected", () => {
  const run = runOf();
  assert.deepEqual(run.text(), { model: "tiny", ids: [10, 11], prompt_length: 2 });
  assert.deepEqual([run.selected, holdsWork(run.saved), run.label(11), run.label(99)], [2, false, "·b", "#99"]);
});

test("a drawn token records its random number, and a forced one has none", () => {
  const run = runOf(20);
  run.write(3, { id: 30, label: "c", number: null, rating: { prob: 0.25, surprisal: 2, rank: 3 } }, WARM);
  assert.deepEqual(run.saved.nodes.slice(2), [
    { id: 20, parent: 1, how: "drawn", number: 0.2, sampler: 0 },
    { id: 30, parent: 2, how: "forced", sampler: 0, prob: 0.25 },
  ]);
  assert.deepEqual([run.selected, holdsWork(run.saved), run.label(30)], [4, true, "c"]);
});

test("the random number 0 is a draw", () => {
  assert.deepEqual(runOf(0).draws(), [{ position: 2, number: 0, seed: 7 }]);
});

test("another token at an earlier position starts a branch and keeps the old text", () => {
  const run = runOf(20, 30, 40);
  draw(run, 50, 3);
  assert.deepEqual(parents(run), [-1, 0, 1, 2, 3, 2]);
  assert.deepEqual([run.text().ids, run.selected], [[10, 11, 20, 50], 4]);
  assert.deepEqual(run.pathTo(4), [0, 1, 2, 3, 4]);
});

test("a branch inside the prompt shortens the prompt", () => {
  const run = runOf(20);
  draw(run, 30, 1);
  assert.deepEqual(run.text(), { model: "tiny", ids: [10, 30], prompt_length: 1 });
});

test("the same draw again makes no branch, and the text after it stays in view", () => {
  const run = runOf(20, 30);
  draw(run, 20, 2);
  assert.deepEqual([parents(run), run.text().ids, run.selected], [[-1, 0, 1, 2], [10, 11, 20, 30], 3]);
});

test("the same token chosen another way replaces a last token, but branches where text follows", () => {
  const run = runOf(20, 30);
  run.write(3, { id: 30 }, WARM);
  assert.deepEqual([parents(run), run.nodeAt(3).how], [[-1, 0, 1, 2], "forced"]);
  draw(run, 20, 2, COLD);
  assert.deepEqual(parents(run), [-1, 0, 1, 2, 1]);
  assert.deepEqual([run.saved.nodes[2].sampler, run.saved.nodes[4].sampler], [0, 1]);
});

test("forcing the prompt's last token does not overwrite the prompt", () => {
  const run = runOf();
  run.write(1, { id: 11, label: "·b" }, WARM);
  assert.deepEqual(
    run.saved.nodes.map((node) => node.how),
    ["prompt", "prompt", "forced"],
  );
});

test("back takes the last token out of view, and stepping again reuses its node", () => {
  const run = runOf(20, 30);
  run.back();
  assert.deepEqual([run.text().ids, run.selected, run.saved.nodes.length], [[10, 11, 20], 3, 4]);
  draw(run, 30);
  assert.deepEqual([run.text().ids, run.saved.nodes.length], [[10, 11, 20, 30], 4]);
});

test("back in the prompt or the middle of the text only moves the selection", () => {
  const [prompt, middle] = [runOf(), runOf(20, 30)];
  for (let presses = 0; presses < 3; presses++) prompt.back();
  assert.deepEqual([prompt.text().ids, prompt.selected], [[10, 11], 0]);
  middle.select(3);
  middle.back();
  assert.deepEqual([middle.text().ids, middle.selected], [[10, 11, 20, 30], 2]);
});

test("the selection stays between the first token and the next position", () => {
  const run = runOf(20);
  run.select(-1);
  assert.equal(run.selected, 0);
  run.select(9);
  assert.equal(run.selected, 3);
});

test("going to a node in view keeps the text", () => {
  const run = runOf(20, 30);
  draw(run, 40, 3);
  run.goTo(2);
  assert.deepEqual([run.text().ids, run.selected], [[10, 11, 20, 40], 2]);
});

test("going to another branch shows the newest text through it", () => {
  const run = runOf(20, 30); // nodes 2 and 3
  draw(run, 40, 3); // node 4, a later alternative to node 3
  draw(run, 50, 2); // node 5, which takes node 2 out of view
  run.goTo(2);
  assert.deepEqual([run.text().ids, run.selected], [[10, 11, 20, 40], 2]);
});

test("a request about a position has the tokens before it, and its own token and number", () => {
  const expected = { model: "tiny", ids: [10, 11, 20], prompt_length: 2, ...WARM, top: 10, scale: "prob" };
  assert.deepEqual(runOf(20, 30).place(3), { ...expected, token: 30, number: 0.3 });
  assert.deepEqual(runOf(20).place(), { ...expected, token: undefined, number: undefined });
});

test("each sampler is stored once, as a copy, and each draw keeps its own seed", () => {
  const run = runOf(20);
  const cold = structuredClone(COLD);
  draw(run, 30, 3, cold);
  cold.settings.seed = 1;
  run.write(4, { id: 40 }, WARM);
  assert.deepEqual(run.saved.samplers, [WARM, COLD]);
  assert.deepEqual(run.draws(), [
    { position: 2, number: 0.2, seed: 7 },
    { position: 3, number: 0.3, seed: 9 },
  ]);
});

test("a version 1 file opens with both of its branches", () => {
  const run = new Run(sample(), {});
  assert.deepEqual([run.text().ids, run.selected], [[1212, 318, 257, 1332, 286, 1771, 262], 5]);
  run.goTo(5);
  assert.deepEqual([run.text().ids, run.selected], [[1212, 318, 257, 1332, 286, 262, 2785], 5]);
});

test("the same choices save as the version 1 file", () => {
  const { format, version, ...expected } = sample(); // The server adds these two.
  const { model: name, vocab_size, prompt, sampler, samplers, nodes } = sample();
  const ids = [1212, 318, 257, 1332];
  const run = Run.begin({ model: { name, vocab_size }, prompt, ids, labels: {}, sampler, top: 10, scale: "prob" });
  [4, 5, 6, 5, 6].forEach((position, turn) => {
    const { id, number, prob, sampler: index } = nodes[4 + turn];
    run.write(position, { id, number, rating: { prob } }, samplers[index]);
  });
  run.select(5);
  assert.deepEqual(JSON.parse(JSON.stringify(run.saved)), expected);
});

test("an earlier reply keeps the constraint that it was written under, and follows the other settings", () => {
  const run = runOf(20, 30);
  run.saved.nodes.push({ id: 12, parent: 3, how: "prompt" }, { id: 13, parent: 4, how: "prompt" });
  run.saved.leaf = 5;
  run.saved.sampler = { settings: { top_k: 3, regex: "a+" }, bugs: [] };
  draw(run, 40, 6, run.saved.sampler);
  for (const position of [2, 3, 4]) assert.deepEqual(run.place(position).settings, { top_k: 3 });
  for (const position of [6, 7]) assert.deepEqual(run.place(position).settings, { top_k: 3, regex: "a+" });
  run.saved.samplers[0].settings.choices = ["yes"];
  assert.deepEqual(run.place(3).settings, { top_k: 3, choices: ["yes"] });
});
