"""The masking of secrets in a rule's definition."""

from ruleweir.language.secrets import mask_definition


def test_a_literal_secret_is_hidden_when_a_definition_is_shown():
    parameters = [
        {"name": "password", "value": "x"},
        {"url": "smtp://u:x@localhost", "Authorization": "x", "token": "${env:T}"},
    ]
    assert mask_definition(parameters) == [
        {"name": "password", "value": "***"},
        {"url": "smtp://u:***@localhost", "Authorization": "***", "token": "${env:T}"},
    ]
