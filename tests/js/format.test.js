import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { percent } from "../../assets/js/lib/format.js";

test("a percentage is rounded as Python's tests require", () => {
  const cases = JSON.parse(readFileSync(new URL("../sampling/percentages.json", import.meta.url), "utf8"));
  for (const [prob, text] of cases) assert.equal(percent(prob), text);
});
