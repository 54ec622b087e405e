"""GGUF, llama.cpp's file format, read back into the config, tensors and tokenizer of a Hugging Face checkpoint."""
