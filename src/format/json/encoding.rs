//! The ways in which producers of change events spell values that plain JSON has no form for.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::scan;
use crate::value::time::{NANOS_PER_SECOND, SECONDS_PER_DAY, checked_day, fraction_unit};
use crate::value::{Arena, Cell, RecordError, Timestamp, Type, irregular, read};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// A number of days since 1970.
    Days,
    /// A number of these fractions of a second (3 is milliseconds) since 1970, or since midnight.
    Ticks(u8),
    /// A number of ticks whose length nothing states.
    UnknownTicks,
    /// Microseconds, by the declared precision. That is 6 where a script states none, while the source's is then 0.
    LikelyMicros,
    /// A decimal at this scale, as base64 of its big-endian two's complement.
    Unscaled(i32),
    /// The same in an object that has the scale.
    VariableScale,
    /// A decimal in digits, or perhaps in base64 at a scale that nothing states.
    UnknownDecimal,
    /// Bytes as one character each.
    Latin1,
    /// Big-endian bytes as base64 of little-endian ones: Debezium's BIT.
    LittleEndian,
    /// MySQL's text for a date or a time, which may be irregular.
    MySqlText,
    /// A date or time as a pipeline writes it: JSON's text, or Debezium's number. It may be irregular.
    TextOrCount,
    /// MySQL's TIME as a number of microseconds.
    MicroDuration,
    /// A date or a wall clock that ends in a `Z` without meaning.
    IsoLocal,
    /// An unsigned number of 64 bits that was read as a signed one.
    Wrapped,
    /// MySQL's geometry as an object with `srid`, and `wkb` in base64.
    Geometry,
}

const STATE_THE_UNIT: &str = "without its schema, the number may count milliseconds, microseconds or nanoseconds; \
    have Debezium include schemas, or declare the column with the source's precision and set debezium-json.time.precision.mode";
const STATE_THE_SCALE: &str = "it may be base64, whose scale only the schema tells; \
    have Debezium include schemas, or declare the column with the source's scale and set debezium-json.decimal.handling.mode";

impl Encoding {
    /// None if `value` is not in this encoding, and is to be read as plain JSON.
    pub(super) fn read(
        self,
        value: &str,
        ty: &Type,
        arena: &mut Arena,
    ) -> Result<Option<Cell>, RecordError> {
        let number = || value.parse::<i64>().ok();
        match self {
            Self::Days => number()
                .map(|day| moment(Timestamp::new(checked_day(day)?, 0), ty))
                .transpose(),
            Self::Ticks(digits) => number()
                .map(|ticks| moment(from_ticks(ticks, digits), ty))
                .transpose(),
            // As milliseconds these are whole seconds from 1973 to 2286, and as microseconds the first months of 1970.
            Self::LikelyMicros => match number() {
                Some(ticks @ 100_000_000_000..10_000_000_000_000) if ticks % 1000 == 0 => {
                    Err(RecordError::new(
                        "it seems to count milliseconds; declare the column with the source's precision, such as TIMESTAMP(0)",
                    ))
                }
                _ => Self::Ticks(6).read(value, ty, arena),
            },
            Self::UnknownTicks => {
                number().map_or(Ok(None), |_| Err(RecordError::new(STATE_THE_UNIT)))
            }
            Self::MicroDuration => number()
                .map(|micros| match micros.unsigned_abs() < 839 * 3_600_000_000 {
                    true => Ok(Cell::Time(micros * 1000)),
                    false => Err(RecordError::new("it is out of range")),
                })
                .transpose(),
            Self::TextOrCount => match (scan::string(value)?, ty) {
                (Some(text), Type::Time(_)) => {
                    Self::MySqlText.read_text(&text, ty, arena).map(Some)
                }
                (Some(text), _) => read::from_text(&text, ty, arena)
                    .or_else(|_| {
                        let plain = text.trim_end_matches('Z').replacen('T', " ", 1);
                        Self::MySqlText.read_text(&plain, ty, arena)
                    })
                    .map(Some),
                (None, Type::Date) => Self::Days.read(value, ty, arena),
                (None, Type::Time(_)) => Self::MicroDuration.read(value, ty, arena),
                (None, Type::Timestamp(..=3)) => Self::Ticks(3).read(value, ty, arena),
                (None, _) => Self::Ticks(6).read(value, ty, arena),
            },
            Self::Wrapped => number()
                .map(|number| read::from_text(&number.cast_unsigned().to_string(), ty, arena))
                .transpose(),
            Self::Geometry => geometry(value, arena).map(Some),
            Self::VariableScale if value.starts_with('{') => {
                variable_scale(value, ty, arena).map(Some)
            }
            _ => scan::string(value)?
                .map(|text| self.read_text(&text, ty, arena))
                .transpose(),
        }
    }

