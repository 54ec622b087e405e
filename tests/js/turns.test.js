// A run as a conversation. The ids are made up: 1 opens a turn, 2 closes it, and 3 is reasoning that the template drops.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Run } from "../../assets/js/explore/run.js";
import { firstMessages, isTemplateToken, turnsInView } from "../../assets/js/explore/turns.js";

const SAMPLER = { settings: { seed: 7 }, bugs: [] };
const turn = (role, content, start, end) => ({ role, content, start, end });
const QUESTION = turn("user", "a", 1, 2);
const templateOf = (run) => run.path.flatMap((_, position) => (isTemplateToken(run, position) ? [position] : []));

/** The question 10, the reply 20 and its end, and the answer 30. */
function answered(firstIds, kept) {
  const turns = [QUESTION, turn("assistant", "", firstIds.length, firstIds.length)];
  const prompt = { text: "a", chat: true };
  const run = Run.begin({ model: { name: "tiny" }, prompt, ids: firstIds, turns, labels: {}, sampler: SAMPLER });
  for (const id of [20, 2]) run.write(run.selected, { id, number: 0.5 }, SAMPLER);
  const later = [turn("assistant", "b", 4, 5), turn("user", "c", 7, 8), turn("assistant", "", 10, 10)];
  run.answer({ ids: [1, 10, 2, 1, 20, 2, 1, 30, 2, 1], kept, turns: [QUESTION, ...later], labels: {} }, run.saved.leaf);
  return run;
}

test("each reply's prompt is everything before that reply", () => {
  const run = answered([1, 10, 2, 1], 6);
  run.write(10, { id: 40 }, SAMPLER);
  assert.deepEqual([run.promptLength(5), run.promptLength(8), run.promptLength()], [4, 8, 10]);
  assert.deepEqual(run.writtenEnds(), [6, 11]);
  assert.deepEqual(templateOf(run), [0, 2, 3, 6, 8, 9]);
});

test("a rewritten reply branches off, and taking the answer back returns to the old one", () => {
  const run = answered([1, 10, 2, 1, 3], 4);
  assert.deepEqual(run.text().ids, [1, 10, 2, 1, 20, 2, 1, 30, 2, 1]);
  assert.deepEqual(templateOf(run), [0, 2, 3, 5, 6, 8, 9]);
  assert.equal(run.unanswer(), "c");
  assert.deepEqual(run.text().ids, [1, 10, 2, 1, 3, 20, 2]);
});

test("a branch belongs to the message that it starts in, and to none if it starts in the template", () => {
  const roles = [7, 4, 3].map((position) => {
    const run = answered([1, 10, 2, 1], 6);
    run.write(position, { id: 50 }, SAMPLER);
    return turnsInView(run)?.map(({ role }) => role[0]);
  });
  assert.deepEqual(roles, [["u", "a", "u"], ["u", "a"], undefined]);
});

test("the present constraint is for the reply in view, and follows it into an earlier reply", () => {
  const run = answered([1, 10, 2, 1], 6);
  run.saved.samplers[0] = { settings: { seed: 7, regex: "b" }, bugs: [] };
  run.saved.sampler = { settings: { seed: 7, choices: ["yes"] }, bugs: [] };
  const constraints = (...positions) => positions.map((at) => Object.keys(run.samplerAt(at).settings).at(1));
  assert.equal(run.followReply(), false);
  assert.deepEqual(constraints(1, 4, 7, 10), [undefined, "regex", undefined, "choices"]);

  run.write(7, { id: 50 }, run.samplerAt(7)); // Into the user's message, whose reply will get the present constraint.
  assert.equal(run.followReply(), false);
  assert.deepEqual([constraints(8), run.saved.sampler.settings.choices], [[undefined], ["yes"]]);

  run.write(4, { id: 21, number: 0.9 }, run.samplerAt(4));
  assert.equal(run.followReply(), true);
  assert.deepEqual(run.saved.sampler.settings, { seed: 7, regex: "b" });
});

test("the first prompt takes the words that the turns have", () => {
  const prompt = { text: "a", chat: true, system: "s", reply: "So" };
  const turns = [turn("system", "t"), turn("user", "z"), turn("assistant", "So it is"), turn("user", "c")];
  assert.deepEqual(firstMessages(prompt, turns), { text: "z", chat: true, system: "t", reply: "So" });
  assert.equal(firstMessages(prompt, turns.with(2, turn("assistant", "No"))).reply, undefined);
});

test("a reply that is encoded again keeps its constraint at its start", () => {
  const run = answered([1, 10, 2, 1, 3], 4);
  run.saved.samplers[0] = { settings: { seed: 7, regex: "b" }, bugs: [] };
  assert.equal(run.nodeAt(4).how, "prompt");
  assert.deepEqual([run.samplerAt(4).settings.regex, run.samplerAt(5).settings.regex], ["b", undefined]);
});
