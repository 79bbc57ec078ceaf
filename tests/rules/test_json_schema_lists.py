"""Wherever a rule may give one value for a list, an editor accepts it too."""

import jsonschema

from ruleweir.rules.files import load_document
from ruleweir.rules.json_schema import json_schema


def test_one_value_stands_for_a_list_in_the_json_schema():
    upsert = {"url": "out", "mode": "upsert", "key": "id"}
    document = {
        "RuleName": "r",
        "schedule": {
            "trigger": "status",
            "program": "p",
            "statuses": "completed",
            "constraints": {"type": "concurrency", "max": 1},
        },
        "actions": {"type": "DeltaAction", "parameter": upsert},
        "failover": {"type": "LogAction"},
    }
    editor = jsonschema.Draft202012Validator(json_schema())
    load_document(document, "r.json")
    editor.validate(document)
    upsert["key"] = {"id": 1}
    assert not editor.is_valid(document)
