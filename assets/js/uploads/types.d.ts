// The box that takes logits. See lib/types.d.ts.

/** The visitor's answers to what a file leaves open, such as its shape. */
type ReadingHints = Record<string, string | boolean | null>;
interface LogitsInputState {
  text: string;
  /** The chosen file's name. Its bytes do not survive a reload. */
  file: string | null;
  /** The name under which the server keeps the numbers, once they are sent. */
  key: string | null;
  hints: ReadingHints;
}
type LogitsInput = ReturnType<typeof import("./logits_input.js").logitsInput>;
