"""A stand-in OpenAI-compatible server on loopback, to inject faults and serve recorded passages."""

import hashlib
import json
import random
import select
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PASSAGE = "Staff must submit expense claims within thirty days of returning from a trip."


def hashed_vector(text):
    generator = random.Random(hashlib.sha256(text.encode()).digest())
    return [generator.gauss(0, 1) for _ in range(16)]


class ModelServer:
    """Use as `with ModelServer(...) as server`. Every option can be changed while it runs.

    reply       prompt -> passages, served in turn and whatever the cap; a dict is a whole choice
    embed       text -> vector
    dialect     "vllm" honours `n`, "ollama" ignores it, "llama" rejects any above 1
    models      the names it lists; others get 404 (`None` lists one and accepts any)
    fault       None, "stall", "babble", "endless", "garbage", "disconnect", an HTTP status
                (whose message echoes the request), or a function from a body to one of these
    raw         (status, headers, bytes) to answer everything with

    It records `requests` (POST bodies), `headers` (of every request), and counts `stalled`
    (requests held now) and `disconnects` (clients that left a stall or an endless reply).
    A stalled request goes on once `fault` no longer says "stall".
    """

    def __init__(
        self,
        reply=lambda prompt: [PASSAGE],
        *,
        embed=hashed_vector,
        dialect="vllm",
        models=None,
        fault=None,
        raw=None,
        port=0,
        tls=None,
    ):
        self.reply, self.embed, self.dialect = reply, embed, dialect
        self.models, self.fault, self.raw = models, fault, raw
        self.requests, self.headers = [], []
        self.stalled = self.disconnects = 0
        self._turns = {}
        self._connections = set()
        self._changed = threading.Condition()
        self._http = _Server(("127.0.0.1", port), _Handler)
        self._http.owner = self
        if tls:
            self._http.socket = tls.wrap_socket(self._http.socket, server_side=True)
        self.port = self._http.server_port
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}/v1"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        """Die as a process would: refuse new connections and break the open ones."""
        self._http.shutdown()
        self._http.server_close()
        for connection in list(self._connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    @property
    def prompts(self):
        return [body["messages"][-1]["content"] for body in self.requests if "messages" in body]

    def wait_for(self, condition, timeout=10):
        """Block until a condition on `stalled` or `disconnects` holds."""
        with self._changed:
            assert self._changed.wait_for(condition, timeout), "the model server waited in vain"

    def _count(self, stalled=0, disconnects=0):
        with self._changed:
            self.stalled += stalled
            self.disconnects += disconnects
            self._changed.notify_all()

    def _fault_for(self, body):
        fault = self.fault
        return fault(body) if callable(fault) else fault

    def _chat(self, body, babble):
        n = 1 if self.dialect == "ollama" else body.get("n", 1)
        if n > 1 and (self.dialect == "llama" or body.get("temperature") == 0):
            return _error(400, f"n must be 1, got {n}.")
        prompt = body["messages"][-1]["content"]
        passages = ["and so on " * 20_000] if babble else self.reply(prompt)
        with self._changed:
            turn = 0 if self.dialect == "vllm" else self._turns.get(prompt, 0)
            self._turns[prompt] = turn + n
        choices = [_choice(i, passages[(turn + i) % len(passages)]) for i in range(n)]
        read = len(prompt.split())
        written = sum(len((c["message"].get("content") or "").split()) for c in choices)
        return 200, {
            "id": "chatcmpl-0",
            "object": "chat.completion",
            "created": 0,
            "model": body["model"],
            "choices": choices,
            "system_fingerprint": f"stand-in-{self.dialect}",
            "usage": {
                "prompt_tokens": read,
                "completion_tokens": written,
                "total_tokens": read + written,
            },
        }

    def _embeddings(self, body):
        texts = [body["input"]] if isinstance(body["input"], str) else body["input"]
        data = [
            {"object": "embedding", "index": i, "embedding": [float(x) for x in self.embed(text)]}
            for i, text in enumerate(texts)
        ]
        # Reversed, since only `index` says which text a vector belongs to.
        return 200, {"object": "list", "model": body["model"], "data": data[::-1]}

    def _answer(self, path, body, fault):
        if isinstance(fault, int):
            return _error(fault, f"could not handle {json.dumps(body)}")
        if path == "/v1/models":
            names = ["stand-in"] if self.models is None else self.models
            data = [{"id": name, "object": "model", "root": name, "parent": None} for name in names]
            return 200, {"object": "list", "data": data}
        if self.models is not None and body.get("model") not in self.models:
            return _error(404, f"The model `{body.get('model')}` does not exist.")
        if path == "/v1/chat/completions":
            return self._chat(body, babble=fault == "babble")
        if path == "/v1/embeddings":
            return self._embeddings(body)
        return _error(404, "Not Found")


def _choice(index, passage):
    if isinstance(passage, dict):
        return {"index": index, **passage}
    message = {"role": "assistant", "content": passage}
    return {"index": index, "message": message, "finish_reason": "stop"}


def _error(status, message):
    return status, {"error": {"message": message, "type": "Error", "param": None, "code": status}}


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        connections = self.server.owner._connections
        connections.add(self.connection)
        with suppress(OSError):
            super().handle()
        connections.discard(self.connection)

    def do_GET(self):
        self._serve({})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.owner.requests.append(body)
        self._serve(body)

    def _serve(self, body):
        owner = self.server.owner
        owner.headers.append(self.headers)
        fault = owner._fault_for(body)
        if fault == "disconnect" or (fault == "stall" and self._left_during_stall(body)):
            self.close_connection = True
        elif fault == "endless":
            self._send_endlessly()
        elif fault == "garbage":
            self._send(200, {}, b"<html>not JSON</html>")
        elif owner.raw:
            self._send(*owner.raw)
        else:
            status, reply = owner._answer(self.path, body, fault)
            self._send(status, {}, json.dumps(reply).encode())

    def _send(self, status, headers, content):
        self.send_response(status)
        defaults = {"Content-Type": "application/json", "Content-Length": len(content)}
        for name, value in (defaults | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def _left_during_stall(self, body):
        owner, left = self.server.owner, False
        owner._count(stalled=1)
        while not left and owner._fault_for(body) == "stall":
            left = bool(select.select([self.connection], [], [], 0.05)[0])
        owner._count(stalled=-1, disconnects=left)
        return left

    def _send_endlessly(self):
        self.send_response(200)
        self.send_header("Connection", "close")
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(b'{"choices": [{"message": {"content": "')
            while True:
                self.wfile.write(b"and so on " * 5000)
        self.server.owner._count(disconnects=1)
