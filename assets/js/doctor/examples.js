// Worked examples. The outputs are what a sampler with the bug gives, to four places.

/** @type {DoctorExample[]} */
export const EXAMPLES = [
  {
    title: "A bug that only top-p shows",
    logits: "tensor([4.0, 2.0, 3.25, 0.5, 2.75, -1.0, 1.5, 0.0])",
    output: "0.3196 0.2088 0.2465 0 0.2250 0 0 0",
    settings: { top_p: 0.9 },
  },
  {
    title: "A penalty on negative logits",
    logits: "[-2.0, -1.5, -3.25, -2.5]",
    output: "[0.5168, 0.3134, 0.0545, 0.1153]",
    history: "0",
    settings: { repetition_penalty: 2 },
  },
  {
    title: "Drawn tokens that top-k should have cut",
    logits: "0.0, 0.8, 0.7, 0.5, -1.0",
    output: "1 2 1 3 2 1 3 2 1 3 2 1 2 3 ".repeat(10).trim(),
    outputIs: "tokens",
    settings: { top_k: 2 },
  },
  {
    title: "Softmaxed twice, at two positions",
    logits: "array([[0.5264, 0.2488, 0.2248],\n       [0.2172, 0.5615, 0.2213]], dtype=float32)",
  },
];
