"""Loading rules that come over the API, whose sender may have no access to the machine."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ruleweir.errors import Fault, InvalidRule
from ruleweir.language.rule_model import fold, is_blank, look_up
from ruleweir.model import StoredRule, rule_key
from ruleweir.rules.catalog import action_class
from ruleweir.rules.files import Definition, load_document, place_text
from ruleweir.rules.transforms import files_named, within
from ruleweir.rules.unmasking import unmask_definition

_ENGINES_OWN = re.compile(
    r"\$\{env:[^}]*(RULEWEIR_(BROKER|STORE|TOKEN)|PGPASSWORD)\b", re.IGNORECASE
)
_FROM_FILES = "so it is taken only from a rule file. Or start the engine with --allow-api-code."


def load_from_api(
    document: Any,
    stored: Callable[[str], StoredRule | None],
    *,
    allows_code: bool,
    directory: Path | None = None,
) -> list[Definition]:
    """Validate the rules. The files that their transforms read start from the rules `directory`."""

    def unmasked(rule: Any) -> Any:
        name = look_up(rule, "RuleName") if isinstance(rule, dict) else None
        old = stored(rule_key(name)) if isinstance(name, str) else None
        return unmask_definition(rule, old.definition if old else {})

    document = list(map(unmasked, document)) if isinstance(document, list) else unmasked(document)
    _place_files(document, directory, confined=not allows_code)
    if allows_code:
        return load_document(document, "")
    if found := _ENGINES_OWN.search(json.dumps(document, ensure_ascii=False).replace("\\", " ")):
        raise InvalidRule([Fault("", "", f"this reads the engine's own {found[1]}, {_FROM_FILES}")])
    definitions = load_document(document, "")
    faults = [
        Fault("", f"[{number}]." * isinstance(document, list) + f"{key}[{at}]", text)
        for number, definition in enumerate(definitions)
        for key in ("actions", "failover")
        for at, spec in enumerate(getattr(definition.rule, key))
        if action_class(spec.type).runs_code(spec.settings())
        for text in [f"this {spec.type} can run code on the engine's machine, {_FROM_FILES}"]
    ]
    faults += [
        Fault("", f"[{number}]." * isinstance(document, list) + place, text)
        for number, definition in enumerate(definitions)
        for place, spec in definition.rule.transforms().items()
        if spec.function
        for text in [f"a function runs code on the engine's machine, {_FROM_FILES}"]
    ]
    if faults:
        raise InvalidRule(faults)
    return definitions


def _place_files(document: Any, directory: Path | None, *, confined: bool) -> None:
    """Give each transform's files their full paths, before validation opens any of them."""
    faults, is_list = [], isinstance(document, list)
    for number, rule in enumerate(document if is_list else [document]):
        for place, holder, key in files_named(rule):
            if is_blank(written := holder[key]) or not isinstance(written, str):
                continue
            try:
                if confined:
                    is_query = fold(str(place[-2])) == "transform"
                    holder[key] = str(within(directory, written, is_query=is_query))
                elif directory and not written.startswith(("${", "~")):
                    holder[key] = str(directory.absolute() / written)
            except (ValueError, OSError) as error:
                where = place_text((number, *place) if is_list else place)
                faults.append(Fault("", where, f"{error}, {_FROM_FILES}"))
    if faults:
        raise InvalidRule(faults)
