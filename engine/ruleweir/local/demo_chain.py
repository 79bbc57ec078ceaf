"""The nightly chain of `ruleweir demo --console`, which is backfilled when the demo starts."""

from datetime import date, timedelta
from typing import Any

FIRST_RULE = "Export sales"
DAYS = 14
_EXPORT = 'for shop in DE FR IN US; do echo "exported shop $shop for $1"; sleep 0.2; done'
_LOAD = 'echo "loading $1"; sleep 0.3; echo "loaded 4 files"'
_RATES = """echo "asking for the rates of $1"
if [ "$1" = "$2" ] && [ ! -e rates-asked ]; then
  touch rates-asked; echo "the bank did not answer" >&2; exit 1
fi
echo "stored 31 currencies"
"""


def _script(text: str, *arguments: str) -> list[dict[str, Any]]:
    command = ["sh", "-c", text, "sh", "{date}", *arguments]
    return [{"type": "CommandAction", "parameter": {"command": command}}]


def _after(name: str) -> dict[str, Any]:
    return {"trigger": "status", "program": name, "statuses": ["COMPLETED"]}


def nightly_chain(today: date) -> list[dict[str, Any]]:
    failing = today - timedelta(days=3)
    return [
        {
            "RuleName": FIRST_RULE,
            "schedule": {"trigger": "cron", "cron": "0 0 0 * * ?"},
            "actions": _script(_EXPORT),
        },
        {"RuleName": "Load warehouse", "schedule": _after(FIRST_RULE), "actions": _script(_LOAD)},
        {
            "RuleName": "Fetch rates",
            "RuleDescription": f"It fails once, for {failing}. Retry that run, and the chain ends.",
            "schedule": _after(FIRST_RULE),
            "actions": _script(_RATES, str(failing)),
        },
        {
            "RuleName": "Daily revenue",
            "schedule": {"trigger": "all", "of": [_after("Load warehouse"), _after("Fetch rates")]},
            "actions": [{"type": "LogAction", "parameter": {"message": "booked {date}"}}],
        },
    ]
