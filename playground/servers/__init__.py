"""Models behind an HTTP server: llama-server, Ollama, vLLM and others that speak OpenAI's API."""
