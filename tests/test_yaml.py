"""Pipeline files and settings files, as text."""

import pytest

PIPELINE = """\
source:
  type: kafka
  topic: orders
  properties.bootstrap.servers: 127.0.0.1:9
  format: canal-json
sink:
  type: print
"""
SETTINGS = """\
table:
  source:
    topic: orders
"""
BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 20)
)


def topic(enrichd, pipeline=PIPELINE, settings="", name="settings.yaml"):
    """The topic in force, which the error of a bad record names."""
    arguments = ["--input", enrichd.file("bad", "input"), "--config", enrichd.file(settings, name)]
    shown = enrichd.run("try", enrichd.file(pipeline, "job.yaml"), *arguments, expect=3).stderr
    return shown.split("error: ")[1].split("[")[0]


def check(enrichd, pipeline=PIPELINE, settings=None, name="settings.yaml"):
    enrichd.file(pipeline, "job.yaml")
    arguments = []
    if settings is not None:
        enrichd.file(settings, name)
        arguments = ["--config", name]
    return enrichd.run("check", "job.yaml", *arguments, expect=2).stderr


@pytest.mark.parametrize("text", ["007", "1e3", "no", "0x10", "1.10", "True"])
def test_a_value_keeps_its_text(enrichd, text):
    assert topic(enrichd, PIPELINE.replace("orders", text)) == text
    assert topic(enrichd, settings=SETTINGS.replace("orders", text)) == text


def test_an_alias_stands_for_its_anchor(enrichd):
    pipeline = "pipeline:\n  name: &name shop\n" + PIPELINE.replace("orders", "*name") + "---\n"
    assert topic(enrichd, pipeline) == "shop"


@pytest.mark.parametrize(
    ("written", "wrong", "message", "place"),
    [
        ("topic:", "topik:", "did you mean `topic`", "3:3"),
        ("type: print", "type: print\n  type: print", "duplicate key `type`", "8:3"),
        ("type: print", "type:", "the sink's `type` is empty", "7:3"),
        ("type: print", "connector:", "with `type`", "7:3"),
        ("topic: orders", "topic:\u00a0orders", "no-break space", "3:9"),
        ("  topic", "\u00a0\u00a0topic", "no-break space", "3:1"),
        ("orders", "orders\u00a0", "no-break space", "3:16"),
        ("orders", "[a, b]", "`topic` is a list", "3:3"),
        ("orders", "*", "needs quotes", "3:10"),
        ("  format", "\tformat", "not valid YAML", "5:1"),
        ("sink:", "---\nsink:", "second YAML document", "7:1"),
        ("sink:", "route:\n  source-table: a.b\nsink:", "`route` must be a list", "6:1"),
        (
            "sink:",
            "route:\n- source-table: a.b\n  sink-table: c\n- source-table: é\n  sink-table: c\nsink:",
            "`é`",
            "9:3",
        ),
        ("sink:", "pipeline:\n  user-defined-function:\n    - name: f\nsink:", "runs no Java code", "7:3"),
    ],
)
def test_an_error_in_a_pipeline_file_points_at_its_place(enrichd, written, wrong, message, place):
    shown = check(enrichd, PIPELINE.replace(written, wrong))
    assert message in shown and f"--> job.yaml:{place}" in shown


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.yaml", SETTINGS.replace("topic", "topik"), "a.yaml:3:5: table `source` (kafka) has no option `topik`"),
        ("a.yaml", SETTINGS + "table.source.topic: b", "a.yaml:4:1: duplicate key `table.source.topic`"),
        ("a.yaml", SETTINGS + "  sink:\n    connector:\n", "a.yaml:5:5: the connector of table `sink` is empty"),
        ("a.yaml", "log.level:\u00a0info", "a.yaml:1:11: this is a no-break space"),
        ("a.yaml", "table.sink.password: !x", "needs quotes"),
        ("a.toml", "[table.source]\ntopik = 'a'", "a.toml:2:1: table `source` (kafka) has no option `topik`"),
        ("a.toml", "[table.source]\ntopic = 'a'\ntopic = 'b'", "a.toml:3:1: this is not valid TOML: duplicate key"),
        ("a.toml", "[table.source]\ntopic = ['a']", "a.toml:2:1: `topic` is a list"),
    ],
)
def test_an_error_in_a_settings_file_points_at_its_place(enrichd, name, text, message):
    assert message in check(enrichd, settings=text, name=name)


def test_toml_may_write_a_number_its_own_way(enrichd):
    assert topic(enrichd, settings="table.source.topic = 1_000", name="a.toml") == "1000"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BOMB, "aliases stand for more than the limit"),
        ("a: &a [*a]", "inside its own anchor"),
        ("a: " + "[" * 100 + "]" * 100, "deeper than the limit of 32"),
        ("a: " + "[" * 500_000, "limit"),
        ("- " * 500_000, "limit"),
        ("a0: &a0 x\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 999)), "deeper than the limit of 32"),
        ("#" * (1 << 20) + "\n", "larger than the limit of 1 MiB"),
    ],
    ids=["aliases", "circle", "nested", "brackets", "lists", "nested aliases", "size"],
)
def test_a_file_past_a_limit_is_refused(enrichd, text, message):
    assert message in check(enrichd, text)
    assert message in check(enrichd, settings=text)
