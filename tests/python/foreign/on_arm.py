"""The whole program for Arm Linux, under qemu. `scripts/cross arm test` runs this."""

from conftest import ROOT, Cli
from serving import CHAT, Server, user

QUESTION = "What is the capital of France?"


class ArmCli(Cli):
    def command(self, *args):
        return ["qemu-aarch64", "-cpu", "max,sve=off", "-L", str(ROOT / "build/arm/prefix"), *super().command(*args)]


def test_a_real_model_answers_as_on_x86_with_drafts_or_without(small):
    arm = ArmCli(ROOT / "build/arm/out/bin/coppice", small.home)
    question = ["run", "small", QUESTION, "--temperature", 0, "--max-tokens", 8]
    plain = arm.json(*question, "--draft", "off")
    assert "Paris" in plain["text"]
    assert plain["tokens"] == small.json(*question)["tokens"] == arm.json(*question, "--tree-size", 4)["tokens"]


def test_the_server_answers(small):
    with Server(ArmCli(ROOT / "build/arm/out/bin/coppice", small.home), "small") as server:
        reply = server.json(CHAT, {"messages": user(QUESTION), "temperature": 0, "max_tokens": 8})
    assert "Paris" in reply["choices"][0]["message"]["content"]
