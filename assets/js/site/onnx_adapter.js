// Everything that relies on the insides of onnxruntime-web, whose version is pinned.
//
// Its public `run` returns a promise, which Python can wait for only in the few browsers that have JSPI. The functions
// that its WebAssembly module exports return at once, so they are called here. It runs on one thread, which needs no
// cross-origin isolation.

/** ONNX's number for each type that numpy names, and its bytes. @type {Record<string, [number, number]>} */
const TYPES = { float32: [1, 4], int32: [6, 4], int64: [7, 8], bool: [9, 1], float16: [10, 2], float64: [11, 8] };
const [ALL_OPTIMISATIONS, FATAL_ONLY, ON_CPU, WORD] = [99, 4, 1, 4];

export class OnnxRuntime {
  /** The Emscripten module. @type {any} */
  #wasm;
  /** @type {Map<string, number>} */
  #sessions = new Map();
  /** What to free when the present call ends. @type {(() => void)[]} */
  #cleanups = [];

  /**
   * @param {(options: object) => Promise<unknown>} createModule The default export of its script.
   * @param {Uint8Array} wasmBinary
   */
  static async start(createModule, wasmBinary) {
    const runtime = new OnnxRuntime();
    runtime.#wasm = await createModule({ wasmBinary, numThreads: 1 });
    runtime.#check(runtime.#wasm._OrtInit(1, FATAL_ONLY) === 0);
    return runtime;
  }

  /**
   * Open one of the files as a graph. Its weights are among the others.
   * @param {string} name
   * @param {Map<string, Uint8Array>} files
   */
  open(name, files) {
    const wasm = this.#wasm;
    const graph = files.get(name) ?? new Uint8Array();
    this.#scoped(() => {
      for (const [path, bytes] of files) wasm.mountExternalData(path, bytes);
      const options = wasm._OrtCreateSessionOptions(ALL_OPTIMISATIONS, false, false, 0, false, 0, 0, FATAL_ONLY, 0, 0);
      this.#cleanups.push(wasm.unmountExternalData, () => wasm._OrtReleaseSessionOptions(options));
      const session = wasm._OrtCreateSession(this.#copy(graph), graph.length, options);
      this.#check(session !== 0);
      this.#sessions.set(name, session);
    });
  }

  /**
   * @param {string} graph
   * @param {(Tensor & {name: string})[]} feeds
   * @param {string[]} names Of the outputs.
   * @returns {Tensor[]}
   */
  run(graph, feeds, names) {
    const wasm = this.#wasm;
    return this.#scoped(() => {
      const inputNames = this.#strings(feeds.map((feed) => feed.name));
      const inputs = this.#words(feeds.map((feed) => this.#tensor(feed)));
      const [outputNames, outputs] = [this.#strings(names), this.#words(names.map(() => 0))];
      const session = this.#sessions.get(graph);
      this.#check(wasm._OrtRun(session, inputNames, inputs, feeds.length, outputNames, names.length, outputs, 0) === 0);
      const handles = this.#read(outputs, names.length);
      this.#cleanups.push(() => handles.forEach((handle) => wasm._OrtReleaseTensor(handle)));
      return handles.map((handle) => this.#contents(handle));
    });
  }

  /** @param {Tensor} tensor */
  #tensor({ type, shape, data }) {
    const [address, sizes] = [this.#copy(data), this.#words(shape)];
    const handle = this.#wasm._OrtCreateTensor(TYPES[type][0], address, data.length, sizes, shape.length, ON_CPU);
    this.#check(handle !== 0);
    this.#cleanups.push(() => this.#wasm._OrtReleaseTensor(handle));
    return handle;
  }

  /** @param {number} handle @returns {Tensor} */
  #contents(handle) {
    const wasm = this.#wasm;
    const fields = this.#words([0, 0, 0, 0]);
    this.#check(wasm._OrtGetTensorData(handle, fields, fields + WORD, fields + 2 * WORD, fields + 3 * WORD) === 0);
    const [number, address, sizes, rank] = this.#read(fields, 4);
    const shape = this.#read(sizes, rank);
    wasm._OrtFree(sizes);
    const type = Object.keys(TYPES).find((name) => TYPES[name][0] === number) ?? "";
    const length = shape.reduce((product, size) => product * size, TYPES[type][1]);
    return { type, shape, data: this.#heap().slice(address, address + length) };
  }

  /** The module's own `HEAPU8` is renewed after its memory has grown only once it next reads a value. */
  #heap() {
    this.#wasm.getValue(0, "i8");
    return /** @type {Uint8Array} */ (this.#wasm.HEAPU8);
  }

  /** The address of a copy in the module's memory. @param {Uint8Array} bytes */
  #copy(bytes) {
    const address = this.#wasm._malloc(bytes.length || 1) >>> 0;
    if (!address) throw new RangeError("Out of memory.");
    this.#cleanups.push(() => this.#wasm._free(address));
    this.#heap().set(bytes, address);
    return address;
  }

  /** @param {number[]} values */
  #words(values) {
    return this.#copy(new Uint8Array(Uint32Array.from(values).buffer));
  }

  /** @param {string[]} texts */
  #strings(texts) {
    return this.#words(texts.map((text) => this.#copy(new TextEncoder().encode(`${text}\0`))));
  }

  /** @param {number} address @param {number} count */
  #read(address, count) {
    return [...new Uint32Array(this.#heap().buffer, address, count)];
  }

  /** Throw the runtime's last error, as a RangeError if memory ran out. @param {boolean} succeeded */
  #check(succeeded) {
    if (succeeded) return;
    const fields = this.#words([0, 0]);
    this.#wasm._OrtGetLastError(fields, fields + WORD);
    const message = this.#wasm.UTF8ToString(this.#read(fields, 2)[1]);
    throw /bad_alloc|failed to allocate/i.test(message) ? new RangeError(message) : new Error(message);
  }

  /** @template T @param {() => T} work */
  #scoped(work) {
    try {
      return work();
    } finally {
      for (const cleanup of this.#cleanups.splice(0).reverse()) cleanup();
    }
  }
}
