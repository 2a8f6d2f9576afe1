"""Each recipe for a few steps, on real stacks and a small real model."""

import contextlib
import itertools
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from typer.testing import CliRunner

from warroom import Action, History, Refused
from warroom.agents.clients import LocalClient
from warroom.agents.evaluation.results import read_rows
from warroom.agents.play import play
from warroom.agents.roster import find_agent
from warroom.agents.training import dataset, seeds
from warroom.agents.training.run_folder import read_metrics
from warroom.cli import app
from warroom.env_api.library import shared_pool
from warroom.harness.records.options import Options

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CAUSE = "worker_memory_leak"
PLACE = "instance:worker-1"
TASK = f"fault:{CAUSE}"


def warroom(*arguments):
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.output


def played(agent, task=TASK, seed=0):
    outcome = play(find_agent(agent), LocalClient("local"), Options(task_id=task, seed=seed))
    assert outcome.error is None
    return outcome


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("histories")
    episodes = [("reference", TASK, 0), ("reference", TASK, 1), ("declare", TASK, 2), ("runbook", TASK, 13)]
    for number, episode in enumerate([*episodes, ("reference", "fault:dead_replication_slot", 3)]):
        played(*episode).history.save(folder / f"{number}.json")
    said = warroom("train", "dataset", folder, "--out", folder / "chat.jsonl")
    assert "2 kept, " in said and "2 held out" in said and "1 scored under 0.7" in said
    return folder / "chat.jsonl"


def test_a_data_set_holds_what_the_agent_saw_and_did_and_nothing_held_out(data):
    first, second = dataset.read(data)
    assert (first.seed, second.seed) == (0, 1)
    told, said = ([each.content for each in first.messages if each.role == role] for role in ("user", "assistant"))
    assert "HighMemory worker" in told[0] and not any(CAUSE in text for text in told)
    assert said[-2:] == ["restart worker", f"done {PLACE}"]
    assert len(said) == len(History.load(data.with_name("0.json")).steps)


def test_a_data_set_is_read_as_windows_saves_it_and_a_mistake_has_its_line(data, tmp_path):
    (tmp_path / "a.jsonl").write_bytes(b"\xef\xbb\xbf" + data.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert dataset.read(tmp_path / "a.jsonl") == dataset.read(data)
    (tmp_path / "b.jsonl").write_text(data.read_text() + '{"messages": []}\n')
    with pytest.raises(Refused, match=r"b.jsonl:3: messages"):
        dataset.read(tmp_path / "b.jsonl")


def test_training_never_draws_a_held_out_seed_or_fault():
    drawn = seeds.incidents("easy", 50_000, 0)
    assert not {13, 99, 777} & {each.seed for each in drawn} and max(each.seed for each in drawn) < 100_000
    assert {each.split for each in drawn} == {"train"} and seeds.incidents("easy", 5, 0) == drawn[:5]
    with pytest.raises(Refused, match="test split"):
        seeds.incidents("fault:dead_replication_slot", 1, 0)


@contextlib.contextmanager
def two_gpus():
    """Transformers counts two GPUs, and still computes on the CPU."""
    from transformers import TrainingArguments

    set_up = TrainingArguments.__post_init__

    def set_up_with_two(config):
        set_up(config)
        config._n_gpu = 2

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TrainingArguments, "__post_init__", set_up_with_two)
        yield


@pytest.fixture(scope="module")
def adapter(data, tmp_path_factory):
    out = tmp_path_factory.mktemp("sft")
    with two_gpus():
        warroom("train", "sft", data, "--out", out, "--epochs", 2, "--batch-size", 1)
    early = read_metrics(out)
    warroom("train", "sft", data, "--out", out, "--epochs", 10, "--batch-size", 1)
    assert len(early) == 4 and read_metrics(out)[:4] == early
    return out


@pytest.mark.train
def test_sft_resumes_and_its_adapter_repairs_what_it_was_shown(data, adapter):
    metrics = read_metrics(adapter)
    assert [row["step"] for row in metrics] == list(range(1, 21)) and metrics[-1]["loss"] < metrics[0]["loss"] / 5
    after = played(f"lm={adapter}", seed=5)
    assert after.grade.recovered and after.usage.completion_tokens
    with pytest.raises(Refused, match="rank 16, not 8"):
        warroom("train", "sft", data, "--out", adapter, "--batch-size", 1, "--rank", 8)


