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

interface Routes {
  "doctor/view": Route<DoctorRequest & ChartOptions, LogitsView>;
  "doctor/why": Route<DoctorRequest & { candidate: number }, string>;
  "doctor/verdict": Route<DoctorRequest & { output: string; output_is: string }, VerdictView>;
  "doctor/code": Route<{ settings: Settings; language: string }, string>;
}
interface StoredState {
  doctor: DoctorState;
}
