"""A model hub on loopback that answers as Hugging Face's does, and misbehaves on request."""

import hashlib
import json
import re
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote

WEIGHTS = re.compile(r"\.(safetensors|gguf)(\?|$)")


@dataclass
class Request:
    server: str  # "hub" or "storage"
    method: str
    path: str
    authorization: str | None
    port: int  # The client's, which tells connections apart.
    range: str | None
    sent: int = 0
    status: int | None = None


class Hub:
    """Serves one repo. Weights are redirected to a storage server on another port, unless `redirect` is off.

    As on the real hub, an address that was asked for with a range is signed for that range alone.
    """

    repo = "owner/tiny"

    def __init__(self):
        self.commits = {}
        self.refs = {}
        self.requests = []
        self.redirect = True
        self.honour_ranges = True
        self.publish_hashes = True
        self.token = None  # If set, the repo is gated.
        self.statuses = []  # Answers for the next requests to the hub: a status, or one and its headers.
        self.signs_each_request = False  # An address then serves only the method and range that it was asked for with.
        self.down_until = 0  # Until this time.monotonic(), both servers drop every connection.
        self.signature = 0  # Storage addresses signed with an older one have expired.
        self.corrupt_at = None  # An offset in the weights that is served wrong.
        self.corrupt_once = False
        self.break_at = None  # An offset in the weights that no response gets past.
        self.on_break = lambda: None  # Runs there, before the connection is dropped.
        self._servers = [ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2)]
        self.url, self.storage_url = (f"http://127.0.0.1:{server.server_port}" for server in self._servers)
        for server, role in zip(self._servers, ["hub", "storage"], strict=True):
            server.hub, server.role = self, role
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        for server in self._servers:
            server.shutdown()
            server.server_close()

    def publish(self, files, ref="main", commit=None):
        """Makes a commit, or rewrites one. Returns its id."""
        commit = commit or f"{len(self.commits) + 1:040x}"
        self.commits[commit] = {name: (data, hashlib.sha256(data).hexdigest()) for name, data in files.items()}
        self.refs[ref] = commit
        return commit

    def weight_bytes_sent(self):
        return sum(request.sent for request in self.requests if WEIGHTS.search(request.path))


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        try:
            super().handle()
        except ConnectionError:
            self.close_connection = True  # Clients abandon responses they no longer need.

    def do_GET(self):
        self.hub = self.server.hub
        authorization = self.headers["Authorization"]
        port = self.client_address[1]
        self.record = Request(self.server.role, self.command, self.path, authorization, port, self.headers["Range"])
        self.hub.requests.append(self.record)
        if time.monotonic() < self.hub.down_until:
            self.close_connection = True
        elif self.server.role == "hub":
            self.answer_as_hub()
        else:
            self.answer_as_storage()

    do_HEAD = do_GET

    def answer_as_hub(self):
        hub = self.hub
        if hub.statuses:
            answer = hub.statuses.pop(0)
            return self.reply(*answer) if isinstance(answer, tuple) else self.reply(answer)
        match = re.fullmatch(f"/{hub.repo}/resolve/([^/]+)/([^?]+)", self.path)
        match = match or re.fullmatch(f"/api/models/{hub.repo}/revision/([^/]+)()", self.path)
        if not match:
            return self.reply(401, {"X-Error-Code": "RepoNotFound"})
        if hub.token and self.record.authorization != f"Bearer {hub.token}":
            return self.reply(403 if self.record.authorization else 401, {"X-Error-Code": "GatedRepo"})
        revision, name = map(unquote, match.groups())
        commit = hub.refs.get(revision, revision)
        if not name and commit in hub.commits:
            listing = {"sha": commit, "siblings": [{"rfilename": file} for file in hub.commits[commit]]}
            return self.reply(200, body=json.dumps(listing).encode())
        if name not in hub.commits.get(commit, {}):
            return self.reply(404)
        data, digest = hub.commits[commit][name]
        headers = {"X-Repo-Commit": commit}
        if not WEIGHTS.search(name):
            git_id = hashlib.sha1(b"blob %d\0%s" % (len(data), data)).hexdigest()
            return self.reply(200, {**headers, "ETag": f'"{git_id}"'}, data)
        etag = f'"{digest if hub.publish_hashes else digest[:32]}"'
        if not hub.redirect:
            return self.send_weights(data, {**headers, "ETag": etag})
        scope = self.scope() if self.record.range or hub.signs_each_request else ""
        location = f"{hub.storage_url}/{commit}/{quote(name)}?signature={hub.signature}&for={scope}"
        return self.reply(302, {**headers, "X-Linked-Etag": etag, "X-Linked-Size": len(data), "Location": location})

    def scope(self):
        return f"{self.command}-{self.record.range}"

    def answer_as_storage(self):
        commit, name, signature, scope = re.fullmatch(r"/(\w+)/(.+)\?signature=(\d+)&for=(.*)", self.path).groups()
        if int(signature) != self.hub.signature or self.command == "HEAD" or scope not in ("", self.scope()):
            return self.reply(403)
        data, digest = self.hub.commits[commit][unquote(name)]
        return self.send_weights(data, {"ETag": f'"{digest[::-1]}"'})  # Looks like the file's SHA-256, but is not.

    def send_weights(self, data, headers):
        hub, status, begin, end = self.hub, 200, 0, len(data)
        if hub.honour_ranges and self.headers["Range"]:
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            if first >= len(data):
                return self.reply(416)
            status, begin, end = 206, first, min(last + 1, len(data))
            headers["Content-Range"] = f"bytes {begin}-{end - 1}/{len(data)}"
        body = bytearray(data[begin:end])
        corrupt_at, break_at = hub.corrupt_at, hub.break_at
        if corrupt_at is not None and begin <= corrupt_at < end:
            body[corrupt_at - begin] ^= 1
            if hub.corrupt_once:
                hub.corrupt_at = None
        if break_at is None or not begin <= break_at < end or self.command == "HEAD":
            return self.reply(status, headers, body)
        self.reply(status, headers, body[: break_at - begin], length=len(body))
        self.close_connection = True
        return hub.on_break()

    def reply(self, status, headers=None, body=b"", length=None):
        self.record.status = status
        self.send_response(status)
        for name, value in {**(headers or {}), "Content-Length": length or len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        for offset in range(0, len(body) if self.command == "GET" else 0, 1 << 20):
            self.record.sent += self.wfile.write(body[offset : offset + (1 << 20)])
