"""Calls each API at the URL given, streamed and whole, with the makers' own clients.

Prints a JSON line for each call, with its route and what the client was told.
"""

import json
import sys

import anthropic
import openai

URL = sys.argv[1]
MODEL = "small"
PROMPT = "The capital of France is"
MESSAGES = [{"role": "user", "content": PROMPT}]
MAX_TOKENS = 8


def told(
    route: str,
    streamed: bool,
    text: str,
    input_tokens: int,
    cache_read_tokens: int,
    output_tokens: int,
) -> None:
    print(json.dumps(locals()))


def counts(usage: openai.types.CompletionUsage) -> tuple[int, int, int]:
    return usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens, usage.completion_tokens


def chat(client: openai.OpenAI) -> None:
    request = {"model": MODEL, "messages": MESSAGES, "max_tokens": MAX_TOKENS, "temperature": 0}
    create = client.chat.completions.create
    whole = create(**request)
    chunks = list(create(**request, stream=True, stream_options={"include_usage": True}))
    deltas = "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)
    for streamed, text, usage in [
        (False, whole.choices[0].message.content, whole.usage),
        (True, deltas, chunks[-1].usage),
    ]:
        told("/v1/chat/completions", streamed, text, *counts(usage))


def completions(client: openai.OpenAI) -> None:
    request = {"model": MODEL, "prompt": PROMPT, "max_tokens": MAX_TOKENS, "temperature": 0}
    create = client.completions.create
    whole = create(**request)
    chunks = list(create(**request, stream=True, stream_options={"include_usage": True}))
    for streamed, parts in [(False, [whole]), (True, chunks)]:
        text = "".join(choice.text for part in parts for choice in part.choices)
        usage = parts[-1].usage
        told("/v1/completions", streamed, text, *counts(usage))


def responses(client: openai.OpenAI) -> None:
    request = {"model": MODEL, "input": PROMPT, "max_output_tokens": MAX_TOKENS, "temperature": 0}
    whole = client.responses.create(**request)
    *_, last_event = client.responses.create(**request, stream=True)
    for streamed, response in [(False, whole), (True, last_event.response)]:
        text, usage = response.output_text, response.usage
        cached = usage.input_tokens_details.cached_tokens
        told("/v1/responses", streamed, text, usage.input_tokens, cached, usage.output_tokens)


def embeddings(client: openai.OpenAI) -> None:
    usage = client.embeddings.create(model=MODEL, input=[PROMPT, "Paris"]).usage
    told("/v1/embeddings", False, "", usage.prompt_tokens, 0, 0)


def messages(client: anthropic.Anthropic) -> None:
    request = {"model": MODEL, "messages": MESSAGES, "max_tokens": MAX_TOKENS}
    request["extra_body"] = {"temperature": 0}
    whole = client.messages.create(**request)
    with client.messages.stream(**request) as stream:
        gathered = stream.get_final_message()
    for streamed, message in [(False, whole), (True, gathered)]:
        text, usage = message.content[0].text, message.usage
        cached = usage.cache_read_input_tokens or 0
        input_tokens = usage.input_tokens + cached + (usage.cache_creation_input_tokens or 0)
        told("/v1/messages", streamed, text, input_tokens, cached, usage.output_tokens)


settings = {"api_key": "none", "max_retries": 0, "timeout": 120}
settings["default_headers"] = {"x-tenant": "acme"}
with openai.OpenAI(base_url=f"{URL}/v1", **settings) as openai_client:
    for api in chat, completions, responses, embeddings:
        api(openai_client)
with anthropic.Anthropic(base_url=URL, **settings) as anthropic_client:
    messages(anthropic_client)
