"""Fixtures for end-to-end tests. Each starts its service if that is not running, and cleans up after its test.

def test_a_record_is_printed(enrichd, kafka):
    topic, group = kafka.topic(partitions=2), kafka.group()
    kafka.produce(topic, [{"id": 1}])
    job = enrichd.job(f"CREATE TABLE source (id INT) WITH ('connector' = 'kafka', {kafka.options(topic, group)}, ...")
    assert enrichd.drain(job).rows == [{"id": 1}]
    assert kafka.committed(group, topic) == kafka.end_offsets(topic)
"""

import os
from contextlib import ExitStack, closing

import pytest

from support.daemon import BINARY, Enrichd
from support.db2 import Db2
from support.kafka import Kafka
from support.mysql import SERVERS, MySql
from support.oceanbase import OceanBase
from support.relay import Relay
from support.services import Faults, require, variables


@pytest.fixture(scope="session")
def binary():
    assert BINARY.is_file(), f"{BINARY} is missing: run `cargo build`, or set TEST_BINARY"
    return BINARY


@pytest.fixture(scope="session")
def service_env():
    """All of `scripts/services env`: Kafka's secured listeners, certificates and logins among it."""
    return variables()


@pytest.fixture
def undo():
    """Clean-up steps that must come before the services' own: ending daemons, mending faults, closing relays."""
    with ExitStack() as stack:
        yield stack


def service(name, client, undo):
    require(name)
    with closing(client()) as instance:
        yield instance
        undo.close()


@pytest.fixture
def enrichd(binary, tmp_path, undo):
    return undo.enter_context(closing(Enrichd(tmp_path)))


@pytest.fixture
def kafka(undo):
    yield from service("kafka", Kafka, undo)


@pytest.fixture
def db2(undo):
    yield from service("db2", Db2, undo)


@pytest.fixture
def oceanbase(undo):
    yield from service("oceanbase", OceanBase, undo)


@pytest.fixture
def mysql(undo):
    """MySQL 8.4."""
    yield from service("mysql84", lambda: MySql("mysql84"), undo)


@pytest.fixture(params=SERVERS)
def any_mysql(request, undo):
    """Runs the test once for each of MySQL 8.4, MySQL 8.0 and MariaDB."""
    yield from service(request.param, lambda: MySql(request.param), undo)


@pytest.fixture
def faults(undo):
    assert "SERVICES_PORT" in os.environ, (
        "this test breaks a service: give it an instance of its own, with SERVICES_PORT"
    )
    faults = Faults()
    undo.callback(faults.restore)
    return faults


@pytest.fixture
def relay(undo):
    """relay(db2.port, delay=0.1) makes a support.Relay."""
    return lambda port, delay=0.0: undo.enter_context(closing(Relay(port, delay)))
