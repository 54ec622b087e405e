// A run as a conversation. The ids are made up: 1 opens a turn, 2 closes it, and 3 is reasoning that the template drops.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Run } from "../../assets/js/explore/run.js";
import { isTemplateToken, turnsInView } from "../../assets/js/explore/turns.js";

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
  assert.deepEqual(run.written().flat(), [4, 6, 10, 11]);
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
