"""The model gateway against LiteLLM's proxy, in alternation, with one stand-in provider.

Every turn reports a tool's result and gets one new call. LiteLLM has no database. Our figures
include the Gate and its commits, on the same cores, and a turn counts only if its call is sealed.
"""

import argparse
import asyncio
import json
import multiprocessing
import os
import resource
import secrets
import socket
import statistics
import subprocess
import sys
import threading
import time
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

import aiohttp
import httpx
import uvloop

from tests.bench.filling import bench_installation
from tests.bench.loads import spread
from tests.support.provider import Call, Provider, Reply, environment_without_providers
from tests.support.servers import FUSEONE, REPOSITORY, eventually, free_port

LITELLM = "litellm[proxy]==1.108.22"
ITS_OWN_DATA = (
    *("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS"),
    *("BLOG_POSTS", "POLICY_TEMPLATES"),
)
MODEL, KEY = "gpt-4o", f"sk-{secrets.token_hex(32)}"
TURNS_A_CONVERSATION = 20
PACK = """
tools:
  save_note: {effect: write, schema: {properties: {text: {type: string}}, required: [text]}}
agents:
  bench: {tools: [save_note], unattended: write, ceilings: {cost: 1000, tokens: 100000000}}
rates:
  models:
    openai/gpt-4o: {input: 2.5, output: 10}
"""
SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
TOOLS = [{"type": "function", "function": {"name": "save_note", "parameters": SCHEMA}}]


def provide(port):
    never = threading.Event()

    def answer(request):
        if b"Keep the stream open" in request.raw:
            return Reply("Thinking it over.", until=never, pause_after=2)
        return Reply(calls=[Call("save_note", {"text": uuid.uuid4().hex})])

    with Provider(answer, port, remember=False):
        never.wait()


@contextmanager
def running(command, env, ready_url, log):
    with (
        log.open("w") as file,
        subprocess.Popen(command, env=env, stdout=file, stderr=file) as child,
    ):

        def ready():
            assert child.poll() is None, log.read_text()
            try:
                return httpx.get(ready_url, trust_env=False, verify=False).is_success
            except httpx.TransportError:
                return False

        try:
            eventually(ready, 300)
            yield child
        finally:
            child.terminate()


@contextmanager
def running_litellm(venv, provider_url, folder, workers):
    if not (venv / "bin/litellm").exists():
        print(f"Installing {LITELLM} into {venv}", flush=True)
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        subprocess.run([venv / "bin/pip", "install", "--quiet", LITELLM], check=True)
    upstream = {"model": f"openai/{MODEL}", "api_base": f"{provider_url}/v1", "api_key": KEY}
    config = folder / "litellm.yaml"
    config.write_text(
        json.dumps({"model_list": [{"model_name": MODEL, "litellm_params": upstream}]})
    )
    url = f"http://127.0.0.1:{(port := free_port())}"
    command = [venv / "bin/litellm", "--config", config, "--host", "127.0.0.1", "--port", str(port)]
    command += ["--num_workers", str(workers), "--telemetry", "False"]
    with socket.socket() as nowhere:  # its proxy for any other host
        nowhere.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{nowhere.getsockname()[1]}"
        env = {"PATH": os.defpath, "HOME": str(folder), "NO_PROXY": "127.0.0.1"}
        env["LITELLM_MASTER_KEY"] = KEY
        env |= {"HTTP_PROXY": proxy, "HTTPS_PROXY": proxy, "LITELLM_LOG": "ERROR"}
        env |= {"LITELLM_MODE": "PRODUCTION"} | {f"LITELLM_LOCAL_{x}": "True" for x in ITS_OWN_DATA}
        with running(command, env, f"{url}/health/liveliness", folder / "litellm.log"):
            yield url


class Conversation:
    def __init__(self, http, url, stream=False, words="Take notes."):
        self.http, self.url, self.stream = http, f"{url}/v1/chat/completions", stream
        self.messages = [{"role": "user", "content": f"{words} {uuid.uuid4().hex}"}]

    def post(self):
        body = {"model": MODEL, "messages": self.messages, "tools": TOOLS, "stream": self.stream}
        return self.http.post(self.url, json=body, headers={"authorization": f"Bearer {KEY}"})

    async def turn(self):
        """Gives its seconds."""
        began = time.perf_counter()
        async with self.post() as response:
            text = await response.text()
        took = time.perf_counter() - began
        assert response.status == 200, text
        self.run = response.headers.get("FuseOne-Run")
        call = (
            streamed_call(text)
            if self.stream
            else json.loads(text)["choices"][0]["message"]["tool_calls"][0]
        )
        result = f"Saved as {uuid.uuid4().hex}. " * 5
        self.messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        self.messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
        return took


def streamed_call(text):
    chunks = [json.loads(line[6:]) for line in text.splitlines() if line.startswith("data: {")]
    pieces = [
        p for c in chunks for one in c["choices"] for p in one["delta"].get("tool_calls") or ()
    ]
    arguments = "".join(piece["function"].get("arguments") or "" for piece in pieces)
    function = {"name": pieces[0]["function"]["name"], "arguments": arguments}
    return {"id": pieces[0]["id"], "type": "function", "function": function}


def session():
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))


