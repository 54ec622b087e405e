// The Learn tab's state. See lib/types.d.ts.

interface ExperimentChoices {
  /** The lesson's own prompt and values at the time, as JSON. */
  from: string;
  prompt: string;
  values: Record<string, number>;
}
/** What the tab keeps over a reload. Each record is by lesson. */
interface LessonState {
  model?: string;
  borrowed: Record<string, string>;
  choices: Record<string, Api.LessonChoices>;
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

/** What a control calls: `outdate` while typing, `preview` while dragging, and then `settle`. */
type LessonActions = Record<"outdate" | "preview" | "settle", () => unknown>;

interface LessonPart {
  /** The controls have changed. */
  waiting(): void;
  failed(error: Error, retry: () => unknown): void;
}
/** What `lessonUpdates` keeps up to date. */
interface LessonParts<Request, Answer> {
  charts: LessonPart & {
    ask(request: Request, signal: AbortSignal): Promise<Answer>;
    /** An answer that is not the latest is for a value that a slider has since left. */
    show(answer: Answer, isLatest: boolean): void;
  };
  texts?: LessonPart & { write(request: Request, signal: AbortSignal): Promise<unknown> };
  onSettle(): void;
}

interface StoredState {
  presenter: boolean;
  learn: Partial<LessonState>;
}
interface TabMessages {
  learn: { lesson: string };
}
