"""python chat.py [MODEL] streams an answer, then asks for JSON, then lets the model call a function."""

import json
import sys

import coppice

model = sys.argv[1] if len(sys.argv) > 1 else "smollm2:1.7b"


def show(progress: coppice.Progress) -> None:
    print(f"Fetching {progress.model}: {progress.done_bytes >> 20} MiB", end="\r", file=sys.stderr)


session = coppice.ChatSession(model, on_progress=show, temperature=0, max_tokens=48)
stream = session.stream("What is the capital of France?")
for piece in stream:
    print(piece, end="", flush=True)
print(f"\n{stream.reply.tokens_per_second:.0f} tokens a second")

schema = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
print(json.loads(session.reply("Say that as JSON.", schema=schema).text))


def get_weather(city: str) -> str:
    """Get the current weather in a city."""
    print(f"Looking up {city}")
    return "17 degrees and raining"


# This session shares the first one's loaded model.
helper = coppice.ChatSession(model, tools=[get_weather], temperature=0, max_tokens=48)
print(helper.reply("What is the weather in Oslo?", tool_choice={"name": "get_weather"}, max_tool_rounds=1))