@pytest.mark.train
def test_the_tokens_are_the_chat_templates_and_only_actions_are_learned(data):
    from transformers import AutoTokenizer

    from warroom.agents.training.sft import IGNORED, tokens

    tokenizer, example = AutoTokenizer.from_pretrained(MODEL), dataset.read(data)[0]
    row = tokens(tokenizer, example)
    whole = tokenizer.apply_chat_template([each.model_dump() for each in example.messages], tokenize=False)
    assert tokenizer.decode(row["input_ids"]) == whole.rstrip()
    learned = tokenizer.decode([token for token in row["labels"] if token != IGNORED])
    assert learned == "".join(f"{each.content}<|im_end|>" for each in example.messages if each.role == "assistant")


@pytest.mark.train
def test_grpo_learns_from_groups_that_share_a_seed_and_leaks_no_stack(adapter, tmp_path, monkeypatch):
    from warroom.agents.training.language_model import Player

    resets, reset = [], LocalClient.reset
    monkeypatch.setattr(LocalClient, "reset", lambda *given: resets.append(given[1].seed) or reset(*given))
    # The adapter knows this repair by heart. One reply in four is made a guess, so that a group's episodes differ.
    generate, heat = Player.generate, itertools.cycle([1, 1, 1, 3])
    monkeypatch.setattr(Player, "generate", lambda player, temperature: generate(player, next(heat) * temperature))
    (tmp_path / "short.yaml").write_text(f"faults: [{CAUSE}]\nmax_steps: 4\n")
    command = ("train", "grpo", "--model", adapter, "--task", tmp_path / "short.yaml", "--out", tmp_path / "grpo")
    with two_gpus():
        warroom(*command, "--steps", 1)
    warroom(*command, "--steps", 2)
    metrics = read_metrics(tmp_path / "grpo")
    assert [row["step"] for row in metrics] == [1, 2] and any(row["reward_std"] and row["grad_norm"] for row in metrics)
    assert resets == [resets[0]] * 4 + [resets[4]] * 4 and resets[0] != resets[4]
    assert shared_pool("local").in_use == 0
    weights = [(folder / "adapter_model.safetensors").read_bytes() for folder in (adapter, tmp_path / "grpo")]
    assert weights[0] != weights[1]


@pytest.mark.train
@pytest.mark.parametrize(("generation", "fast"), [(7, False), (8, True)])
def test_bf16_is_not_used_on_a_gpu_that_only_emulates_it(generation, fast, monkeypatch):
    from torch import cuda

    from warroom.agents.training.language_model import has_fast_bf16

    monkeypatch.setattr(cuda, "is_available", lambda: True)
    monkeypatch.setattr(cuda, "current_device", lambda: 0)
    monkeypatch.setattr(cuda, "get_device_properties", lambda _: SimpleNamespace(major=generation))
    monkeypatch.setattr(cuda, "_check_bf16_tensor_supported", lambda _: True)
    assert cuda.is_bf16_supported() and has_fast_bf16() == fast


@pytest.mark.train
def test_a_reply_from_vllm_ends_with_its_line():
    from transformers import AutoTokenizer

    from warroom.agents.training.language_model import Player
    from warroom.agents.training.rollout import sample_with_vllm
    from warroom.harness.records.observation import Observation

    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    rounds = [["restart cache\nThen I wait.", "Perhaps the cache is down", "done<|im_end|>", "\n"], ["logs db\nOK"]]
    contexts = []

    def generate(prompts, images, count):
        contexts.extend(prompts)
        completions = [tokenizer.encode(text) for text in rounds.pop(0)]
        return prompts, completions, [[[-token] for token in ids] for ids in completions], None, None

    players = [Player(None, tokenizer, SimpleNamespace(observation=Observation())) for _ in range(4)]
    replies = sample_with_vllm(SimpleNamespace(generate=generate), players)
    said = [tokenizer.decode(reply.ids) for reply in replies]
    assert said == ["restart cache\n", "Perhaps the", "done<|im_end|>", "\nlogs db\n"]
    assert all(reply.logprobs == [-token for token in reply.ids] for reply in replies)
    assert contexts[4] == contexts[3] + tokenizer.encode("\n")


