from contextlib import ExitStack, closing

import pytest

from ruleweir_actions.delta.action import DeltaAction


@pytest.fixture
def delta(out):
    """Builds actions, by default for the table in `out`. A second one is like another node."""
    with ExitStack() as stack:

        def build(**parameters):
            settings = DeltaAction.Settings.model_validate({"url": str(out)} | parameters)
            return stack.enter_context(closing(DeltaAction(settings)))

        yield build
