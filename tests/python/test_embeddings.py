"""Embedders and rerankers, beside transformers."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import ollama
import pytest
import torch
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_openai import OpenAIEmbeddings
from serving import CHAT, Server, user
from test_gguf import tools  # noqa: F401
from tiny_checkpoints import save_tiny, tiny_model
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer

EMBED, RERANK = "/v1/embeddings", "/v1/rerank"
DOCUMENTS = [
    "A hazel that is cut to the ground sends up straight new stems.",
    "Sourdough needs a starter of wild yeast, and a long slow rise.",
    "The night train to Oslo leaves from platform four.",
    "Jupiter has dozens of moons, of which Ganymede is the largest.",
]
QUERY = "Which is the biggest moon?"
TEXTS = [
    *DOCUMENTS,
    "",
    "Crème brûlée, İstanbul & 東京タワー! 한국어 — it's $5.50\u00a0(or\t¥800)\u200b\x00 😀 " + "x" * 120,
    " ".join(DOCUMENTS * 7),
]


@pytest.fixture(scope="module")
def store(make_cli, bert_folders, smollm2_folder):
    cli = make_cli()
    for name, folder in {**bert_folders, "chat": smollm2_folder}.items():
        cli("pull", folder, "--name", name)
    return cli


@pytest.fixture(scope="module")
def server(store):
    with Server(store) as running:
        yield running


def vectors(server, model, texts, **fields):
    return np.array(
        [item["embedding"] for item in server.json(EMBED, {"model": model, "input": texts, **fields})["data"]]
    )


def scores(server, model, documents=DOCUMENTS, **fields):
    results = server.json(RERANK, {"model": model, "query": QUERY, "documents": documents, **fields})["results"]
    return np.array([result["relevance_score"] for result in sorted(results, key=lambda result: result["index"])])


def unit(vector):
    return np.asarray(vector) / np.linalg.norm(vector)


@torch.no_grad()
def mean_vectors(folder, texts):
    model, tokenizer = AutoModel.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    return np.array(
        [unit(model(**tokenizer(text, return_tensors="pt")).last_hidden_state[0].mean(0)) for text in texts]
    )


@pytest.mark.parametrize("name", ["minilm", "e5"])
def test_vectors_match_transformers_alone_and_in_a_batch(server, bert_folders, name):
    batch = vectors(server, name, TEXTS * 3)
    assert (batch[: len(TEXTS)] * mean_vectors(bert_folders[name], TEXTS)).sum(1).min() > 0.999
    assert (batch == np.concatenate([vectors(server, name, text) for text in TEXTS] * 3)).all()
    ids = AutoTokenizer.from_pretrained(bert_folders[name])(TEXTS).input_ids
    assert [
        server.json("/tokenize", {"model": name, "content": text, "add_special": True})["tokens"] for text in TEXTS
    ] == ids
    assert (vectors(server, name, ids) == batch[: len(TEXTS)]).all()


def test_a_gguf_embedder_matches_transformers(cli, bert_folders, tools, tmp_path):  # noqa: F811
    cli("pull", tools.convert(bert_folders["minilm"], tmp_path / "minilm.gguf"), "--quant", "f16", "--name", "m")
    with Server(cli, "m", "--embeddings") as server:
        assert (vectors(server, "m", TEXTS) * mean_vectors(bert_folders["minilm"], TEXTS)).sum(1).min() > 0.99999


@torch.no_grad()
def test_a_reranker_matches_transformers(server, bert_folders):
    inputs = AutoTokenizer.from_pretrained(bert_folders["marco"])(
        [QUERY] * 4, DOCUMENTS, padding=True, return_tensors="pt"
    )
    logits = AutoModelForSequenceClassification.from_pretrained(bert_folders["marco"])(**inputs).logits[:, 0]
    assert np.abs(scores(server, "marco", raw_scores=True) - logits.numpy()).max() < 0.15
    body = {"model": "marco", "query": QUERY, "documents": [{"text": text} for text in DOCUMENTS]}
    (best,) = server.json(RERANK, {**body, "top_n": 1, "return_documents": True})["results"]
    assert (best["index"], best["document"]) == (3, {"text": DOCUMENTS[3]})
    assert best["relevance_score"] == pytest.approx(logits[3].sigmoid().item(), abs=0.02)


@torch.no_grad()
def test_qwen3s_embedder_and_reranker_match_transformers(cli, smollm2_folder, tmp_path):
    model, tokenizer = tiny_model("qwen3", max_position_embeddings=4096), AutoTokenizer.from_pretrained(smollm2_folder)
    cli("pull", save_tiny(model, tmp_path / "Qwen3-Reranker", smollm2_folder), "--quant", "f16", "--name", "ranks")
    folder = save_tiny(model.model, tmp_path / "embedder", smollm2_folder)
    (folder / "1_Pooling").mkdir()
    files = {
        "modules.json": [{"type": "sentence_transformers.models.Pooling", "path": "1_Pooling"}],
        "1_Pooling/config.json": {"pooling_mode_lasttoken": True, "pooling_mode_mean_tokens": False},
        "config_sentence_transformers.json": {"prompts": {"query": "Query:", "document": ""}},
    }
    for name, fields in files.items():
        (folder / name).write_text(json.dumps(fields))
    cli("pull", folder, "--quant", "f16", "--name", "embeds")
    texts = [*DOCUMENTS, " ".join(DOCUMENTS * 20)]  # The last takes two passes.
    with Server(cli) as server:
        got = vectors(server, "embeds", texts, prompt_name="query", dimensions=48)
        for text, vector in zip(texts, got, strict=True):
            hidden = model.model(**tokenizer("Query:" + text, return_tensors="pt")).last_hidden_state
            assert vector @ unit(hidden[0, -1, :48]) > 0.99999
        assert "document, query" in server.refusal(EMBED, {"model": "embeds", "input": "a", "prompt_name": "other"})

        (yes,), (no,) = tokenizer(["yes", "no"]).input_ids
        for text, score in zip(
            texts, scores(server, "ranks", texts, instruction="Find it", raw_scores=True), strict=True
        ):
            prompt = (
                "<|im_start|>system\nJudge whether the Document meets the requirements based on the Query and the "
                'Instruct provided. Note that the answer can only be "yes" or "no".<|im_end|>\n'
                "<|im_start|>user\n<Instruct>: Find it\n"
                f"<Query>: {QUERY}\n<Document>: {text}<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n"
            )
            logits = model(**tokenizer(prompt, return_tensors="pt")).logits[0, -1]
            assert score == pytest.approx((logits[yes] - logits[no]).item(), abs=0.01)


def test_clients_get_the_same_vectors(server):
    expected = vectors(server, "minilm", DOCUMENTS).astype(np.float32)
    # OpenAI's client asks for Base64, and decodes it after it has checked the response.
    client = server.openai.with_options(_extra_kwargs={"_strict_response_validation": False})
    assert (
        np.array([item.embedding for item in client.embeddings.create(model="minilm", input=DOCUMENTS).data])
        == expected
    ).all()
    client = ollama.Client(server.url)
    assert (np.array(client.embed("minilm", DOCUMENTS).embeddings, np.float32) == expected).all()
    assert (np.array(client.embeddings("minilm", DOCUMENTS[0]).embedding, np.float32) == expected[0]).all()
    assert client.show("minilm").capabilities == ["embedding"]


def test_a_langchain_search(server):
    embeddings = OpenAIEmbeddings(
        model="minilm", base_url=f"{server.url}/v1", api_key="none", check_embedding_ctx_length=False
    )
    search = InMemoryVectorStore.from_texts(DOCUMENTS, embeddings).similarity_search
    questions = ["How do trees regrow?", "baking bread", "travelling to Norway by rail", QUERY]
    assert [search(question, k=1)[0].page_content for question in questions] == DOCUMENTS


def test_bad_input_is_named(server, store):
    long = "word " * 600
    assert "input[1]: the text is too long: it has 602" in server.refusal(
        EMBED, {"model": "minilm", "input": ["a", long]}
    )
    assert "too long" in server.json("/api/embed", {"model": "minilm", "input": long}, status=400)["error"]
    assert (vectors(server, "minilm", long, truncate=True) == vectors(server, "minilm", "word " * 510)).all()
    assert "documents[0]: the text is too long" in server.refusal(
        RERANK, {"model": "marco", "query": "a", "documents": [long]}
    )
    assert scores(server, "marco", [long], truncate=True)[0] < 0.01
    for body, message in [
        ({"input": [[9906, 1917]]}, "check_embedding_ctx_length"),
        ({"input": ["a", None]}, "input[1]"),
        ({"input": ["a"] * 2049}, "more than 2048"),
        ({"input": "a", "dimensions": 385}, "dimensions"),
        ({"input": "a", "model": "marco"}, "is a reranker"),
        ({"input": "a", "model": "chat"}, "writes text"),
    ]:
        assert message in server.refusal(EMBED, {"model": "minilm", **body})
    assert server.json(EMBED, {"model": "minilm", "input": "[SEP]"})["usage"]["prompt_tokens"] == 5
    assert "is an embedder" in server.refusal(CHAT, {"model": "minilm", "messages": user("Hi")})
    assert "is an embedder" in store.error("run", "minilm", "Hi")


def test_a_module_that_would_change_the_vectors_is_refused(cli, bert_folders, tmp_path):
    folder = shutil.copytree(bert_folders["minilm"], tmp_path / "dense")
    (folder / "modules.json").write_text(
        json.dumps([{"type": "sentence_transformers.models.Dense", "path": "2_Dense"}])
    )
    assert "models.Dense" in cli.error("pull", folder)


def test_a_chat_keeps_streaming_beside_a_batch(server):
    server.chat(user("Hi"), model="chat", max_tokens=1)
    with ThreadPoolExecutor() as pool:
        batch = pool.submit(vectors, server, "minilm", [" ".join(DOCUMENTS * 8)] * 60)
        assert server.chat(user("Hi"), model="chat", max_tokens=3)["completion_tokens"] == 3
        assert len(batch.result()) == 60
    assert {"chat", "minilm"} <= {model["name"] for model in server.json("/api/ps")["models"]}


def test_an_embedder_stays_loaded_beside_a_model_that_streams(cli, bert_folders, granite, server):
    cli("pull", bert_folders["minilm"], "--name", "minilm")
    path = Path(granite.json("show", "granite")["path"])
    Path(cli.json("show", "minilm")["path"]).with_name(path.name).hardlink_to(path)
    settings = ("--memory", "1G", "--ctx", 256)
    assert cli.json("show", "granite", *settings)["memory_plan"]["streams"]
    with Server(cli, *settings) as shared:
        assert (vectors(shared, "minilm", DOCUMENTS) == vectors(server, "minilm", DOCUMENTS)).all()
        assert shared.chat(user("Hi"), model="granite", max_tokens=2)["completion_tokens"] == 2
        assert {model["name"] for model in shared.json("/api/ps")["models"]} == {"granite", "minilm"}
