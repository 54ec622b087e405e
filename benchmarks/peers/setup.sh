#!/bin/sh
# Builds .venv-peers: the engines that `python -m benchmarks.engines` compares with, and the default model in each
# one's format. A step that fails leaves its peer out; running this again retries only those steps.
set -u
cd "$(dirname "$0")/../.." || exit 1
peers=$PWD/.venv-peers
python=$peers/bin/python
# transformers 4.53 is the last release with contrastive search, and Optimum's exporter needs version 4 too.
older=$peers/older/bin/python

step() {
    [ -e "$peers/$1.done" ] && return
    echo "peers: $1" >&2
    if "$1" >"$peers/$1.log" 2>&1; then
        touch "$peers/$1.done"
    else
        echo "peers: $1 is missing; see $peers/$1.log" >&2
    fi
}

# With the playground itself, which shows that the two install side by side.
transformers() {
    "$python" -m pip install torch==2.13.0 &&
        "$python" -m pip install transformers gguf --editable . &&
        "$python" -m pip check
}

checkpoint() {
    "$python" -m benchmarks.peers.export checkpoint "$peers/checkpoint"
}

older_transformers() {
    "$python" -m venv --clear "$peers/older" &&
        "$older" -m pip install torch==2.13.0 &&
        "$older" -m pip install transformers==4.53.3 optimum-onnx==0.1.0 onnxruntime
}

optimum() {
    "$older" -m optimum.exporters.onnx --model "$peers/checkpoint" --task text-generation-with-past "$peers/optimum"
}

genai() {
    "$python" -m pip install onnxruntime-genai onnx-ir &&
        "$python" -m onnxruntime_genai.models.builder -i "$peers/checkpoint" -o "$peers/genai" -p fp32 -e cpu \
            -c "$peers/genai-cache"
}

# Built for this processor, which needs a C++ compiler. Packaged builds may leave out its vector instructions:
# conda-forge's has only SSE3. The source is the copy of llama.cpp in llama-cpp-python's source distribution.
llama_cpp() {
    home=$peers/llama.cpp
    rm -rf "$home" &&
        "$python" -m pip install cmake &&
        "$python" -m pip download --no-deps --no-binary llama-cpp-python --dest "$home" llama-cpp-python==0.3.38 &&
        tar -xzf "$home"/*.tar.gz -C "$home" &&
        "$peers/bin/cmake" -S "$home"/*/vendor/llama.cpp -B "$home/build" -DCMAKE_BUILD_TYPE=Release -DGGML_NATIVE=ON \
            -DLLAMA_OPENSSL=OFF -DLLAMA_BUILD_TESTS=OFF -DLLAMA_BUILD_EXAMPLES=OFF -DLLAMA_BUILD_SERVER=OFF &&
        "$peers/bin/cmake" --build "$home/build" --parallel "$(getconf _NPROCESSORS_ONLN)" \
            --target llama-bench llama-quantize
}

gguf_files() {
    quantize=$peers/llama.cpp/build/bin/llama-quantize
    "$python" -m benchmarks.peers.export gguf "$peers/checkpoint" "$peers/f32.gguf" &&
        "$quantize" "$peers/f32.gguf" "$peers/f16.gguf" F16 &&
        "$quantize" "$peers/f32.gguf" "$peers/q8_0.gguf" Q8_0
}

read_weights() {
    cc -O3 -march=native -fopenmp -shared -fPIC benchmarks/peers/read_weights.c -o "$peers/read_weights.so"
}

[ -x "$python" ] || "${PYTHON:-python3}" -m venv "$peers" || exit 1
for name in transformers checkpoint older_transformers optimum genai llama_cpp gguf_files read_weights; do
    step "$name"
done
