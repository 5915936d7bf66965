//! The options that say how a record's key and payload hold a table's columns.

use super::Leniency;
use crate::plan::Table;
use crate::settings::{ConfigError, Kind, Opt, Options};
use crate::telemetry::Counter;
use crate::value::Field;
use crate::value::json::{NullKeys, Style};

pub const FORMAT: Opt = Opt::new(
    "format",
    Kind::Choice(&["json", "raw", "canal-json", "debezium-json"]),
    "The payload's format.",
)
.aliases(&["value.format"]);
pub const KEY_FORMAT: Opt = Opt::new(
    "key.format",
    Kind::Choice(&["json", "raw"]),
    "The key's format.",
);
const KEY_FIELDS: Opt = Opt::new(
    "key.fields",
    Kind::Text,
    "The columns that the key holds, separated by `;`.",
);
const KEY_PREFIX: Opt = Opt::new(
    "key.fields-prefix",
    Kind::Text,
    "What the key's columns start with in the table, and not in the key.",
);
const FIELDS_INCLUDE: Opt = Opt::new(
    "value.fields-include",
    Kind::Choice(&["ALL", "EXCEPT_KEY"]),
    "Whether the payload also holds the key's columns.",
)
.default("ALL");

/// A format's own options, which the key and the payload each have.
pub struct FormatOptions {
    pub format: Opt,
    fail_on_missing: Opt,
    ignore_errors: Opt,
    timestamps: Opt,
    null_keys: Opt,
    null_key_literal: Opt,
    omit_nulls: Opt,
    plain_decimals: Opt,
    parser: Opt,
    charset: Opt,
    endianness: Opt,
}

macro_rules! format_options {
    ($format:expr, $prefix:literal $(, $alias:literal)?) => {{
        macro_rules! opt {
            ($name:literal, $kind:expr, $default:literal, $doc:literal) => {
                Opt::new(concat!($prefix, $name), $kind, $doc).default($default)$(.aliases(&[concat!($alias, $name)]))?
            };
        }
        FormatOptions {
            format: $format,
            fail_on_missing: opt!("json.fail-on-missing-field", Kind::Flag, "false", "Reading: a missing field makes the record bad."),
            ignore_errors: opt!("json.ignore-parse-errors", Kind::Flag, "false", "Reading: a bad field is NULL and a broken record is skipped. Both are counted."),
            timestamps: opt!("json.timestamp-format.standard", Kind::Choice(&["SQL", "ISO-8601"]), "SQL", "Writing: a space or a `T` in timestamps. Both are always read."),
            null_keys: opt!("json.map-null-key.mode", Kind::Choice(&["FAIL", "DROP", "LITERAL"]), "FAIL", "Writing: what becomes of a map's NULL key."),
            null_key_literal: opt!("json.map-null-key.literal", Kind::Text, "null", "Writing: the name that LITERAL gives a NULL key."),
            omit_nulls: opt!("json.encode.ignore-null-fields", Kind::Flag, "false", "Writing: leaves NULL fields out."),
            plain_decimals: opt!("json.encode.decimal-as-plain-number", Kind::Flag, "false", "No effect: a decimal is always written plainly, with its scale."),
            parser: opt!("json.decode.json-parser.enabled", Kind::Flag, "true", "No effect."),
            charset: opt!("raw.charset", Kind::Choice(&["UTF-8"]), "UTF-8", "The encoding of raw text."),
            endianness: opt!("raw.endianness", Kind::Choice(&["big-endian", "little-endian"]), "big-endian", "The byte order of a raw number."),
        }
    }};
}

pub const VALUE: FormatOptions = format_options!(FORMAT, "", "value.");
pub const KEY: FormatOptions = format_options!(KEY_FORMAT, "key.");

macro_rules! listed {
    ($($own:expr),*; $($side:expr),*) => {
        &[$($own,)* $($side.format, $side.fail_on_missing, $side.ignore_errors, $side.timestamps, $side.null_keys, $side.null_key_literal,
            $side.omit_nulls, $side.plain_decimals, $side.parser, $side.charset, $side.endianness,)*]
    };
}

/// One table may be read in one job and written in another, so both sides know all of these.
pub const SOURCE_OPTIONS: &[Opt] = listed!(KEY_FIELDS, KEY_PREFIX, FIELDS_INCLUDE; VALUE, KEY);
pub const SINK_OPTIONS: &[Opt] = SOURCE_OPTIONS;
pub const CHANGE_OPTIONS: &[Opt] = &super::change::options::ALL;

/// Whether the options are those of `upsert-kafka`, whose key has a format and no fields of its own.
pub fn is_upsert(options: &Options) -> bool {
    options.is_set(&KEY_FORMAT) && !options.is_set(&KEY_FIELDS)
}

