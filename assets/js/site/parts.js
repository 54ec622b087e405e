// Putting a file together from the parts that playground/static_site/parts.py made of it.

/** The bits of each finite float16 as a float32. */
function widenedHalves() {
  const values = Float32Array.from({ length: 2 ** 16 }, (_, bits) => {
    const [exponent, fraction] = [(bits >> 10) & 31, bits & 1023];
    const size = exponent ? (1024 + fraction) * 2 ** (exponent - 25) : fraction * 2 ** -24;
    return bits >> 15 ? -size : size;
  });
  return new Uint32Array(values.buffer);
}

/**
 * @param {string} name
 * @param {Blob | undefined} blob
 */
async function unpacked(name, blob) {
  try {
    return await new Response(blob?.stream().pipeThrough(new DecompressionStream("deflate"))).arrayBuffer();
  } catch (error) {
    throw error instanceof RangeError ? error : Object.assign(new Error(`${name} is damaged.`), { part: name });
  }
}

/**
 * An error has the `part` that is damaged, if that is its cause.
 * @param {SplitFile} file
 * @param {Map<string, Blob>} blobs
 */
export async function joinParts({ size, parts }, blobs) {
  const bytes = new Uint8Array(size);
  const table = parts.some((part) => part.encoding === "float16") ? widenedHalves() : [];
  let offset = 0;
  for (const { name, encoding } of parts) {
    const content = await unpacked(name, blobs.get(name));
    if (encoding === "bytes") {
      bytes.set(new Uint8Array(content), offset);
      offset += content.byteLength;
    } else {
      const halves = new Uint16Array(content);
      const floats = new Uint32Array(bytes.buffer, offset, halves.length);
      if (encoding === "bfloat16") for (let at = 0; at < halves.length; at++) floats[at] = halves[at] << 16;
      else for (let at = 0; at < halves.length; at++) floats[at] = table[halves[at]];
      offset += floats.byteLength;
    }
  }
  return bytes;
}
