import argparse
import sys
import tempfile
import time
from contextlib import ExitStack, closing, redirect_stdout
from io import StringIO
from pathlib import Path

from chaos.run import SERVICES, Run
from support.daemon import Enrichd
from support.db2 import Db2
from support.kafka import Kafka
from support.oceanbase import OceanBase
from support.services import Faults, require

parser = argparse.ArgumentParser(
    prog="scripts/chaos",
    description="Runs three copies of enrichd under seeded faults, and checks what they wrote. "
    "TEST_BINARY names another binary than a fresh release build.",
    formatter_class=argparse.ArgumentDefaultsHelpFormatter,
)
parser.add_argument("--records", type=int, default=1_000_000, help="how many to send")
parser.add_argument("--faults", type=int, default=100, help="how many to cause")
parser.add_argument("--seed", type=int, default=1, help="picks the faults and their order")
parser.add_argument("--protocol", choices=["classic", "consumer"], default="classic", help="the group's")
arguments = parser.parse_args()

for service in SERVICES:
    require(service)
folder, started, faults = Path(tempfile.mkdtemp(prefix="enrichd-chaos-")), time.monotonic(), Faults()
print(f"The job and each copy's log are in {folder}")
with ExitStack() as stack:
    clients = [stack.enter_context(closing(client())) for client in (Kafka, Db2, OceanBase)]
    stack.callback(faults.restore)
    enrichd = Enrichd(folder)

    @stack.callback
    def end_copies():
        with redirect_stdout(StringIO()):
            enrichd.close()

    def say(text):
        print(f"{time.monotonic() - started:6.0f} s {text}", flush=True)

    run = Run(enrichd, *clients, faults, arguments.seed, arguments.protocol, say)
    findings = run.play(arguments.records, arguments.faults)

print(f"\n{arguments.records:,} records and {run.done.total()} faults in {time.monotonic() - started:.0f} s")
for name, found in findings.faults.items():
    print(f"{name:>30}: {len(found):,}" + (f", such as {found[:5]}" if found else ""))
print(f"{'replays':>30}: {findings.replays:,}")
print("FAILED" if findings.failures else "passed")
sys.exit(bool(findings.failures))
