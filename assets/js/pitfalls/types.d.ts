// The Pitfalls tab's state and routes. See lib/types.d.ts.

interface LessonTitle {
  id: string;
  title: string;
}
interface LessonContents {
  /** A teacher's. */
  own: LessonTitle[];
  basics: LessonTitle[];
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
/** Every text is HTML. */
interface LessonQuestion {
  text: string;
  answer: string;
  choices: string[];
  /** The places of the right choices. */
  right: number[];
}
interface Lesson extends LessonTitle {
  kind: "sampler" | "loop" | "surprise";
  fix: string;
  report: string | null;
  html: { lesson: string; why: string; spot_it: string };
  question: LessonQuestion | null;
  prompt: string;
  chat: boolean;
  sliders: string[];
  dial: LessonDial | null;
  /** The dial's value is added to every logit. */
  shifts: boolean;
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
  /** Why the bug does not show, and a model or other choices with which it would. */
  hidden: { by: string; why: string; offer: string | null; choices: LessonChoices | null } | null;
}
interface LessonText {
  side: number;
  prompt: string;
  written: string;
  note: string;
  done: boolean;
}
interface WrittenText {
  prompt: string;
  parts: { text: string; is_repeat: boolean }[];
  note: string;
}
/** What the tab keeps over a reload. Each record is by lesson. */
interface LessonState {
  model?: string;
  borrowed: Record<string, string>;
  choices: Record<string, LessonChoices>;
  values: Record<string, ExperimentChoices>;
  /** The place of the chosen answer, or null if the question was skipped. */
  votes: Record<string, number | null>;
  solved: Record<string, boolean>;
}
/** What the tab does for the open lesson. */
interface LessonHost {
  state: LessonState;
  model(): string;
  /** Use another model for this lesson alone. */
  borrow(name: string): Promise<void>;
  save(): void;
  /** Go past the question, since the visitor has moved a control. */
  reveal(): void;
}
interface LessonView {
  element: HTMLElement;
  /** Ask the server for everything that it shows. */
  update(): void;
  close(): void;
}

interface Routes {
  "pitfalls/contents": Route<NoRequest, LessonContents>;
  "pitfalls/lesson": Route<{ lesson: string }, Lesson | MarkdownLesson>;
  "pitfalls/compare": Route<LessonRequest, LessonResult>;
  "pitfalls/texts": Route<LessonRequest, LessonText>;
}
interface StoredState {
  pitfalls: Partial<LessonState>;
}
interface TabMessages {
  pitfalls: { lesson: string };
}
