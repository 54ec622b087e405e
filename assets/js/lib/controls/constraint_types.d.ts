/** The settings that constrain the text. At most one is set. A schema is JSON text, so its keys keep their order. */
interface Constraint {
  json_schema?: string | null;
  regex?: string | null;
  choices?: string[] | null;
  grammar?: string | null;
}
interface Settings extends Constraint {}
interface ConstraintExample {
  title: string;
  prompt: string;
  constraint: Constraint;
}
interface MaskReport {
  sentence: string;
  kept: number | null;
  forced: boolean;
  breaks: boolean;
}
interface Routes {
  "explore/check_constraint": Route<{ model: string; settings: Constraint }, boolean>;
  "explore/masks": Route<TextRequest & { settings: Constraint; start: number }, MaskReport[]>;
}
