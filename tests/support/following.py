"""For tests of the feed and its followers."""

import json
import shutil
from collections import defaultdict

import psycopg
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.embedded import command


def stored_steps(url):
    """By chain, each as the API shows it, straight from the table."""
    chains = defaultdict(list)
    with psycopg.connect(url) as connection:
        query = "SELECT run_id, body, seal FROM steps ORDER BY run_id, seq"
        for run, body, seal in connection.cursor().stream(query):
            chains[run].append(json.loads(body) | {"seal": seal.hex()})
    return chains


def by_chain(steps):
    chains = defaultdict(list)
    for step in steps:
        chains[step["run"]].append(step)
    return chains


def copy_of(installation, install):
    """Another installation, restored from a backup of this one as it is now."""
    copy, dump = install(installation.policies, empty=True), installation.folder / "backup.dump"
    shutil.copytree(installation.settings.keys, copy.settings.keys)
    assert command(installation, "db", "dump", dump).exit_code == 0
    assert command(copy, "db", "load", dump).exit_code == 0
    return copy


def spans_in(body):
    """Decoded with OpenTelemetry's own definitions."""
    [resource] = ExportTraceServiceRequest.FromString(body).resource_spans
    [scope] = resource.scope_spans
    return scope.spans