@pytest.mark.train
def test_trls_environment_factory_plays_and_gives_its_stacks_back(tmp_path):
    from datasets import Dataset
    from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM
    from trl import GRPOConfig, GRPOTrainer
    from trl.chat_template_utils import qwen3_chat_template

    from warroom.agents.training import trainers
    from warroom.agents.trl import IncidentEnvironment

    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    tokenizer.chat_template = qwen3_chat_template
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), max_position_embeddings=8192, **sizes))
    config = GRPOConfig(**trainers.arguments(tmp_path, 2, 9), max_steps=1, num_generations=2, max_completion_length=8)
    rows = Dataset.from_list([{"prompt": [{"role": "user", "content": "Go."}], "task_id": TASK, "seed": 0}])
    trainer = GRPOTrainer(
        model, args=config, train_dataset=rows, processing_class=tokenizer, environment_factory=IncidentEnvironment
    )
    trainer.train()
    assert trainer.state.log_history[0]["reward"] == pytest.approx(0.01) and shared_pool("local").in_use == 0


@pytest.mark.train
def test_reinforce_resumes_and_its_network_is_evaluated_and_plotted(tmp_path):
    net, report = tmp_path / "net", tmp_path / "eval"
    for episodes in (3, 6):
        warroom("train", "reinforce", "--task", TASK, "--episodes", episodes, "--out", net)
    assert [(row["step"], row["episodes"]) for row in read_metrics(net)] == [(1, 3), (2, 6)]
    warroom("eval", "--agents", f"declare,net={net}", "--tasks", TASK, "--seeds", 13, "--jobs", 1, "--out", report)
    [row] = [row for row in read_rows(report / "results.csv") if row.agent != "declare"]
    assert History.load(report / row.history).filed[0].partition(":")[2].startswith("worker")
    warroom("train", "plot", net, report, "--out", tmp_path, "--before", "declare", "--after", f"net={net}")
    assert sorted(path.name for path in tmp_path.glob("*.png")) == ["curves.png", "episode.png", "scores.png"]
    warroom("train", "reinforce", "--task", TASK, "--episodes", 7, "--out", net)
    with pytest.raises(Refused, match="another --out"):
        warroom("eval", "--agents", f"net={net}", "--tasks", TASK, "--seeds", 13, "--out", report)


@pytest.mark.train
def test_the_llm_agent_plays_against_a_real_server(tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [Path(sys.executable).with_name("transformers"), "serve", MODEL, "--dtype", "float32"]
    environment = os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1"}
    with subprocess.Popen([*command, "--host", "127.0.0.1", "--port", str(port)], env=environment) as server:
        try:
            with httpx.Client(base_url=f"http://127.0.0.1:{port}") as http:
                while server.poll() is None:
                    try:
                        http.get("/health")
                        break
                    except httpx.TransportError:
                        time.sleep(0.5)
            monkeypatch.setenv("API_BASE_URL", f"http://127.0.0.1:{port}/v1")
            monkeypatch.setenv("MODEL_NAME", MODEL)
            monkeypatch.setenv("LLM_MAX_TOKENS", "2")
            (tmp_path / "one.yaml").write_text(json.dumps({"faults": ["cache_down"], "max_steps": 1}))
            outcomes = []
            for agent, api in (("llm", "chat"), ("llm-console", "responses")):
                monkeypatch.setenv("LLM_API", api)
                outcomes.append(played(agent, str(tmp_path / "one.yaml")))
        finally:
            server.kill()
    for outcome in outcomes:
        assert outcome.status == "graded" and outcome.grade.steps == 1
        assert outcome.usage.prompt_tokens > 300 and outcome.usage.completion_tokens == 2
        assert "cut off" in outcome.history.steps[0].observation.error and "cut off" in outcome.warning


@pytest.mark.train
def test_a_trained_model_plays_no_part_of_a_statement():
    from transformers import AutoTokenizer

    from warroom.agents.training.transcript import Transcript

    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    transcript = Transcript(tokenizer, "system", "page")
    whole = "sql DELETE FROM ledger_entries\nWHERE id = 7"
    assert transcript.add_reply([*tokenizer.encode(whole), transcript.end_of_turn]) == whole
    assert transcript.add_reply(tokenizer.encode("restart cache\n")) == "restart cache"
    for part in ("sql DELETE FROM ledger_entries", "sql DELETE FROM ledger_entries\n"):
        with pytest.raises(Refused, match="cut off"):
            Action.parse(transcript.add_reply(tokenizer.encode(part)))