/// An option of another format than the payload's would be ignored.
pub fn refuse_foreign(options: &Options) -> Result<(), ConfigError> {
    let format: String = options.get(&FORMAT)?;
    let mut reading = CHANGE_OPTIONS
        .iter()
        .chain([&VALUE.ignore_errors, &VALUE.fail_on_missing]);
    match reading.find(|opt| options.is_set(opt) && !opt.name.starts_with(&format)) {
        Some(opt) => Err(options.error(
            opt,
            format!("`{}` is not an option of the format {format}", opt.name),
        )),
        None => Ok(()),
    }
}

impl FormatOptions {
    /// `ignored_fields` is kept if errors are to be ignored.
    pub fn leniency(
        &self,
        options: &Options,
        ignored_fields: Counter,
    ) -> Result<Leniency, ConfigError> {
        let (fail_on_missing_field, ignore_errors) = (
            options.get(&self.fail_on_missing)?,
            options.get(&self.ignore_errors)?,
        );
        if fail_on_missing_field && ignore_errors {
            let message = format!(
                "`{}` and `{}` contradict each other",
                self.fail_on_missing.name, self.ignore_errors.name
            );
            return Err(options.error(&self.ignore_errors, message));
        }
        Ok(Leniency {
            fail_on_missing_field,
            ignored_fields: ignore_errors.then_some(ignored_fields),
        })
    }

    pub fn style(&self, options: &Options) -> Result<Style, ConfigError> {
        Ok(Style {
            iso_timestamps: options.get::<String>(&self.timestamps)? == "ISO-8601",
            omit_null_fields: options.get(&self.omit_nulls)?,
            null_keys: match options.get::<String>(&self.null_keys)?.as_str() {
                "DROP" => NullKeys::Drop,
                "LITERAL" => NullKeys::Literal(options.get(&self.null_key_literal)?),
                _ => NullKeys::Fail,
            },
        })
    }

    pub fn little_endian(&self, options: &Options) -> Result<bool, ConfigError> {
        Ok(options.get::<String>(&self.endianness)? == "little-endian")
    }
}

/// The fields of the key and of the payload, each with its column's index in the table.
pub struct Layout {
    pub key: Vec<(Field, usize)>,
    pub value: Vec<(Field, usize)>,
}

impl Layout {
    /// An `upsert` table's key is its primary key.
    pub fn configure(table: &Table, options: &Options, upsert: bool) -> Result<Self, ConfigError> {
        let physical = || {
            table
                .columns
                .iter()
                .enumerate()
                .filter(|(_, column)| column.metadata.is_none())
        };
        let named = |name: &str| {
            let found = table
                .column_named(name)
                .filter(|index| table.columns[*index].metadata.is_none());
            found.ok_or_else(|| {
                let error = options.error(
                    &KEY_FIELDS,
                    format!("table `{}` has no column `{name}`", table.name),
                );
                error.suggest(name, physical().map(|(_, column)| &column.name))
            })
        };
        let key_columns = match options.maybe::<String>(&KEY_FIELDS)? {
            Some(_) if upsert => {
                return Err(options.error(
                    &KEY_FIELDS,
                    "an upsert table's key is its PRIMARY KEY; leave `key.fields` out",
                ));
            }
            Some(names) => names
                .split(';')
                .map(|name| named(name.trim()))
                .collect::<Result<_, _>>()?,
            None if upsert => table.primary_key.clone(),
            None => Vec::new(),
        };
        if key_columns.is_empty() == options.is_set(&KEY_FORMAT) {
            let fields = if upsert {
                "a PRIMARY KEY"
            } else {
                "`key.fields`"
            };
            return Err(options.error(
                &KEY_FORMAT,
                format!("a key needs both `key.format` and {fields}"),
            ));
        }
        let except_key = options.get::<String>(&FIELDS_INCLUDE)? == "EXCEPT_KEY";
        let prefix: String = options.maybe(&KEY_PREFIX)?.unwrap_or_default();
        if !prefix.is_empty() && !except_key {
            return Err(options.error(
                &KEY_PREFIX,
                "`key.fields-prefix` needs 'value.fields-include' = 'EXCEPT_KEY'",
            ));
        }
        let key_field = |index: &usize| {
            let column = &table.columns[*index];
            let name = column.name.strip_prefix(&prefix);
            let name = name.ok_or_else(|| {
                options.error(
                    &KEY_PREFIX,
                    format!(
                        "the key's column `{}` does not start with `{prefix}`",
                        column.name
                    ),
                )
            })?;
            Ok((Field::new(name, column.ty.clone()), *index))
        };
        Ok(Self {
            key: key_columns
                .iter()
                .map(key_field)
                .collect::<Result<_, _>>()?,
            value: physical()
                .filter(|(index, _)| !(except_key && key_columns.contains(index)))
                .map(|(index, column)| (column.field(), index))
                .collect(),
        })
    }
}
