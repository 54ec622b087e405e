// The Pitfalls tab's state and routes. See lib/types.d.ts.

interface LessonTitle {
  id: string;
  title: string;
}
interface LessonContents {
  course: LessonTitle[];
  reference: Record<string, LessonTitle[]>;
}
/** A slider for the size of the bug itself, such as the number of softmaxes. */
interface LessonDial {
  label: string;
  help: string;
  low: number;
  high: number;
  start: number;
  both_sides: boolean;
}
interface LessonVariant {
  name: string;
  description: string;
  settings: Settings;
  explore: Sampler | null;
  diff: [mark: "-" | "+" | " ", line: string][];
  probe: string;
}
interface Lesson extends LessonTitle {
  kind: string;
  fix: string;
  report: string | null;
  html: { lesson: string; question: string; answer: string; why: string; spot_it: string };
  prompt: string;
  chat: boolean;
  sliders: string[];
  dial: LessonDial | null;
  variants: LessonVariant[];
}
/** What the visitor has set in one lesson. */
interface LessonChoices {
  variant: string;
  prompt: string;
  settings: Settings;
  amount: number | null;
}
type LessonRequest = LessonChoices & { lesson: string; model: string };
interface LessonTable {
  title: string;
  header: string[];
  rows: string[][];
  marked_column: number | null;
}
interface LessonResult {
  sides?: { title: string; axis: string; facts: string; spoken: string; is_right: boolean; figure: Figure }[];
  damage?: { share: string; meaning: string };
  table?: LessonTable | null;
  /** Why the bug does not show, and a model on which it would. */
  hidden: { by: string; why: string; offer: string | null } | null;
}
interface LessonText {
  side: number;
  prompt: string;
  written: string;
  note: string;
}

interface Routes {
  "pitfalls/contents": Route<NoRequest, LessonContents>;
  "pitfalls/lesson": Route<{ lesson: string }, Lesson>;
  "pitfalls/compare": Route<LessonRequest, LessonResult>;
  "pitfalls/texts": Route<LessonRequest, LessonText>;
}
interface StoredState {
  pitfalls: { model?: string; borrowed?: Record<string, string>; choices?: Record<string, LessonChoices> };
}
interface TabMessages {
  pitfalls: { lesson: string };
}
