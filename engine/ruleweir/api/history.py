"""Operations that sum up the past: runs by date, and rates."""

from datetime import date
from typing import Annotated

from fastapi import Query

from ruleweir.api.router import Name, Router
from ruleweir.replies import Grid, Rates
from ruleweir.service import Service
from ruleweir.service.grid import MOST_DAYS


def add_history(route: Router, service: Service) -> None:
    @route("GET", "/rules/{name}/grid", "read")
    def get_grid(
        name: Name, last: date | None = None, days: Annotated[int, Query(ge=1, le=MOST_DAYS)] = 14
    ) -> Grid:
        """Count the runs of a rule's chain on each date up to `last`, which is by default today."""
        return service.grid(name, last=last, days=days)

    @route("GET", "/rates", "read")
    def get_rates(rule: str = "") -> Rates:
        """The last 24 hours' rates and lag: of one rule, or else of all together."""
        return service.rates(rule)
