"""A stand-in for the servers that the tests cannot run, and for every server's faults. It listens on loopback.

It follows the documented requests and responses of vLLM and of OpenAI, over a local model. Its sampler has only
temperature; a subclass can replace `draw`.
"""

import json
import threading
import time
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np


@dataclass
class Reply:
    status: int = 200
    #: Bytes are sent as they are, and anything else as JSON.
    body: object = None
    headers: dict = field(default_factory=dict)
    #: Seconds before each byte of the body.
    drip: float = 0
    hang_up: bool = False


@dataclass
class Received:
    path: str
    headers: dict
    body: dict | None


def refusal(status, message, **headers):
    return Reply(status, {"error": {"message": message, "type": "invalid_request_error"}}, headers)


class StandIn:
    """`kind` is "vllm", "completions" (OpenAI's legacy models) or "chat" (its chat models). Use it in a `with`."""

    def __init__(self, model, kind="vllm", key=None, names=("tiny",), context=256):
        self.model, self.kind, self.key, self.names, self.context = model, kind, key, names, context
        #: Replies that the next requests get in place of the right ones.
        self.faults = deque()
        self.received = []
        self.rng = np.random.default_rng(0)
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.stand_in = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.002,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.stand_in = None
        self._http.shutdown()
        self._http.server_close()

    def logprobs(self, ids):
        logits = self.model.logits(ids)[-1].astype(np.float64)
        return logits - np.logaddexp.reduce(logits)

    def draw(self, logprobs, ids, request):
        if not (temperature := request.get("temperature", 1)):
            return int(logprobs.argmax())
        return int((logprobs / temperature + self.rng.gumbel(size=len(logprobs))).argmax())

    def answer(self, request):
        self.received.append(request)
        if self.faults:
            return self.faults.popleft()
        given = request.headers.get("authorization", "")
        if self.key and given != f"Bearer {self.key}":
            return refusal(401, f"Incorrect API key provided: {given.removeprefix('Bearer ')}.")
        routes = {"/v1/models": self._models, "/v1/completions": self._completions, "/v1/chat/completions": self._chat}
        if self.kind == "vllm":
            routes |= {"/tokenize": self._tokenize, "/detokenize": self._detokenize}
        route = (routes | self.more_routes()).get(request.path.partition("?")[0])
        if request.body and request.body.get("model") not in self.names:
            return refusal(404, "The model does not exist.")
        result = route(request.body) if route else Reply(404, {"detail": "Not Found"})
        return result if isinstance(result, Reply) else Reply(200, result)

    def more_routes(self):
        return {}

    def _models(self, _):
        more = {"owned_by": "vllm", "root": "/models/tiny", "max_model_len": self.context}
        more = more if self.kind == "vllm" else {"owned_by": "system"}
        return {"object": "list", "data": [{"id": name, "object": "model", **more} for name in self.names]}

    def _tokenize(self, request):
        if "messages" in request:
            ids = self.model.encode(request["messages"], template_options=request.get("chat_template_kwargs"))
        else:
            ids = self.model.tokenizer.encode_text(request["prompt"], request.get("add_special_tokens", True))
        return {"count": len(ids), "max_model_len": self.context, "tokens": ids}

    def _detokenize(self, request):
        return {"prompt": self.model.decode(request["tokens"])}

    def _completions(self, request):
        if self.kind == "chat":
            return refusal(404, "This is a chat model and not supported in the v1/completions endpoint.")
        top, most = request.get("logprobs") or 0, 20 if self.kind == "vllm" else 5
        if top > most:
            return refusal(400, f"Requested sample logprobs of {top}, which is greater than max allowed: {most}")
        prompt = request["prompt"]
        add_special = request.get("add_special_tokens", True)
        ids = self.model.tokenizer.encode_text(prompt, add_special) if isinstance(prompt, str) else prompt

        def name(token):
            return f"token_id:{token}" if request.get("return_tokens_as_token_ids") else self._text(token)

        def choice(steps):
            logprobs = {
                "tokens": [name(token) for token, _ in steps],
                "token_logprobs": [row[token] for token, row in steps],
                "top_logprobs": [{name(t): row[t] for t in (*np.argsort(-row)[:top], token)} for token, row in steps],
            }
            return {"text": self._written(steps), "logprobs": logprobs if "logprobs" in request else None}

        return self._write(ids, request, choice)

    def _chat(self, request):
        def entry(token, row):
            return {"token": self._text(token), "logprob": row[token], "bytes": list(self.model.tokenizer.piece(token))}

        def choice(steps):
            top = request.get("top_logprobs") or 0
            content = [
                entry(token, row) | {"top_logprobs": [entry(each, row) for each in np.argsort(-row)[:top]]}
                for token, row in steps
            ]
            message = {"role": "assistant", "content": self._written(steps)}
            return {"message": message, "logprobs": {"content": content} if request.get("logprobs") else None}

        return self._write(self.model.encode(request["messages"]), request, choice)

    def _write(self, ids, request, choice):
        if len(ids) >= self.context:
            return refusal(400, f"This model's maximum context length is {self.context} tokens.")
        steps, finish = [], "length"
        while finish == "length" and len(steps) < min(request.get("max_tokens", 16), self.context - len(ids)):
            history = [*ids, *(token for token, _ in steps)]
            row = self.logprobs(history)
            token = self.draw(row, history, request)
            finish = "stop" if token in self.model.eos_ids else finish
            if finish == "length" or self.kind == "vllm":  # OpenAI lists nothing for the end of text.
                steps.append((token, row))
        usage = {"prompt_tokens": len(ids), "completion_tokens": len(steps)}
        return {"choices": [{"index": 0, "finish_reason": finish, **choice(steps)}], "usage": usage}

    def _written(self, steps):
        pieces = (self.model.tokenizer.piece(token) for token, _ in steps if token not in self.model.eos_ids)
        return b"".join(pieces).decode(errors="replace")

    def _text(self, token):
        """For part of a character, vLLM writes U+FFFD and OpenAI spells out the bytes."""
        piece = self.model.tokenizer.piece(int(token))
        text = piece.decode(errors="replace")
        is_spelt = "\ufffd" in text and self.kind != "vllm"
        return "bytes:" + "".join(f"\\x{byte:02x}" for byte in piece) if is_spelt else text


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        data = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        stand_in = self.server.stand_in
        reply = stand_in and stand_in.answer(Received(self.path, headers, json.loads(data) if data else None))
        if not reply or reply.hang_up:
            self.close_connection = True
            return
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        for name, value in (reply.headers | {"Content-Length": len(body)}).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        try:
            for part in (body[at : at + 1] for at in range(len(body))) if reply.drip else [body]:
                time.sleep(reply.drip)
                self.wfile.write(part)
        except OSError:  # The client gave up.
            self.close_connection = True

    do_GET = do_POST

    def log_message(self, *_):
        pass
