// The server's own processors, and forcing typed text. See lib/types.d.ts.

/** For each processor that runs, the values of its numeric arguments. */
type ProcessorValues = Record<string, Record<string, number>>;
interface ProcessorArgument {
  default: number;
  slider: [min: number, max: number, step: number];
  number: { low: number; high: number; whole: boolean };
  accepts: string;
}
interface OfferedProcessor {
  help: string;
  arguments: Record<string, ProcessorArgument>;
}
interface Config {
  processors: Record<string, OfferedProcessor>;
}
interface Sampler {
  processors?: ProcessorValues;
}
interface Routes {
  /** `merged` is the labels of the earlier tokens that the new ones replace. */
  "explore/typed": Route<PositionRequest & { text: string }, { position: number; ids: number[]; merged: string }>;
}
