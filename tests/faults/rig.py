"""clients, and agents behind a model gateway -> HAProxy -> two replicas -> relays -> Postgres."""

import json
import shutil
import subprocess
from contextlib import ExitStack, closing, contextmanager

from fuseone.service.access.tokens import NewToken, create_token
from fuseone.service.callers import OPERATOR
from tests.faults.conversations import Model
from tests.faults.launcher import FAKETIME, Launcher
from tests.faults.pack import CREDENTIALS, pack_of
from tests.faults.pair import Pair
from tests.faults.record import Line
from tests.faults.relay import Relay
from tests.faults.waiting import until
from tests.support.provider import Provider, environment_without_providers
from tests.support.servers import Installation, free_port

_NEEDED = {"haproxy": shutil.which("haproxy"), "libfaketime": FAKETIME, "cc": shutil.which("cc")}
MISSING = [name for name, found in _NEEDED.items() if not found]
GRACE_S = 5

# Round robin for each request, so that no run sticks to a replica.
HAPROXY = """
global
  nbthread 1
  maxconn 200
defaults
  mode http
  timeout connect 1s
  timeout check 5s
  timeout client 60s
  timeout server 60s
listen gate
  bind 127.0.0.1:{port}
  balance roundrobin
  option httpchk GET /readyz
  default-server check inter 500ms downinter 100ms fall 1 rise 1
  server one 127.0.0.1:{one}
  server two 127.0.0.1:{two}
"""


def status_of(port, path):
    with closing(Line(port)) as line:
        return line.exchange(path).status


class Program:
    """A `fuseone` command, which may be started again and again."""

    def __init__(self, rig, name, arguments, env=None):
        self._rig, self._arguments, self.env = rig, arguments, env or {}
        self._log = rig.folder / f"{name}.log"
        self.process = None

    def start(self, *flags):
        rig, arguments = self._rig, [*self._arguments, *flags]
        self.process = rig.launcher.start(arguments, rig.env | self.env, self._log, rig.breakages)
        return self.process

    def kill(self):
        if self.process:
            self.process.kill()

    @property
    def log(self):
        return self._log.read_text()[-1500:]

    def await_answer(self, path):
        def answers():
            assert self.process.poll() is None, self.log
            return status_of(self.port, path) == 200

        until(answers, f"{self._log.stem} to answer {path}")


class Replica(Program):
    """A server with a wall clock of its own, and its own way to the keys."""

    def __init__(self, rig, name):
        self.port = free_port()
        self._clock, self._keys = rig.folder / f"{name}.clock", rig.folder / f"{name}.keys"
        self.set_clock(behind_s=0)
        self.use_keys(rig.keys)
        env = {
            "FUSEONE_GRACE_S": str(GRACE_S),
            "FUSEONE_KEYS": str(self._keys),
            "FAKETIME_TIMESTAMP_FILE": str(self._clock),
        }
        super().__init__(rig, name, ["serve", "--port", self.port], env)

    def set_clock(self, behind_s):
        self.behind_s = behind_s
        draft = self._clock.with_suffix(".new")
        draft.write_text(f"-{behind_s}\n")
        draft.replace(self._clock)

    def use_keys(self, folder):
        draft = self._keys.with_suffix(".new")
        draft.symlink_to(folder)
        draft.replace(self._keys)


class Gateway(Program):
    def __init__(self, rig, provider):
        self.port = free_port()
        providers = ["--openai", provider.openai_url, "--anthropic", provider.anthropic_url]
        flags = ["--agent", "assistant", "--listen", self.port, "--wait", 0, *providers]
        super().__init__(rig, "gateway", ["gateway", *flags], rig.env_of("integrator"))


class Rig:
    def __init__(self, folder, launcher, agents):
        self.folder, self.launcher, self.agents = folder, launcher, agents
        self.port = free_port()
        self.pair = Pair(folder)
        self._relays = {member: Relay(member.url) for member in self.pair.members}
        hosts = ",".join(f"127.0.0.1:{relay.port}" for relay in self._relays.values())
        url = f"postgresql://fuseone@{hosts}/fuseone?target_session_attrs=read-write"
        self._installation = Installation(folder, url, json.dumps(pack_of(agents)))
        own = {k: v for k, v in self._installation.env.items() if k.startswith("FUSEONE_")}
        self.env = environment_without_providers(**own)
        self.env["SSL_CERT_DIR"] = str(folder)  # short-lived processes would only load them
        self.env.pop("SSL_CERT_FILE", None)
        self.keys = self._installation.settings.keys
        self.keys.mkdir(parents=True)
        self.replicas = [Replica(self, name) for name in ("one", "two")]
        self.model = Model()
        self.breakages = ()
        self.tokens, self.principals = {}, {}

    @property
    def relay(self):
        return self._relays[self.pair.primary]

    def env_of(self, credential):
        url = f"http://127.0.0.1:{self.port}"
        return {"FUSEONE_URL": url, "FUSEONE_TOKEN": self.tokens[credential]}

    def start(self, stack):
        for relay in self._relays.values():
            stack.callback(relay.close)
        stack.callback(self.pair.stop)
        self.pair.start()
        self.launcher.ask(compile=str(self._installation.policies))
        for replica in self.replicas:  # together, so they race to make the keys and the tables
            replica.start()
            stack.callback(replica.kill)
        stack.callback(stack.enter_context(self._haproxy()).kill)
        self._await_gate()
        self._installation.operate(self._make_tokens)
        self.gateway = Gateway(self, stack.enter_context(Provider(self.model, remember=False)))
        self.gateway.start()
        stack.callback(self.gateway.kill)
        self.await_ready()

    def restart(self, breakages):
        """From here on, every process runs with these breakages."""
        self.breakages = breakages
        for program in (*self.replicas, self.gateway):
            program.kill()
            program.start()
        self.await_ready()

    def command(self, *arguments):
        """Runs it as the operator would. Gives nothing if it succeeds, or else what it said."""
        program = Program(self, arguments[0], arguments)
        code = program.start().wait(600)
        return None if code == 0 else f"exit {code}: {program.log}"

    def await_ready(self):
        self._await_gate()
        self.gateway.await_answer("/healthz")

    def _await_gate(self):
        for replica in self.replicas:
            replica.await_answer("/readyz")
        until(lambda: status_of(self.port, "/readyz") == 200, "HAProxy to find a replica")

    async def _make_tokens(self, service):
        for credential, (name, role, groups) in CREDENTIALS.items():
            request = NewToken(name=name, roles=(role,), groups=groups)
            made = await create_token(service, OPERATOR, request)
            self.tokens[credential], self.principals[made.principal] = made.token, name

    def _haproxy(self):
        one, two = (replica.port for replica in self.replicas)
        settings = self.folder / "haproxy.cfg"
        settings.write_text(HAPROXY.format(port=self.port, one=one, two=two))
        with (self.folder / "haproxy.log").open("w") as log:
            return subprocess.Popen(["haproxy", "-db", "-f", settings], stdout=log, stderr=log)


@contextmanager
def running_rig(folder, agents, launcher=None, breakages=()):
    with ExitStack() as stack:
        rig = Rig(folder, launcher or stack.enter_context(Launcher()), agents)
        rig.breakages = breakages
        rig.start(stack)
        yield rig
