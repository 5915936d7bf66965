use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::scanner::Scanner;
use super::{JsonReader, JsonWriter, Leniency};
use crate::value::json::Style;
use crate::value::{Arena, Field, RecordError, RowKind, RowTag, Rows, Type};

const SAMPLE: &str = r#"{"i":-12,"d":1.50,"x":2.5E-7,"s":"a\"\n阿","b":"AQID","p":true,"day":"2020-02-29","t":"10:08:22.5","ts":"2020-07-30 10:08:22.123456789","z":"2020-07-30 10:08:22Z","r":{"m":{"k":[1,null]}}}"#;

fn fields() -> Vec<Field> {
    let map = Type::Map(
        Box::new(Type::STRING),
        Box::new(Type::Array(Box::new(Type::TinyInt))),
    );
    let types = [
        ("i", Type::Int),
        (
            "d",
            Type::Decimal {
                precision: 38,
                scale: 2,
            },
        ),
        ("x", Type::Double),
        ("s", Type::STRING),
        ("b", Type::BYTES),
        ("p", Type::Boolean),
        ("day", Type::Date),
        ("t", Type::Time(3)),
        ("ts", Type::Timestamp(9)),
        ("z", Type::TimestampLtz(3)),
        ("r", Type::Row(vec![Field::new("m", map)])),
    ];
    types
        .into_iter()
        .map(|(name, ty)| Field::new(name, ty))
        .collect()
}

fn read_and_write(payload: &[u8]) -> Result<String, RecordError> {
    let fields = fields();
    let mut arena = Arena::default();
    let mut out = Vec::new();
    let mut rows = Rows::with_capacity(fields.len(), 1);
    let read = JsonReader::new(&fields, Leniency::default()).read(
        payload,
        RowTag {
            record: 0,
            kind: RowKind::Insert,
        },
        &mut rows,
        &mut arena,
    );
    assert!(read.is_ok() || rows.is_empty());
    let writer = JsonWriter::new(fields.into_iter().zip(0..), Style::default());
    read.and_then(|()| {
        rows.iter()
            .try_for_each(|row| writer.write(row.cells, &arena, &mut out))
    })?;
    Ok(String::from_utf8(out).unwrap())
}

#[test]
fn every_type_is_written_as_it_was_read() {
    assert_eq!(read_and_write(SAMPLE.as_bytes()).unwrap(), SAMPLE);
}

#[test]
fn deep_nesting_is_refused_without_overflowing_the_stack() {
    for name in ["s", "i", "unknown"] {
        let payload = format!(
            r#"{{"{name}":{}{}}}"#,
            "[".repeat(100_000),
            "]".repeat(100_000)
        );
        assert!(
            read_and_write(payload.as_bytes())
                .unwrap_err()
                .to_string()
                .contains("limit of 128"),
            "{name}"
        );
    }
}

fn damaged() -> impl Strategy<Value = Vec<u8>> {
    let pieces = [
        "",
        "\"",
        "\\",
        "{",
        "}",
        "[",
        "]",
        ",",
        ":",
        "-",
        ".",
        "e",
        "0",
        "9999999999",
        "E400",
        " ",
        "null",
        "\\ud800",
        "é",
        "Z",
        "+",
    ];
    let piece = prop_oneof![4 => prop::sample::select(pieces.to_vec()).prop_map(Vec::from), 1 => any::<u8>().prop_map(|byte| vec![byte])];
    prop::collection::vec((any::<prop::sample::Index>(), 0..4usize, piece), 1..4).prop_map(
        |edits| {
            let mut payload = SAMPLE.as_bytes().to_vec();
            for (at, removed, piece) in edits {
                let at = at.index(payload.len());
                payload.splice(at..payload.len().min(at + removed), piece);
            }
            payload
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    /// `PROPTEST_CASES` turns this into a longer fuzz run.
    #[test]
    fn a_damaged_record_is_judged_as_serde_json_does_and_what_is_written_reads_back_the_same(payload in damaged()) {
        if let Some(text) = std::str::from_utf8(&payload).ok().filter(|text| !text.contains(char::is_control)) {
            let mut scanner = Scanner::new(text);
            let is_valid = scanner.value().is_ok() && scanner.is_at_end();
            prop_assert_eq!(is_valid, serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok());
        }
        if let Ok(written) = read_and_write(&payload) {
            prop_assert_eq!(read_and_write(written.as_bytes()), Ok(written));
        }
    }
}
