"""Making an export's sliding-window layers keep a KV cache that grows, like any other layer's."""

import onnx

from playground.convert.graph import onnx_file


def unbound_windowed_caches(model: onnx.ModelProto) -> bool:
    """Returns whether the graph had such a layer.

    onnxruntime-genai sets `sliding_window_cache` on them, so that they reuse a buffer of the window's size and evict
    old tokens. That buffer could not be cut back to an earlier token. Without the attribute the logits are the same,
    since `local_window_size` still limits what each token attends to.
    """
    found = False
    for node in onnx_file.nodes(model):
        for attribute in node.attribute:
            if node.op_type == "GroupQueryAttention" and attribute.name == "sliding_window_cache":
                found |= bool(attribute.i)
                node.attribute.remove(attribute)
                break
    return found
