"""Health, readiness, metrics and the status page."""

import html
import os
import re
import subprocess

import pytest

from support.web import LISTEN, Web

MARKUP = '<img src=x onerror="document.title=1">'


@pytest.fixture
def running(enrichd, kafka, db2, oceanbase, relay):
    """A daemon that has written three rows, its endpoints, and a way to make Db2 stall it."""
    topic, link = kafka.topic(partitions=2), relay(db2.port)
    table = db2.table("ID INT PRIMARY KEY, NAME VARCHAR(9)", [(1, "a")])
    job = enrichd.job(f"""
        CREATE TABLE `{MARKUP}` (id INT, p AS PROCTIME())
          WITH ('connector' = 'kafka', 'format' = 'json', {kafka.options(topic, kafka.group())});
        CREATE TABLE dim (ID INT, NAME STRING)
          WITH ('connector' = 'db2-x', 'lookup.max-retries' = '0', 'lookup.timeout' = '2s', {db2.options(table, link.port)});
        CREATE TABLE snk (id INT, name STRING) WITH ('connector' = 'oceanbase', {oceanbase.options("snk")});
        INSERT INTO snk SELECT s.id, NAME FROM `{MARKUP}` s LEFT JOIN dim FOR SYSTEM_TIME AS OF s.p d ON s.id = d.ID
        WHERE s.id > 0;""")
    kafka.produce(topic, [{"id": 1}, {"id": 2}, {"id": 1}, {"id": 0}, "bad"])
    daemon = enrichd.start("run", job, *LISTEN, "--dead-letter", "bad.jsonl")
    web = Web(daemon)
    daemon.wait_until(lambda: web.metric("rows_out_total") == 4 and web.metric("records_bad_total") == 1)

    def stall():
        link.close()
        kafka.produce(topic, [{"id": 3}])
        daemon.wait_until(lambda: web.get("/readyz")[0] == 503)

    return web, stall


def test_promtool_accepts_the_metrics(running):
    web, _ = running
    assert [web.metric(name) for name in ("records_in_total", "rows_filtered_total", "ready")] == [5, 1, 1]
    metrics = web.get("/metrics")[1]
    checked = subprocess.run(["promtool", "check", "metrics"], input=metrics, text=True, capture_output=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr


def test_an_outage_makes_the_daemon_unready_with_the_reason_and_leaves_it_healthy(enrichd, running):
    web, stall = running
    assert web.get("/readyz") == (200, "ok\n")
    stall()
    assert web.get("/readyz")[1].startswith("lookup dim: ")
    assert web.get("/healthz") == (200, "ok\n")
    enrichd.run("health", env={"ENRICHD_HTTP_LISTEN": web.address})
    assert "lookup dim: " in enrichd.run("health", web.address, "--ready", expect=1).stderr


def test_the_status_page_shows_each_stage_and_where_it_is_stalled(running, tmp_path):
    web, stall = running
    stall()
    flags = ["--headless", "--disable-gpu", "--disable-background-networking", "--disable-component-update"]
    flags += ["--no-first-run", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    flags += ["--no-sandbox"] * (os.getuid() == 0) + [f"--user-data-dir={tmp_path}/profile", "--window-size=1100,620"]
    flags += ["--virtual-time-budget=2500", f"--screenshot={tmp_path}/status.png", "--dump-dom"]
    page = subprocess.run(["chromium", *flags, web.url], capture_output=True, text=True, timeout=100).stdout
    assert '<span id="state" role="status" class="stalled">stalled</span>' in page
    assert re.findall(r'<article class="stalled"><h3>(.*?)</h3>', page) == ["lookup dim"]
    assert "<h3>sink snk</h3>" in page and "<dt>rows</dt><dd>3</dd>" in page
    assert f"<h3>source {html.escape(MARKUP, quote=False)}</h3>" in page and "<img" not in page
