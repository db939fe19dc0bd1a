"""Starts `coppice serve` on a free loopback port, and talks to it."""

import http.client
import json
import re
import subprocess
import tempfile
import time
from pathlib import Path

import anthropic
import openai

CHAT = "/v1/chat/completions"


def user(text):
    return [{"role": "user", "content": text}]


def tool(name, description="", **properties):
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


class Server:
    def __init__(self, cli, *args, command="serve", port=0):
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(cli.command(command, *args, "--port", port), env=cli.env, stderr=self._log)
        wait_for(lambda: "Listening at" in self.log or self.process.poll() is not None)
        assert self.process.poll() is None, self.log
        self.url, port = re.search(r"Listening at (http://[\d.]+:(\d+))", self.log).groups()
        self.port = int(port)
        options = {"api_key": "none", "max_retries": 0, "_strict_response_validation": True}
        self.openai = openai.OpenAI(base_url=f"{self.url}/v1", **options)
        self.anthropic = anthropic.Anthropic(base_url=self.url, **options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            self.process.terminate()
            assert self.process.wait(60) == 0, self.log
        else:
            assert self.process.returncode in (0, -9), self.log

    @property
    def log(self):
        return Path(self._log.name).read_text()

    def open(self, path, body=None, method=None, **headers):
        """Sends a request. Closing the connection that it returns hangs up."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=300)
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        names = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request(method or ("GET" if body is None else "POST"), path, data, names)
        return connection

    def request(self, *args, **options):
        connection = self.open(*args, **options)
        response = connection.getresponse()
        response.text = response.read().decode()
        connection.close()
        return response

    def json(self, *args, status=200, **options):
        response = self.request(*args, **options)
        assert response.status == status, response.text
        return json.loads(response.text)

    def refusal(self, *args, status=400, **options):
        return self.json(*args, status=status, **options)["error"]["message"]

    def chat(self, messages, **fields):
        """The one choice of a greedy reply, with the usage added. Streaming it must give the same."""
        body = {"model": "any", "messages": messages, "temperature": 0, "max_tokens": 24, **fields}
        whole = self.json(CHAT, body)
        choice = {**whole["choices"][0]["message"], "finish_reason": whole["choices"][0]["finish_reason"]}
        choice["calls"] = [tuple(call["function"].values()) for call in choice.pop("tool_calls", [])]
        streamed = {"role": "assistant", "content": None if choice["calls"] else "", "calls": []}
        for chunk in self.openai.chat.completions.create(model="", messages=[], stream=True, extra_body=body):
            delta, streamed["finish_reason"] = chunk.choices[0].delta, chunk.choices[0].finish_reason
            for key in ("content", "reasoning_content"):
                if getattr(delta, key, None):
                    streamed[key] = (streamed.get(key) or "") + getattr(delta, key)
            for call in delta.tool_calls or []:
                if call.id:
                    streamed["calls"].append((call.function.name, ""))
                name, arguments = streamed["calls"][call.index]
                streamed["calls"][call.index] = (name, arguments + call.function.arguments)
        assert streamed == choice
        return {**choice, **whole["usage"], **whole["usage"]["prompt_tokens_details"], **whole["timings"]}

    def metric(self, name):
        lines = self.request("/metrics").text.splitlines()
        return sum(float(line.split()[-1]) for line in lines if re.match(f"coppice_{name}[ {{]", line))
