use crate::settings::{Kind, Opt};

macro_rules! opt {
    ($name:expr, $kind:expr, $doc:literal) => {
        Opt::new($name, $kind, $doc).aliases(&[concat!("value.", $name)])
    };
}

/// Flink's options that both formats have. The first is `ignore-parse-errors`.
macro_rules! shared {
    ($format:literal) => {
        [
            opt!(
                concat!($format, ".ignore-parse-errors"),
                Kind::Flag,
                "A bad field is NULL and a broken event is skipped. Both are counted."
            )
            .default("false"),
            opt!(
                concat!($format, ".timestamp-format.standard"),
                Kind::Choice(&["SQL", "ISO-8601"]),
                "No effect: both are read."
            ),
            opt!(
                concat!($format, ".map-null-key.mode"),
                Kind::Choice(&["FAIL", "DROP", "LITERAL"]),
                "No effect on reading."
            ),
            opt!(
                concat!($format, ".map-null-key.literal"),
                Kind::Text,
                "No effect on reading."
            ),
            opt!(
                concat!($format, ".encode.decimal-as-plain-number"),
                Kind::Flag,
                "No effect on reading."
            ),
            opt!(
                concat!($format, ".encode.ignore-null-fields"),
                Kind::Flag,
                "No effect on reading."
            ),
        ]
    };
}

pub const CANAL: [Opt; 6] = shared!("canal-json");
pub const DEBEZIUM: [Opt; 6] = shared!("debezium-json");

pub const DATABASES: Opt = opt!(
    "canal-json.database.include",
    Kind::Text,
    "Reads only the databases whose whole name fits this pattern."
);
pub const TABLES: Opt = opt!(
    "canal-json.table.include",
    Kind::Text,
    "Reads only the tables whose whole name fits this pattern."
);
pub const SCHEMA_INCLUDE: Opt = opt!(
    "debezium-json.schema-include",
    Kind::Flag,
    "No effect: events with and without a schema are both read."
);
pub const DECIMALS: Opt = opt!(
    "debezium-json.decimal.handling.mode",
    Kind::Choice(&["precise", "string", "double"]),
    "The connector's setting, for events without a schema. `precise` reads base64 at each column's declared scale, which must be the source's."
);
pub const TIMES: Opt = opt!(
    "debezium-json.time.precision.mode",
    Kind::Choice(&["adaptive_time_microseconds", "adaptive", "connect"]),
    "The connector's setting, for events without a schema. The adaptive modes take a number's unit from each column's declared precision, which must be the source's."
);

#[rustfmt::skip]
pub const ALL: [Opt; 17] = [
    CANAL[0], DATABASES, TABLES, CANAL[1], CANAL[2], CANAL[3], CANAL[4], CANAL[5],
    DEBEZIUM[0], DECIMALS, TIMES, SCHEMA_INCLUDE, DEBEZIUM[1], DEBEZIUM[2], DEBEZIUM[3], DEBEZIUM[4], DEBEZIUM[5],
];
