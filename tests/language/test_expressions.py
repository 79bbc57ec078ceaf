import json

import jmespath
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ruleweir.errors import BadMessage
from ruleweir.language.expressions import Expression
from ruleweir.language.templates import Template, as_text, in_json, verbatim

SCOPE = {
    "body": {"n": 5, "s": "b", "yes": True, "l": [1, 2], "o": {"a-b": 0}},
    "routingKey": "a.b",
    "headers": {},
}


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ("body.n > `4.5` && starts_with(routingKey, 'a.')", True),
        ("body.s >= 'a' && contains(body.l, `2`) && body.o.\"a-b\" == `0`", True),
        ("body.gone == 'x' || body.yes", True),
        ("body.gone == `null` && body.n != `null`", True),
        ("(body.gone || 'usual') == 'usual'", True),
        ("body.yes == `1`", False),
        *((text, False) for text in ("body.gone", "headers.h < `1`", "contains(body.gone, 'x')")),
        *((text, True) for text in ("!body.gone", "body.gone != 'x'", "!(body.gone == 'x')")),
        ("!body.yes || !body.l[0] || body.o | !l.x && !!gone.y", False),
        ("!contains(body.gone, 'x')", True),
        ("!(body.gone > `1` || body.n > `9`)", True),
        ("body.n.deeper == `1`", False),
    ],
)
def test_a_missing_field_is_null(text, holds):
    assert Expression(text).holds(SCOPE) is holds


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("body.s > `1`", "to_number"),
        ("body.l[?@ < 'x']", "to_number"),
        ("length(body.n)", r"length\(\) cannot be given 5"),
    ],
)
def test_a_value_of_the_wrong_type_is_a_bad_message(text, words):
    with pytest.raises(BadMessage, match=words):
        Expression(text).holds(SCOPE)


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        ("body.a.b > `1` && contains(body.l[*].x, routingKey)", {"a", "l"}),
        ("body.l[?n > `1`] | length(@) > `0`", {"l"}),
        ("body.[a, b]", {"a", "b"}),
        *((text, None) for text in ("keys(body)", "body.*", "body | a", "@.body.a", "body[0]")),
    ],
)
def test_it_knows_which_fields_of_the_body_it_reads(text, fields):
    assert Expression(text).body_fields == fields


operands = st.sampled_from(
    ["body.gone", "body.a", "body.b.c", "`1`", "`2.5`", "length(body.l)", "body.l[0]"]
)
comparisons = st.builds(
    "{} {} {}".format, operands, st.sampled_from(["==", "!=", "<", "<=", ">", ">="]), operands
)
conditions = st.recursive(
    comparisons | st.sampled_from(["body.flag", "body.text", "body.gone", "body.a"]),
    lambda inner: (
        st.builds("({}) {} ({})".format, inner, st.sampled_from(["&&", "||"]), inner)
        | inner.map("!({})".format)
    ),
    max_leaves=5,
)


@given(conditions, st.integers(0, 3), st.integers(0, 3), st.booleans(), st.sampled_from(["", "x"]))
def test_it_agrees_with_the_library(text, a, c, flag, word):
    scope = {"body": {"a": a, "b": {"c": c}, "l": [c, a], "flag": flag, "text": word}}
    assert Expression(text).evaluate(scope) == jmespath.search(text, scope)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("body.n > 10", "backticks"),
        ("body.n = `1`", "Compare with =="),
        ("body.a and body.b", "&&"),
        ("headers.x-region == 'north'", "hyphen in double quotes"),
        ("amount > `1`", r"written body\.amount"),
        ('body.s == "x"', "text 'x'"),
        ("startswith(body.s, 'a')", 'Did you mean "starts_with"'),
        ("contains(body.l)", "takes 2 arguments"),
        ("!" * 9000 + "body", "nested too deeply"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_in_a_condition_names_its_fix(text, words):
    with pytest.raises(ValueError, match=words):
        Expression(text)


@given(st.lists(st.sampled_from(["{", "}", "rule", "x", ".", '"', "[0]", " "])).map("".join))
def test_any_text_can_be_written_as_a_template(text):
    assert Template(verbatim(text)).render({}, as_text) == text


def test_templates():
    template = Template('{RULE}: {"k": {body.l[1]}} {body.o.a-b} {{body.n}} { } {body.gone}.')
    assert template.render(SCOPE | {"rule": "{run}"}, as_text) == '{run}: {"k": 2} 0 {body.n} { } .'
    with pytest.raises(ValueError, match='Did you mean "body"'):
        Template("{bdy.n}")


@given(st.text())
def test_any_text_stays_one_json_string(text):
    rendered = Template('["\\"{payload}", {payload}, "{payload}\\\\"]').render(
        {"payload": text}, in_json
    )
    assert json.loads(rendered) == [f'"{text}', text, f"{text}\\"]
