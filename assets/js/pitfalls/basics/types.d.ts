// Markdown lessons and their routes. See lib/types.d.ts.

type LessonPanel = "tokens" | "softmax" | "candidates" | "draw" | "text";
interface MarkdownLesson extends LessonTitle {
  kind: "markdown";
  /** The model that it was written for. */
  model: string | null;
  question: LessonQuestion | null;
  html: { text: string; challenge: string; hint: string };
  prompt: string;
  chat: boolean;
  controls: string[];
  /** Where the seed and the sliders start. */
  values: Record<string, number>;
  own_sliders: Record<
    string,
    { label: string; help: string; step: number; range: { low: number; high: number; whole: boolean } }
  >;
  panels: LessonPanel[];
  /** Its text has a set length, and comes with the chart. */
  has_steps: boolean;
}
interface ExperimentChoices {
  /** The lesson's own prompt and values at the time, as JSON. */
  from: string;
  prompt: string;
  values: Record<string, number>;
}
interface ExperimentRequest {
  lesson: string;
  model: string;
  prompt: string;
  values: Record<string, number>;
}
interface GoalStatus {
  label: string;
  wanted: string;
  /** Null, like `is_met`, until the text that it is measured on has been written. */
  value: string | null;
  is_met: boolean | null;
}
interface Formula {
  title: string;
  lines: { name: string; rule: string; numbers: string; result: string }[];
  note: string;
}
interface DrawPanel {
  stretches: { label: string; size: number; is_picked: boolean }[];
  number: number;
  picked: string;
}
interface ExperimentResult {
  tokens: { id: number; label: string }[] | null;
  /** `after` is the end of the text that the candidates would follow. */
  chart: (CandidatesView & { after: string }) | null;
  draw: DrawPanel | null;
  text: WrittenText | null;
  formulas: Formula[];
  goals: GoalStatus[];
  explore: Omit<TabMessages["explore"], "model">;
}
interface WritingUpdate {
  text: WrittenText;
  /** Only in the last update. */
  goals: GoalStatus[] | null;
}

interface Routes {
  "pitfalls/experiment": Route<ExperimentRequest, ExperimentResult>;
  "pitfalls/writing": Route<ExperimentRequest, WritingUpdate>;
}