async def converse(url, conversations, seconds, stream=False):
    """Each turn's seconds, and the seconds that they all took."""
    times, began = [], time.perf_counter()

    async def one(http):
        while time.perf_counter() - began < seconds:
            chat = Conversation(http, url, stream)
            for _ in range(TURNS_A_CONVERSATION):
                if time.perf_counter() - began < seconds:
                    times.append(await chat.turn())

    async with session() as http:
        await asyncio.gather(*[one(http) for _ in range(conversations)])
    return times, time.perf_counter() - began


def compare_latency(urls, rounds, stream):
    added = {"FuseOne": [], "LiteLLM": []}
    for _ in range(rounds):
        took = {name: uvloop.run(converse(url, 1, 0.8, stream))[0] for name, url in urls.items()}
        for name, each in added.items():
            each.append(1000 * (statistics.median(took[name]) - statistics.median(took["direct"])))
    report(f"Added ms a turn, {'streamed' if stream else 'whole'}", added, ".1f")


def compare_rates(urls, installation, rounds, seconds):
    def released():
        return installation.sql(
            "SELECT count(*) FROM steps WHERE position(%s IN body) > 0", b'"kind":"tool_called"'
        )[0][0]

    rates = {"FuseOne": [], "LiteLLM": []}
    for _ in range(rounds):
        for name, each in rates.items():
            before = released()
            times, took = uvloop.run(converse(urls[name], 64, seconds))
            assert name != "FuseOne" or released() - before == len(times)
            each.append(len(times) / took)
    report("Turns a second, 64 conversations", rates, ".0f")


def report(what, figures, form):
    ratios = [ours / theirs for ours, theirs in zip(*figures.values(), strict=True)]
    both = ", ".join(f"{name} {spread(each, form)}" for name, each in figures.items())
    print(f"{what}: {both}. Ratio {spread(ratios)}", flush=True)


async def compare_storage(url, installation):
    """The rows of every table that has a run's id. Indexes grow with the rows."""
    query = "SELECT table_name FROM information_schema.columns WHERE column_name = 'run_id'"
    sizes = [
        f"SELECT pg_column_size(t) FROM {name} t WHERE run_id = %s"
        for (name,) in installation.sql(query)
    ]
    sizes.append("SELECT pg_column_size(t) FROM runs t WHERE id = %s")

    def stored(run):
        query = f"SELECT sum(size) FROM ({' UNION ALL '.join(sizes)}) AS rows (size)"
        return installation.sql(query, *[run] * len(sizes))[0][0]

    grown = {}
    async with session() as http:
        chat = Conversation(http, url)
        for number in range(1, 201):
            before = stored(chat.run) if number in (2, 200) else None
            await chat.turn()
            if before:
                grown[number] = stored(chat.run) - before
    print(
        f"Bytes for turn 2: {grown[2]}. Turn 200: {grown[200]}. Ratio {grown[200] / grown[2]:.2f}"
    )


def resident_mb(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmRSS:")[2].split()[0]) // 1024


async def hold_streams(url, process, count, prompt_kb):
    words, some = (
        "Keep the stream open. " + "Many words. " * (prompt_kb * 1000 // 12),
        asyncio.Semaphore(32),
    )

    async def opened(http):
        async with some:
            response = await Conversation(http, url, True, words).post()
            while b"Thinking" not in (line := await response.content.readline()):
                assert line, "the stream ended"
            return response

    before = resident_mb(process)
    async with session() as http:
        streams = await asyncio.gather(*[opened(http) for _ in range(count)])
        assert not any(each.content.at_eof() for each in streams)
        print(
            f"The gateway with {count} open streams, each from a prompt of {prompt_kb} KB:", end=" "
        )
        print(f"{resident_mb(process)} MB, from {before}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument(
        "--litellm", type=Path, default=REPOSITORY / ".tools/litellm", metavar="VENV"
    )
    parser.add_argument("--litellm-workers", type=int, default=1)
    parser.add_argument("--prompt-kb", type=int, default=32)
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    direct, ours = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    provider = multiprocessing.Process(
        target=provide, args=[int(direct.rpartition(":")[2])], daemon=True
    )
    provider.start()
    with ExitStack() as stack:
        installation = stack.enter_context(bench_installation(PACK))
        assert installation.sql("SHOW fsync") == [("on",)]
        gate = {"FUSEONE_URL": installation.serve().url}
        env = environment_without_providers(
            **gate, FUSEONE_TOKEN=installation.token("bench", "integrator")
        )
        command = [FUSEONE, "gateway", "--agent", "bench", "--listen", ours.removeprefix("http://")]
        command += ["--openai", f"{direct}/v1", "--anthropic", direct]
        folder = installation.folder
        gateway = stack.enter_context(
            running(command, env, f"{ours}/healthz", folder / "gateway.log")
        )
        theirs = stack.enter_context(
            running_litellm(options.litellm, direct, folder, options.litellm_workers)
        )
        urls = {"direct": direct, "FuseOne": ours, "LiteLLM": theirs}
        for url in urls.values():  # the first requests of each kind import and connect
            for stream in (False, True):
                uvloop.run(converse(url, 8, 1, stream))
        print("Each figure is the median of the rounds, then the least and the greatest.")
        compare_latency(urls, options.rounds, stream=False)
        compare_latency(urls, options.rounds, stream=True)
        compare_rates(urls, installation, options.rounds, options.seconds)
        uvloop.run(compare_storage(ours, installation))
        uvloop.run(hold_streams(ours, gateway, 1000, options.prompt_kb))


if __name__ == "__main__":
    main()
