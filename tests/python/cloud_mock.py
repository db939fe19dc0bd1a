"""A Chat Completions service on loopback that says what it is told to."""

import contextlib
import http.server
import json
import threading


def streamed(*deltas, finish="stop", **last):
    chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
    chunks.append({"choices": [{"delta": {}, "finish_reason": finish}], **last})
    return 200, {}, "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n"


class Service(http.server.BaseHTTPRequestHandler):
    """Gives its server's `answers` in turn, where None hangs up, and then a greeting."""

    def do_POST(self):
        self.server.received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        answer = self.server.answers.pop(0) if self.server.answers else streamed({"content": "Hi"})
        if answer is None:
            return
        status, headers, text = answer
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(text.encode())}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def mock_service(*answers):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Service) as running:
        running.answers, running.received = list(answers), []
        threading.Thread(target=running.serve_forever, daemon=True).start()
        try:
            yield running
        finally:
            running.shutdown()
