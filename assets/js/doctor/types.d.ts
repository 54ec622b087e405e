// The Doctor tab's state and routes. See lib/types.d.ts.

/** Which row of the logits is in view, and how to read and process it. */
interface DoctorPlace {
  kind: string;
  tokenizer: string;
  batch: number;
  /** null leaves it to the server: a response opens at its first token, and logits at their last row. */
  position: number | null;
  settings: Settings;
  history: string;
  prompt_length: number;
}
type DoctorRequest = DoctorPlace & { logits: string | null };
interface DoctorExample {
  title: string;
  logits: string;
  output?: string;
  outputIs?: string;
  history?: string;
  settings?: Settings;
}
interface DoctorState {
  version: number;
  logits: LogitsInputState;
  output: LogitsInputState;
  outputIs: string;
  place: DoctorPlace;
  chart: ChartOptions;
  language: string;
}
interface StepperRange {
  at: number;
  count: number;
}
interface WrittenToken {
  position: number;
  label: string;
  prob: string;
  shade: number;
}
interface LogitsView {
  written: WrittenToken[];
  summary: string;
  warnings: string[];
  notes: string[];
  batch: StepperRange;
  position: StepperRange;
  candidates?: CandidatesView | null;
}
interface Finding {
  id: string;
  title: string;
  cause: string;
  fix: string;
}
interface VerdictView {
  verdict: string;
  summary: string;
  findings: Finding[];
  alternatives: { id: string }[][];
  rows: string[][];
  notes: string[];
}
interface LoopState {
  model?: string;
  ids: string;
  prompt: string;
  /** "yes", "no", or empty to go by the ids. */
  chat: string;
  logits: LogitsInputState;
}
interface LoopRequest {
  model: string;
  logits: string | null;
  name: string;
  ids: string;
  prompt: string;
  chat: boolean | null;
}
interface TokenPair {
  place: number | null;
  fed: number | null;
  fed_label: string;
  expected: number | null;
  expected_label: string;
}
interface LoopView {
  verdict: string;
  summary: string;
  findings: Finding[];
  source: string;
  /** Null stands for equal rows that are left out. */
  rows: (TokenPair | null)[];
  notes: string[];
}

interface Routes {
  "doctor/loop": Route<LoopRequest, LoopView, LoopView | { fraction: number }>;
  "doctor/view": Route<DoctorRequest & ChartOptions, LogitsView>;
  "doctor/why": Route<DoctorRequest & { candidate: number }, string>;
  "doctor/verdict": Route<DoctorRequest & { output: string; output_is: string }, VerdictView>;
  "doctor/code": Route<{ settings: Settings; language: string }, string>;
}
interface StoredState {
  doctor: DoctorState;
  "doctor-loop": LoopState;
}
