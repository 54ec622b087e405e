// The Doctor tab's state. See lib/types.d.ts.

/** Which row of the logits is in view, and how to read and process it. */
interface DoctorPlace {
  kind: string;
  tokenizer: string;
  batch: number;
  /** null leaves it to the server: a response opens at its first token, and logits at their last row. */
  position: number | null;
  settings: Api.SettingValues;
  history: string;
  prompt_length: number;
}
type OutputKind = NonNullable<Api.VerdictRequest["output_is"]>;
interface DoctorExample {
  title: string;
  logits: string;
  output?: string;
  outputIs?: OutputKind;
  history?: string;
  settings?: Api.SettingValues;
}
interface DoctorState {
  version: number;
  logits: LogitsInputState;
  output: LogitsInputState;
  outputIs: OutputKind;
  place: DoctorPlace;
  chart: ChartOptions;
  language: string;
}
interface LoopState {
  model?: string;
  ids: string;
  prompt: string;
  /** "yes", "no", or empty to go by the ids. */
  chat: string;
  logits: LogitsInputState;
}

interface StoredState {
  doctor: DoctorState;
  "doctor-loop": LoopState;
}
