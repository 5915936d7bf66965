"""The database sink uses TLS as its URL asks, and turns away an Oracle-mode tenant."""

import contextlib
import shutil
from pathlib import Path

import pymysql

from support import Relay, wait_until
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
