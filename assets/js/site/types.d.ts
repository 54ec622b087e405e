/** What playground/static_site/writer.py puts in index.html. */
interface SiteManifest {
  answers: {
    defaults: Record<string, object>;
    fingerprint: string;
    files: Record<string, [route: string, request: object][]>;
  };
  /** The names of the recorded rows of logits. */
  rows: string[];
  model: { files: Record<string, SplitFile>; graphs: string[]; runtime: string };
}

interface SplitFile {
  size: number;
  parts: FilePart[];
}

interface FilePart {
  name: string;
  encoding: "bfloat16" | "float16" | "bytes";
  size: number;
}

/** From the page to the worker. Each `id` gets replies until one that has no `more`. */
type WorkerTask =
  | { task: "start"; manifest: SiteManifest }
  | { task: "answer"; route: string; request: string; file?: Blob }
  | { task: "open"; parts: Map<string, Blob> };

interface WorkerReply {
  id: number;
  line?: string;
  more?: boolean;
  /** The task failed. `part` names a file that is damaged. */
  error?: { name: string; message: string; part?: string };
  /** Unasked: end the worker unless it sends 0 within this many seconds. */
  limit?: number;
}

interface Tensor {
  type: string;
  shape: number[];
  data: Uint8Array;
}

interface StoredState {
  /** True while the model is being opened, and so still true if that ended the page. */
  "opening-model": boolean;
}
