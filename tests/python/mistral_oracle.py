"""mistral_oracle.py TEKKEN.json < CASES.json: what mistral-common gives where probe_prompts gives ours."""

import json
import sys

from mistral_common.protocol.instruct.request import ChatCompletionRequest
from mistral_common.tokens.tokenizers.mistral import MistralTokenizer

tokenizer = MistralTokenizer.from_file(sys.argv[1])


def encode(case):
    if isinstance(case, str):
        return tokenizer.instruct_tokenizer.tokenizer.encode(case, bos=True, eos=False)
    for message in case["messages"]:
        if thought := message.pop("reasoning_content", None):
            message["content"] = [
                {"type": "thinking", "thinking": thought},
                {"type": "text", "text": message["content"]},
            ]
    return tokenizer.encode_chat_completion(ChatCompletionRequest(**case)).tokens


json.dump([encode(case) for case in json.load(sys.stdin)], sys.stdout)
