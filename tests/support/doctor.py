"""`ruleweir doctor` as users run it."""

import json
import os

from tests.support.engine import cli


class Doctor:
    def __init__(self, directory, broker):
        self.rules, self.state, self.broker = directory / "rules", directory / "state", broker
        self.rules.mkdir()

    def put(self, rule):
        (self.rules / f"{rule['RuleName']}.json").write_text(json.dumps(rule))

    def put_targets(self, targets):
        """A rule for each name, with that one action."""
        for name, (kind, parameters) in targets.items():
            actions = [{"type": kind, "parameter": parameters}]
            self.put({"RuleName": name, "input": {"type": "MQ", "MQName": "q"}, "actions": actions})

    def run(self, *options, **environment):
        where = [self.rules, "--broker", self.broker, "--state", self.state, "--min-free", "1MiB"]
        options = ["--json", "--timeout", "60s", *options]  # The last one counts.
        done = cli("doctor", *where, *options, env=os.environ | environment)
        assert not done.stderr, done.stderr
        findings = json.loads(done.stdout)
        assert done.returncode == bool(failures(findings))
        return findings


def failures(findings):
    """Their texts, by the first rule's name or else the check's."""
    return {(*one["rules"], one["check"])[0]: one["text"] for one in findings if not one["ok"]}


DOWN = "Check that it is up"


def expect(doctor, kind, cases, *options, **environment):
    """Each case is its parameters, whether it passes, and words of the finding."""
    doctor.put_targets({f"case {n:02}": (kind, case[0]) for n, case in enumerate(cases)})
    findings = doctor.run(*options, **environment)
    found = [one for one in findings if one["check"] == kind]
    assert len(found) == len(cases), findings
    for one, (_, ok, words) in zip(found, cases, strict=True):
        assert (one["ok"], words in one["text"]) == (ok, True), one
    assert "s3cret" not in json.dumps(findings)
