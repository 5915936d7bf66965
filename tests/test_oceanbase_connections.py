"""The database sink uses TLS as its URL asks, turns away an Oracle-mode tenant, and outlasts passing errors."""

import contextlib
import shutil
from pathlib import Path

import pymysql
import pytest

from support import Relay, wait_until
from support.relay import hang_up
from support.sink_job import SinkJob


def test_tls_is_used_and_verified_as_the_url_asks(enrichd, kafka, oceanbase, relay, faults, service_env, undo):
    tap = relay(oceanbase.port)
    job = SinkJob(enrichd, kafka, oceanbase, "v STRING")

    def write(parameters, expect=0):
        job.options["url"] = f"{oceanbase.url_at(tap.port)}?{parameters}"
        return job.drain([{"v": "confidential"}], expect=expect).stderr

    def offers_tls():
        with oceanbase.connect() as connection:
            return connection.server_capabilities & pymysql.constants.CLIENT.SSL

    assert "does not offer" in write("sslMode=REQUIRED", expect=2)
    write("sslMode=PREFERRED")
    assert b"confidential" in tap.sent
    tap.sent.clear()

    # The engine borrows the broker's certificate, which is for 127.0.0.1.
    authority = Path(service_env["KAFKA_CA"])
    wallet = authority.parents[1] / "oceanbase/wallet"
    wallet.mkdir(exist_ok=True)
    for source, name in {"ca.pem": "ca.pem", "broker.pem": "server-cert.pem", "broker.key": "server-key.pem"}.items():
        shutil.copy(authority.with_name(source), wallet / name)
    undo.callback(oceanbase.sql, "ALTER SYSTEM SET ssl_client_authentication = false")
    oceanbase.sql("ALTER SYSTEM SET ssl_client_authentication = true")
    wait_until(offers_tls)

    assert "certificate verify failed" in write("sslMode=VERIFY_CA", expect=2)
    write("useSSL=true")
    write(f"sslMode=VERIFY_IDENTITY&trustCertificateKeyStoreUrl=file:{authority}")
    assert oceanbase.count("t") == 5 and b"confidential" not in tap.sent


class OracleTenant(Relay):
    """The test engine has MySQL mode alone, so this changes its answer, keeping the packet's length."""

    def _pump(self, source, target, from_client):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 18):
                target.sendall(
                    data.replace(b"\x15ob_compatibility_mode\x05MYSQL", b"\x14ob_compatibility_mod\x06ORACLE")
                )


def test_an_oracle_mode_tenant_is_refused_by_name(enrichd, kafka, oceanbase, undo):
    tenant = undo.enter_context(contextlib.closing(OracleTenant(oceanbase.port)))
    job = SinkJob(enrichd, kafka, oceanbase, "id INT", options={"url": oceanbase.url_at(tenant.port)})
    assert "Oracle-mode" in job.drain(expect=2).stderr


class Refuser(Relay):
    """Stands in for a cluster or OBProxy: answers each packet that holds `trigger` with the next of `codes`."""

    def __init__(self, port, trigger, codes=()):
        self.trigger, self.codes, self.seen = trigger, list(codes), 0
        super().__init__(port)

    def _pump(self, source, target, from_client):
        if not from_client:
            return super()._pump(source, target, from_client)
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 18):
                self.seen += self.trigger in data
                if self.codes and self.trigger in data:
                    body = b"\xff" + self.codes.pop(0).to_bytes(2, "little") + b"#HY000trouble near 'Lovelace'"
                    source.sendall(len(body).to_bytes(3, "little") + bytes([data[3] + 1]) + body)
                else:
                    target.sendall(data)
        hang_up(source, target)


@pytest.fixture
def refused(enrichd, kafka, oceanbase, undo):
    def make(trigger, codes=(), options=None):
        refuser = undo.enter_context(contextlib.closing(Refuser(oceanbase.port, trigger, codes)))
        options = {"url": oceanbase.url_at(refuser.port), "buffer-flush.interval": "50ms", **(options or {})}
        return refuser, SinkJob(enrichd, kafka, oceanbase, "id INT", "id", options)

    return make


@pytest.mark.parametrize("codes", [[4746, 4036, 4039, 4343], [4346, 4760, 4767, 5268], [10018, 10103, 3032, 7654]])
def test_an_error_that_blames_no_row_is_waited_out(refused, oceanbase, codes):
    refuser, job = refused(b") VALUES (", codes)
    log = job.drain([{"id": 1}]).stderr
    assert (refuser.codes, oceanbase.count("t")) == ([], 1)
    assert "near 'Aaaaaaaa'" in log and "Lovelace" not in log


def test_an_error_that_is_final_ends_the_run_without_the_statements_values(refused):
    _, job = refused(b") VALUES (", [1064])
    log = job.drain([{"id": 1}], expect=1).stderr
    assert "1064" in log and "Lovelace" not in log


def test_one_error_does_not_end_the_memstore_check(refused):
    refuser, job = refused(b"GV$OB_MEMSTORE", options={"memstore-check.interval": "0"})
    daemon = job.start()
    for count, codes in enumerate([[], [4016], []], 1):
        refuser.codes, refuser.seen = codes, 0
        job.send([{"id": count}])
        daemon.wait_until(lambda count=count: job.committed == count)
        assert refuser.seen


def test_a_refused_login_is_tried_again_only_if_it_has_worked(refused, oceanbase):
    refuser, job = refused(oceanbase.user.encode() + b"\0", [1045])
    assert "1045" in job.drain([{"id": 1}], expect=2).stderr
    assert refuser.seen == 1

    daemon = job.start()
    daemon.wait_until(lambda: job.committed == 1)
    refuser.codes = [1045]
    refuser.cut()
    job.send([{"id": 2}])
    daemon.wait_until(lambda: job.committed == 2)

    refuser.codes, refuser.seen = [1045] * 9, 0
    refuser.cut()
    job.send([{"id": 3}])
    daemon.wait(expect=2)
    assert refuser.seen == 4


def test_a_rotated_password_file_is_read_again(enrichd, refused, oceanbase, undo):
    user = oceanbase.database
    oceanbase.sql(f"CREATE USER {user} IDENTIFIED BY 'first-secret'")
    undo.callback(oceanbase.sql, f"DROP USER {user}")
    oceanbase.sql(f"GRANT ALL ON {oceanbase.database}.* TO {user}")
    relay, job = refused(b"never", options={"username": user, "password": None})
    file = enrichd.file("first-secret\n")
    job.send([{"id": 1}])
    daemon = enrichd.start("run", job.path, env={"ENRICHD_TABLE__SINK__PASSWORD_FILE": file})
    daemon.wait_until(lambda: job.committed == 1)
    oceanbase.sql(f"ALTER USER {user} IDENTIFIED BY 'second-secret'")
    file.write_text("second-secret\n")
    relay.cut()
    job.send([{"id": 2}])
    daemon.wait_until(lambda: job.committed == 2)
