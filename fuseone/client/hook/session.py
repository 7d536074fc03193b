"""One Claude Code event, answered. What only some events need is imported when they come."""

import re
import time

from fuseone.client.answers import AgentView, Approval, Body, RunView, ToolView, read_decision
from fuseone.client.connection import RUN_ID, Connection, route
from fuseone.client.decision import Decision
from fuseone.client.errors import FuseOneError, GateUnavailableError, RequestError, refusal
from fuseone.client.hook.credentials import find_gate
from fuseone.client.hook.journal import Entry, Journal, digest, forget_old_sessions
from fuseone.client.hook.options import Options
from fuseone.client.hook.outcomes import reported
from fuseone.client.hook.questions import (
    ENDINGS,
    INLINE,
    QUESTIONS,
    SCHEDULERS,
    entry_for,
    question_for,
    workspace_of,
)
from fuseone.client.hook.recording import UnreleasedError, record_unreleased, settle
from fuseone.client.hook.transcripts import (
    size_of,
    subagent_transcripts,
    transcript_of,
)
from fuseone.client.reports import failure

_TAKING_CONTEXT = ("PostToolUse", "PostToolUseFailure", "UserPromptSubmit")
_PAUSES = ("Stop", "SubagentStop")
_INLINE_RESULT = {"result": "The output went into the skill's text, unseen.", "converted": True}


def _text(event: Body, name: str) -> str:
    value = event.get(name)
    if not isinstance(value, str) or not value:
        raise FuseOneError(f"the event has no {name!r}")
    return value


def _run_of(session: str) -> str:
    if re.fullmatch(RUN_ID, session):
        return session
    from hashlib import sha256

    return sha256(session.encode(errors="replace")).hexdigest()[:32]


