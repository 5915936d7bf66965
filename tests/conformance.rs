//! Holds `enrichd try` to the answers that Flink gave, in tests/cases. `CASE=text` runs the cases whose names hold the text.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

/// A file in the format that tests/cases/README.md describes.
#[derive(Default)]
struct Case {
    script: String,
    /// The rows of each lookup table, as JSON lines.
    tables: BTreeMap<String, String>,
    records: Vec<String>,
    rows: Vec<Value>,
    /// The indexes of the bad records.
    bad: Vec<usize>,
}

impl Case {
    fn read(path: &Path) -> Self {
        let text = fs::read_to_string(path).unwrap();
        let (script, transcript) = text.split_once("\n----\n").expect("a line of ----");
        let mut case = Self {
            script: script.to_owned(),
            ..Self::default()
        };
        for line in transcript.lines().filter(|line| !line.is_empty()) {
            match line.split_once(' ').unwrap_or((line, "")) {
                (">" | ">>", record) => case.records.push(format!("{record}\n")),
                ("<", row) => case.rows.push(parse_row(row)),
                ("!", _) => case.bad.push(case.records.len() - 1),
                ("#", _) => {}
                (mark, row) => {
                    let table = mark.strip_prefix('@').expect("a mark on every line");
                    *case.tables.entry(table.to_owned()).or_default() += &format!("{row}\n");
                }
            }
        }
        case
    }

    /// Runs the case, and describes the first difference from its answers.
    fn check(&self) -> Result<(), String> {
        let folder = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();
        write("job.sql", &self.script);
        write("input.jsonl", &self.records.concat());
        let mut command = Command::new(env!("CARGO_BIN_EXE_enrichd"));
        command.current_dir(&folder).env_clear().env("TZ", "UTC");
        command.args(["try", "job.sql", "--input", "input.jsonl"]);
        command.args(["--format", "json", "--dead-letter", "bad.out"]);
        for (name, rows) in &self.tables {
            write(&format!("{name}.table"), rows);
            command.args(["--table", &format!("{name}={name}.table")]);
        }

        let ran = command.output().unwrap();
        if !ran.status.success() {
            return Err(String::from_utf8_lossy(&ran.stderr).into_owned());
        }
        let letters = fs::read_to_string(folder.path().join("bad.out")).unwrap();
        let offset = |letter: &str| letter.parse::<Value>().unwrap()["offset"].clone();
        let bad: Vec<Value> = letters.lines().map(offset).collect();
        if bad != self.bad {
            let wanted = &self.bad;
            return Err(format!("the bad records are not {wanted:?}:\n{letters}"));
        }
        let printed = String::from_utf8(ran.stdout).unwrap();
        let rows: Vec<Value> = printed.lines().map(parse_row).collect();
        match rows.iter().zip(&self.rows).find(|(a, b)| a != b) {
            Some((row, wanted)) => Err(format!("a row is\n  {row}\nand not\n  {wanted}")),
            None if rows.len() == self.rows.len() => Ok(()),
            None => Err(format!("{} rows, not {}", rows.len(), self.rows.len())),
        }
    }
}

fn parse_row(text: &str) -> Value {
    let mut row = text.parse().expect("a row in JSON");
    normalize_numbers(&mut row);
    row
}

/// Gives each number one spelling, so that `1.50` equals `1.5` and no digit is lost to a double.
fn normalize_numbers(value: &mut Value) {
    match value {
        Value::Array(elements) => elements.iter_mut().for_each(normalize_numbers),
        Value::Object(members) => members.values_mut().for_each(normalize_numbers),
        Value::Number(number) => *number = normal_form(number.as_str()).parse().unwrap(),
        _ => {}
    }
}

fn normal_form(number: &str) -> String {
    let sign = if number.starts_with('-') { "-" } else { "" };
    let unsigned = &number[sign.len()..];
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = format!("{whole}{fraction}");
    let point = whole.len() as i64 - digits.trim_end_matches('0').len() as i64;
    match digits.trim_matches('0') {
        "" => "0".to_owned(),
        digits => format!(
            "{sign}{digits}e{}",
            exponent.parse::<i64>().unwrap() + point
        ),
    }
}

#[test]
fn numbers_compare_by_exact_value() {
    assert_eq!(parse_row("[1.50, 100, 0.0]"), parse_row("[0.15E1, 1e2, 0]"));
    for other in ["10", "0.1", "-1", "1.00000000000000000001", "\"1\"", "true"] {
        assert_ne!(parse_row("1"), parse_row(other));
    }
}

#[test]
fn every_script_gives_the_answers_of_flink() {
    let wanted = std::env::var("CASE").unwrap_or_default();
    let is_wanted = |path: &PathBuf| {
        let name = path.file_name().unwrap().to_string_lossy();
        name.ends_with(".case") && name.contains(&wanted)
    };
    let folder = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases")).unwrap();
    let paths = folder.map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> = paths.filter(is_wanted).collect();
    paths.sort();
    assert!(!paths.is_empty(), "no case's name holds `{wanted}`");

    let mut failed = 0;
    for path in &paths {
        println!("{}", path.display());
        if let Err(difference) = Case::read(path).check() {
            println!("FAILED: {difference}\n");
            failed += 1;
        }
    }
    assert_eq!(failed, 0, "of {} cases", paths.len());
}
