"""An example of an action's parameters, for the reference and for editors."""

from typing import Any

from pydantic import ConfigDict


def example(parameters: dict[str, Any]) -> ConfigDict:
    """Return a `model_config` for a settings class, given parameters as a rule would write them."""
    return ConfigDict(json_schema_extra={"examples": [parameters]})