class Session:
    def __init__(self, options: Options, event: Body, call: str) -> None:
        connection = Connection(*find_gate(options.url), options.timeout / 2)
        self._id, self._name = _text(event, "session_id"), _text(event, "hook_event_name")
        self._connection, self._options, self._event = connection, options, event
        self._run = options.run or _run_of(self._id)
        self._workspace, self._call_id = workspace_of(event), call
        self._journal = Journal(connection.url, self._id)

    def answer(self) -> Body | None:
        """What to print. Nothing leaves the user's own permission prompts in force."""
        name = self._name
        if name == "SessionStart":
            self._start()
            return None
        if name in ENDINGS:
            self._note_ending()
        if self._options.trial:
            self._agent()  # an outage may have kept the run from being started
        # Nothing is asked while the Gate lacks a result that could change its answer.
        settle(self._connection, self._journal)
        if name in QUESTIONS:
            return self._ask()
        stopped = self._record_usage()
        if name == "UserPromptSubmit":
            if stopped:
                return {"decision": "block", "reason": self._stop(stopped)["stopReason"]}
            self._record_prompt()
        elif name == "SessionEnd":
            self._journal.tidy()
        elif stopped:
            return self._stop(stopped)
        return self._told()

    def _told(self) -> Body | None:
        """People's words for the model that came with the decision on a turn already taken."""
        told = self._journal.recall("told") if self._name in _TAKING_CONTEXT else None
        if not told:
            return None
        self._journal.note("told", None)
        context = {"hookEventName": self._name, "additionalContext": " ".join(told)}
        return {"hookSpecificOutput": context}

    def _start(self) -> None:
        """The Gate is not asked, so that a session that is opened and left leaves no run."""
        source = self._event.get("source")
        if source in ("fork", "resume") and self._journal.recall("origins") is None:
            self._journal.note("began", source)
        self._begin_usage()
        forget_old_sessions()

    def _join(self) -> RunView:
        from fuseone.client.joining import join_run, read_context

        agent, context = self._options.agent, read_context(self._options.context)
        view = join_run(self._connection, agent, self._run, self._workspace, context)
        if self._journal.recall("began") == "resume":
            # With nothing on record, its conversation so far took place without the hook.
            self._journal.note("began", "unseen" if view.spend.get("steps") == 1 else None)
        return view

    def _agent(self) -> AgentView:
        """A run keeps its policy, so the Gate is asked for this once a session."""
        known, whose = self._journal.recall("agent"), self._options.whose(self._run)
        if known and known["whose"] == whose:
            return AgentView.read(known["view"])
        from fuseone.client.joining import describe_agent

        self._join()
        agent = describe_agent(self._connection, self._options.agent, self._run)
        calls = self._connection.spelled_out(route("runs", self._run, "calls"))
        self._journal.note("agent", {"whose": whose, "view": agent.raw, "calls": calls})
        if self._options.trial:
            self._last_seen().note("monitor", agent.monitor)
        return agent

    def _origins(self) -> list[str]:
        """The sessions that this one was forked from. A fork's transcript is only written after
        its first prompt, so they are looked for before its first call."""
        known: list[str] | None = self._journal.recall("origins")
        if known is not None:
            return known
        from fuseone.client.hook import history

        began = self._journal.recall("began")
        transcript, patience = self._event.get("transcript_path"), time.monotonic() + 1
        while began == "fork" and not size_of(transcript) and time.monotonic() < patience:
            time.sleep(0.02)
        origins = history.origins_in(transcript, self._id)
        runs = {origin: self._options.run or _run_of(origin) for origin in origins}
        if not all(history.is_clean(self._connection, *each) for each in runs.items()):
            history.taint(self._connection, self._run, {"forked_from": origins})
        elif began == "unseen" or (began == "fork" and not origins):
            history.taint(self._connection, self._run, "A conversation that is not on record.")
        self._journal.note("origins", origins)
        return origins

    def _ask(self) -> Body | None:
        event, inline = self._event, self._name == INLINE
        tool, arguments = _text(event, "tool_name"), event.get("tool_input")
        if not isinstance(arguments, dict):
            raise FuseOneError("the event's 'tool_input' is not an object")
        if tool in SCHEDULERS:
            from fuseone.client.hook.prompts import note_scheduled

            note_scheduled(str(arguments.get("prompt", "")))
        _text(event, "tool_use_id")
        entry, agent = entry_for(event, self._run, self._call_id), self._agent()
        view = agent.tool(tool)
        question = question_for(
            event, view.raw if view else {}, agent.self_approval, self._origins()
        )
        decision = self._decide(entry, question)
        if decision.releases:
            # No event follows a skill's inline command.
            self._journal.write(entry.but(report=_INLINE_RESULT) if inline else entry)
            if decision.tell and not inline:
                told = {"hookEventName": self._name, "additionalContext": decision.reason}
                return {"hookSpecificOutput": told}
            return None
        if decision.verdict == "ask" and decision.raw.get("prompted"):
            return self._prompt(entry, question, decision, agent)
        reason = refusal(decision, self._connection.url, self._run).for_model
        if decision.verdict == "park" and decision.rule == "ceiling":  # further turns cost too
            return self._permission("deny", reason) | self._stop(decision)
        # Claude Code prompts for no inline command: there, `ask` keeps it from running.
        return self._permission("ask" if inline and decision.verdict == "ask" else "deny", reason)

    def _decide(self, entry: Entry, question: Body) -> Decision:
        try:
            body = {**question, "id": entry.call}
            answer = self._connection.post(route("runs", self._run, "calls"), body)
            return read_decision(answer, entry.call)
        except RequestError:
            self._journal.note("agent", None)  # the run may be gone, and is then started anew
            raise
        except GateUnavailableError:
            # The lost answer may have been `allow`. The next event gives that release back.
            unused = failure("not_run", "The Gate's answer was lost.", no_effect=True)
            self._journal.write(entry.but(use=entry.call, report=unused))
            raise

    def _stop(self, decision: Decision) -> Body:
        reason = f"FuseOne: {refusal(decision, self._connection.url, self._run)}"
        return {"continue": False, "stopReason": reason}

    def _permission(self, decision: str, reason: str) -> Body:
        fields = {"permissionDecision": decision, "permissionDecisionReason": reason}
        return {"hookSpecificOutput": {"hookEventName": self._name, **fields}}

    def _prompt(self, entry: Entry, question: Body, decision: Decision, agent: AgentView) -> Body:
        approval = Approval.read(self._connection.get(route("approvals", str(decision.approval))))
        scope = self._options.scope if self._options.scope in approval.scopes else "call"
        prompt = {"question": question, "approval": approval.id, "scope": scope}
        self._journal.write(entry.but(prompt=prompt))
        further = [each["reason"] for each in approval.raw.get("reasons", ())[1:]]
        reason = " ".join(["FuseOne:", decision.reason, *further])
        if scope == "tool":
            covered = _in_group(agent.tool(question["tool"]), agent) or [question["tool"]]
            reason += (
                f" Yes also covers further {', '.join(covered)} calls inside their fences,"
                " until the next outside read."
            )
        answer = self._permission("ask", reason)
        if decision.tell:  # a prompt's reason is shown to the developer, and not to the model
            answer["hookSpecificOutput"]["additionalContext"] = decision.tell
        return answer

    def _note_ending(self) -> None:
        use, report = _text(self._event, "tool_use_id"), reported(self._event)
        if entry := self._journal.find(use):
            # On disk before anything can fail, so that an outage only delays the record.
            self._journal.write(entry.but(report=report))
        elif not (self._journal.is_closed(use) or report.get("error", {}).get("no_effect")):
            self._join()
            record_unreleased(self._connection, self._run, self._call(), report)
            raise UnreleasedError("this call ran without the Gate's release. Check the settings")

    def _call(self) -> Body:
        return {"tool": self._event.get("tool_name"), "arguments": self._event.get("tool_input")}

    def _record_prompt(self) -> None:
        """What the user types vouches for its addresses and paths, and ends a stall."""
        from fuseone.client.hook.prompts import author_of

        prompt, view = self._event.get("prompt"), self._join()
        if view.status not in ("running", "waiting", "parked") or not isinstance(prompt, str):
            return
        # What the session wrote to itself is on record as its calls.
        if (author := author_of(self._event, prompt)) != "session":
            message = {"content": prompt, "external": author == "outsider"}
            self._connection.post(route("runs", self._run, "messages"), message, repeatable=False)

    def _begin_usage(self) -> None:
        """Settings from release 1.0.0 send none of the events that lead here. Their packs have
        ceilings on turns and tokens that a session would soon reach."""
        with self._journal.alone("usage.lock"):
            if self._journal.recall("usage") is None:
                self._journal.note("usage", {})

    def _record_usage(self) -> Decision | None:
        """Gives the refusal, if the Gate has no room for the session's turns."""
        if self._name in _PAUSES:
            self._begin_usage()
        own = transcript_of(self._event)
        if self._options.no_usage or not size_of(own) or self._journal.recall("usage") is None:
            return None
        from fuseone.client.hook.usage import Usage

        transcripts = [str(own)]
        if self._name not in (*ENDINGS, "SubagentStop"):
            transcripts += subagent_transcripts(self._event)
        self._agent()
        usage = Usage(self._connection, self._journal, self._run, self._id)
        try:
            return usage.record(transcripts, at_rest=self._name in ("SessionEnd", "SubagentStop"))
        except GateUnavailableError:
            return None  # the transcript keeps it for the next event

    def _last_seen(self) -> Journal:
        return Journal(self._connection.url, digest("agent", self._options.agent))

    def goes_on_without_gate(self) -> bool:
        """During a trial, and only while the agent was last seen in monitor mode. A call that runs
        is put on record, as one that was never released, when the Gate is back."""
        if not self._options.trial or self._last_seen().recall("monitor") is False:
            return False
        if self._name in QUESTIONS:
            entry = entry_for(self._event, self._run, "")
            report = _INLINE_RESULT if self._name == INLINE else None
            self._journal.write(entry.but(prompt={"question": self._call()}, report=report))
        return True


def _in_group(tool: ToolView | None, agent: AgentView) -> list[str]:
    groups = {name: each.raw.get("approval_group") for name, each in agent.tools.items()}
    group = tool and tool.raw.get("approval_group")
    return [name for name in groups if group and groups[name] == group]
