import argparse
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing, redirect_stdout
from io import StringIO
from pathlib import Path

from chaos.faults import KINDS, SERVICES
from chaos.job import Job
from chaos.run import Run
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
parser.add_argument("--exactly-once", action="store_true", help="no row may be written twice, or change once seen")
parser.add_argument(
    "--letter-topic",
    action="store_true",
    help="dead letters go to a topic, not a file. With --exactly-once they may not come twice, and the job has no tables",
)
parser.add_argument("--kinds", nargs="+", choices=KINDS, metavar="KIND", help=f"only some of {', '.join(KINDS)}")
arguments = parser.parse_args()

for service in SERVICES:
    require(service)
folder, started, faults = Path(tempfile.mkdtemp(prefix="enrichd-chaos-")), time.monotonic(), Faults()
print(f"The job and each copy's log are in {folder}")
with ExitStack() as stack:
    clients = [stack.enter_context(closing(client())) for client in (Kafka, Db2, OceanBase)]
    stack.callback(faults.restore)
    enrichd = Enrichd(folder)
    job = Job(enrichd, *clients, arguments.protocol, arguments.exactly_once, arguments.letter_topic)
    stack.callback(job.close)

    @stack.callback
    def end_copies():
        with redirect_stdout(StringIO()):
            enrichd.close()

    def say(text):
        print(f"{time.monotonic() - started:6.0f} s {text}", flush=True)

    findings = Run(job, faults, arguments.records, arguments.faults, arguments.kinds, arguments.seed, say).play()

print(f"\n{arguments.records:,} records and {arguments.faults} faults in {time.monotonic() - started:.0f} s")
print(f"Feeding, relaying and checking took {time.process_time():.0f} s of CPU")
for kind, found in findings.damage.items():
    counts = ", ".join(f"{count:,} in {sink}" for sink, count in Counter(sink for sink, _ in found).items())
    remark = f", such as {found[:5]}" if kind in findings.failures else " (allowed)" if kind in findings.allowed else ""
    print(f"{kind:>30}: {counts or 0}{remark}")
print("FAILED" if findings.failures else "passed")
sys.exit(bool(findings.failures))