    fn read_text(self, text: &str, ty: &Type, arena: &mut Arena) -> Result<Cell, RecordError> {
        match self {
            Self::Unscaled(scale) => decimal(text, scale, ty, arena),
            Self::UnknownDecimal => {
                // Debezium's digits always show the scale, so digits without a point may be base64 by chance.
                let has_scale = matches!(ty, Type::Decimal { scale: 1.., .. });
                match read::from_text(text, ty, arena) {
                    cell if (has_scale || cell.is_err()) && unscaled(text).is_ok() => {
                        Err(RecordError::new(STATE_THE_SCALE))
                    }
                    cell => cell,
                }
            }
            Self::Latin1 => arena.build_bytes(|_, out| {
                let byte = |c| {
                    u8::try_from(c)
                        .map_err(|_| RecordError::new("it is text, and not one character a byte"))
                };
                text.chars()
                    .try_for_each(|c| byte(c).map(|byte| out.push(byte)))
            }),
            Self::LittleEndian => arena.build_bytes(|_, out| {
                STANDARD
                    .decode_vec(text, out)
                    .map_err(|_| RecordError::new("it is not base64"))?;
                if let Type::Binary(width @ ..=8) = ty {
                    out.resize(out.len().max(*width as usize), 0);
                }
                out.reverse();
                Ok(())
            }),
            Self::MySqlText if matches!(ty, Type::Time(_)) => irregular::read_time(text)
                .map_or_else(
                    || read::from_text(text, ty, arena),
                    |time| Ok(Cell::Time(time)),
                ),
            Self::MySqlText => read::from_text(text, ty, arena)
                .or_else(|error| irregular::read_date(text, ty).ok_or(error)),
            Self::IsoLocal => read::from_text(text.trim_end_matches('Z'), ty, arena),
            _ => read::from_text(text, ty, arena),
        }
    }
}

fn from_ticks(ticks: i64, digits: u8) -> Timestamp {
    let tick = i64::from(fraction_unit(digits));
    let per_second = NANOS_PER_SECOND / tick;
    Timestamp {
        seconds: ticks.div_euclid(per_second),
        nanos: (ticks.rem_euclid(per_second) * tick) as u32,
    }
}

fn moment(time: Timestamp, ty: &Type) -> Result<Cell, RecordError> {
    match *ty {
        Type::Time(precision) if (0..SECONDS_PER_DAY).contains(&time.seconds) => {
            Ok(Cell::Time(time.truncated(precision).nanos_of_day()))
        }
        Type::Time(_) => Err(RecordError::new("there is no such time of day")),
        Type::Date if time.nanos_of_day() == 0 => Ok(Cell::Date(time.checked()?.day())),
        Type::Date => Err(RecordError::new(
            "it has a time of day; declare the column TIMESTAMP and CAST it to DATE",
        )),
        Type::Timestamp(_) => time.checked().map(Cell::Timestamp),
        _ => Err(RecordError::new(
            "it names no time zone; declare the column TIMESTAMP",
        )),
    }
}

fn unscaled(base64: &str) -> Result<ethnum::I256, RecordError> {
    let mut bytes = [0; 33];
    match STANDARD.decode_slice(base64, &mut bytes) {
        Ok(len @ 1..=32) => Ok((bytes[1..len].iter())
            .fold(ethnum::I256::from(bytes[0] as i8), |value, byte| {
                value << 8 | ethnum::I256::from(*byte)
            })),
        _ => Err(RecordError::new("it is not a decimal in base64")),
    }
}

fn decimal(base64: &str, scale: i32, ty: &Type, arena: &mut Arena) -> Result<Cell, RecordError> {
    let unscaled = unscaled(base64)?;
    match (ty, i128::try_from(unscaled)) {
        (
            &Type::Decimal {
                precision,
                scale: own,
            },
            Ok(unscaled),
        ) if i32::from(own) == scale => {
            crate::value::Decimal::within(unscaled, precision, own).map(Cell::Decimal)
        }
        _ => read::from_text(&with_point(unscaled, scale)?, ty, arena),
    }
}

fn with_point(unscaled: ethnum::I256, scale: i32) -> Result<String, RecordError> {
    let sign = if unscaled < 0 { "-" } else { "" };
    let digits = unscaled.unsigned_abs().to_string();
    let places = scale.unsigned_abs() as usize;
    match scale {
        -1000..=0 => Ok(format!("{sign}{digits}{}", "0".repeat(places))),
        1..=1000 => {
            let digits = format!("{digits:0>width$}", width = places + 1);
            let (whole, fraction) = digits.split_at(digits.len() - places);
            Ok(format!("{sign}{whole}.{fraction}"))
        }
        _ => Err(RecordError::new("its scale is out of range")),
    }
}

fn variable_scale(object: &str, ty: &Type, arena: &mut Arena) -> Result<Cell, RecordError> {
    let [scale, value] = scan::pick(object, ["scale", "value"])?;
    match (scale.parse(), scan::string(value)?) {
        (Ok(scale), Some(value)) => decimal(&value, scale, ty, arena),
        _ => Err(RecordError::new("it is not a decimal's scale and value")),
    }
}

fn geometry(object: &str, arena: &mut Arena) -> Result<Cell, RecordError> {
    let [srid, wkb] = scan::pick(object, ["srid", "wkb"])?;
    let wkb = scan::string(wkb)?.ok_or_else(|| RecordError::new("it has no `wkb`"))?;
    arena.build_bytes(|_, out| {
        out.extend(srid.parse::<u32>().unwrap_or(0).to_le_bytes());
        read::decode_base64(wkb.as_bytes(), out)
    })
}
