"""The features of a Delta table that a writer must uphold, and Ruleweir does not."""

from ruleweir_actions.delta.log import Description

# These ask nothing of us, or do so only if the schema or a property puts them to use.
_HARMLESS = {
    "appendonly",
    "changedatafeed",
    "checkconstraints",
    "columnmapping",
    "generatedcolumns",
    "identitycolumns",
    "invariants",
    "timestampntz",
    "timestampwithouttimezone",
    "vacuumprotocolcheck",
}
_IN_SCHEMA = {
    '"delta.invariants"': "invariants",
    '"delta.generationExpression"': "generatedColumns",
    '"delta.identity.': "identityColumns",
}


def unwritable_features(about: Description, removes_rows: bool) -> list[str]:
    """Return their names, as Delta's protocol gives them."""
    found = [one[0].lower() + one[1:] for one in about.features if one.lower() not in _HARMLESS]
    found += [name for key, name in _IN_SCHEMA.items() if key in about.schema]
    if any(key.startswith("delta.constraints.") for key in about.properties):
        found.append("checkConstraints")
    if about.properties.get("delta.columnMapping.mode", "none") != "none":
        found.append("columnMapping")
    if removes_rows and about.properties.get("delta.appendOnly", "").lower() == "true":
        found.append("appendOnly")
    return sorted(found)
