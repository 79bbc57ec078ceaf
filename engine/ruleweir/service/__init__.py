"""The operations that users ask for. They work on the store, whether or not an engine is up."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ruleweir.adapters import disk
from ruleweir.adapters.state import StateDirectory
from ruleweir.adapters.store.store import open_store
from ruleweir.service.applying import ApplyService
from ruleweir.service.backfills import BackfillService
from ruleweir.service.grid import GridService
from ruleweir.service.letters import LetterService
from ruleweir.service.rates import RateService
from ruleweir.service.runs import RunService
from ruleweir.service.tail import TailService
from ruleweir.service.tokens import TokenService


class Service(
    ApplyService,
    BackfillService,
    LetterService,
    GridService,
    RateService,
    RunService,
    TailService,
    TokenService,
):
    """The one layer beneath the command line and the HTTP routes."""


@contextmanager
def open_service(path: Path, *, create: bool = False) -> Iterator[Service]:
    state = StateDirectory(path)
    if create:
        disk.make_directory(path.absolute())
    else:
        state.require()
    with closing(open_store(state)) as store:
        yield Service(state, store, reads_spools=True)
