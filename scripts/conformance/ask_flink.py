"""The work of scripts/ask-flink, which has installed Flink and its JDK."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from conformance.casefile import Case

JARS = f"{os.environ['FLINK_LIB']}/*"
JDK = Path(os.environ["FLINK_JDK"])


def build(classes: Path) -> None:
    source = Path(__file__).with_name("Oracle.java")
    subprocess.run(
        [JDK / "bin/javac", "-nowarn", "-proc:none", "-cp", JARS, "-d", classes, source],
        check=True,
        capture_output=True,
    )
    services = classes / "META-INF/services"
    services.mkdir(parents=True)
    (services / "org.apache.flink.table.factories.Factory").write_text(
        "Oracle$Topic\nOracle$Dimension\nOracle$Output\n"
    )


def statements(script: str) -> list[str]:
    """A statement ends at a semicolon that ends its line."""
    code = re.sub(r"(?m)^\s*--.*$", "", script)
    return [part for part in re.split(r"(?m);[ \t]*$", code) if part.strip()]


def fill_in(case: Case, answer: list[str]) -> None:
    outcomes: list[list[str]] = []
    for line in answer:
        if line == ">":
            outcomes.append([])
        else:
            outcomes[-1].append(line)
    for record, lines in zip(case.records, outcomes, strict=True):
        failure = next((line[2:] for line in lines if line.startswith("!")), None)
        rows = [] if failure else [line[2:] for line in lines]
        if record.ours:
            record.notes = [note for note in record.notes if not note.startswith("Flink:")]
            record.notes.append("Flink: " + ("fails" if failure else " ".join(rows) or "no row"))
        else:
            record.rows, record.bad = rows, failure is not None


def main() -> int:
    paths = [Path(name) for name in sys.argv[1:]]
    cases = [Case.read(path) for path in paths]
    refused = 0
    with tempfile.TemporaryDirectory() as scratch:
        classes = Path(scratch, "classes")
        build(classes)
        folders = [Path(scratch, str(n)) for n in range(len(cases))]
        for case, folder in zip(cases, folders, strict=True):
            folder.mkdir()
            case.lay_out(folder)
            (folder / "statements.sql").write_text("\0".join(statements(case.sql)))
        opens = [f"--add-opens=java.base/java.{name}=ALL-UNNAMED" for name in ("lang", "util", "time")]
        flags = ["-XX:TieredStopAtLevel=1", "-Dfile.encoding=UTF-8", "-Duser.timezone=UTC", *opens]
        subprocess.run(
            [JDK / "bin/java", *flags, "-cp", f"{classes}:{JARS}", "Oracle", *folders], check=True, capture_output=True
        )
        for path, case, folder in zip(paths, cases, folders, strict=True):
            answer = (folder / "answer.txt").read_text().split("\n")[:-1]
            if answer and answer[0].startswith("?"):
                refused += 1
                print(f"{path}: Flink refuses the script: {answer[0][2:]}")
                continue
            fill_in(case, answer)
            case.write(path)
    print(f"{len(cases) - refused} answered, {refused} refused")
    return 1 if refused else 0


sys.exit(main())
