"""The files in deploy/, checked by the tools that need no Docker and no cluster."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from ruleweir.language.fields import parse_duration
from tests.support import ROOT
from tests.support.engine import RULEWEIR, cli
from tests.support.rules import rule

DEPLOY = ROOT / "deploy"
DOCKERFILE = (DEPLOY / "Dockerfile").read_text()
IMAGE_SETTINGS = dict(re.findall(r"(RULEWEIR_\w+)=(\S+)", DOCKERFILE))
MANIFESTS = sorted((DEPLOY / "kubernetes").glob("*.yaml"))
STOP_SECONDS = 10


@pytest.fixture
def metrics(engine, name):
    """The names that /metrics serves."""
    engine.put(rule(name, {"type": "LogAction"}))
    families = text_string_to_metric_families(engine.start().http.get("/metrics").text)
    return {sample.name for family in families for sample in family.samples}


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def alerts():
    (group,) = yaml.safe_load((DEPLOY / "prometheus" / "alerts.yaml").read_text())["groups"]
    return group["rules"]


def dashboard_queries():
    dashboard = json.loads((DEPLOY / "grafana" / "dashboard.json").read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    for variable in dashboard["templating"]["list"]:
        if variable["type"] == "query":
            queries.append(re.fullmatch(r"label_values\((.*), \w+\)", variable["query"])[1])
    return [query.replace("$__rate_interval", "5m") for query in queries]


def names_in(query):
    """What is left without the matchers, ranges, groupings, functions and operators."""
    bare = re.sub(r"\{.*?\}|\[.*?\]|\w+ by \(.*?\)|\w+\(|\bor\b", " ", query)
    return set(re.findall(r"[A-Za-z_][\w:]*", bare))


def objects():
    found = (one for path in MANIFESTS for one in yaml.safe_load_all(path.read_text()))
    return {(one["kind"], one["metadata"]["name"]): one for one in found}


def test_the_alerts_fire_when_they_should_and_each_is_tested_and_documented():
    run("promtool", "check", "rules", "alerts.yaml", cwd=DEPLOY / "prometheus")
    run("promtool", "test", "rules", "alerts.test.yaml", cwd=DEPLOY / "prometheus")
    for path in (DEPLOY / "prometheus" / "alerts.test.yaml", DEPLOY.parent / "docs/monitoring.md"):
        named = set(re.findall(r"Ruleweir[A-Z]\w+", path.read_text()))
        assert named == {alert["alert"] for alert in alerts()}


def test_prometheus_parses_every_query_of_the_dashboard(tmp_path):
    rules = [{"record": f"q{n}", "expr": query} for n, query in enumerate(dashboard_queries())]
    (tmp_path / "rules").write_text(json.dumps({"groups": [{"name": "all", "rules": rules}]}))
    assert (
        f"{len(rules)} rules found" in run("promtool", "check", "rules", tmp_path / "rules").stdout
    )


def test_every_metric_that_is_named_is_served(metrics):
    for query in [*dashboard_queries(), *(alert["expr"] for alert in alerts())]:
        assert set() < names_in(query) <= metrics, query


def test_the_compose_file_is_valid_and_publishes_only_on_loopback():
    done = run("/usr/bin/docker-compose", "--file", DEPLOY / "compose.yaml", "config")
    services = yaml.safe_load(done.stdout)["services"]
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert len(ports) == 4
    for port in ports:
        # Compose 2 prints the long form.
        assert (port["host_ip"] if isinstance(port, dict) else port.split(":")[0]) == "127.0.0.1"


def test_the_manifests_fit_the_kubernetes_schema():
    done = run(Path(sys.executable).with_name("kubernetes-validate"), "--strict", *MANIFESTS)
    assert done.stdout.count("INFO") == len(objects()), done.stdout


def test_the_pod_fits_the_image_and_has_time_to_drain():
    found = objects()
    spec = found["StatefulSet", "ruleweir"]["spec"]
    pod, labels = spec["template"]["spec"], spec["template"]["metadata"]["labels"]
    (container,) = pod["containers"]
    mounts = {mount["name"]: Path(mount["mountPath"]) for mount in container["volumeMounts"]}
    (claim,) = spec["volumeClaimTemplates"]
    assert mounts[claim["metadata"]["name"]] == Path(IMAGE_SETTINGS["RULEWEIR_STATE"]).parent
    assert mounts["rules"] == Path(IMAGE_SETTINGS["RULEWEIR_RULES"])
    assert IMAGE_SETTINGS["RULEWEIR_LISTEN"].endswith(f":{container['ports'][0]['containerPort']}")
    assert f"USER {pod['securityContext']['runAsUser']}:" in DOCKERFILE
    assert found["Service", spec["serviceName"]]["spec"]["selector"] == labels
    *_, timeout = container["lifecycle"]["preStop"]["exec"]["command"]
    assert parse_duration(timeout) / 1000 + STOP_SECONDS < pod["terminationGracePeriodSeconds"]


def test_the_sample_rules_are_good(tmp_path):
    for name, text in objects()["ConfigMap", "ruleweir-rules"]["data"].items():
        (tmp_path / name).write_text(text)
    for directory in (tmp_path, DEPLOY / "rules"):
        done = cli("validate", directory, env=os.environ | {"HDFS_URL": "hdfs://localhost:8020"})
        assert (done.returncode, done.stderr) == (0, "")


def test_systemd_finds_no_fault_in_the_unit(tmp_path):
    text = (DEPLOY / "systemd" / "ruleweir.service").read_text()
    unit = tmp_path / "ruleweir.service"
    unit.write_text(text.replace("/opt/ruleweir/bin/ruleweir", RULEWEIR))
    # A misspelt key is only a warning, and other units on the machine may have their own.
    assert "ruleweir" not in run("systemd-analyze", "verify", unit).stderr
