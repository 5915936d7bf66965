//! Between times, text and the time since 1970. Each function uses the pattern dialect that Flink's does.

use super::{Definition, clock};
use crate::expr::Expr;
use crate::expr::call::{Call, CellResult, ExprResult, Text};
use crate::expr::cast::written;
use crate::expr::cast::{parse_date, parse_timestamp, quoted, timestamp_parts};
use crate::expr::pattern::{DatePattern, PatternSyntax};
use crate::settings::ConfigError;
use crate::telemetry::redact;
use crate::value::{Arena, Cell, RecordError, Rounding, Timestamp, Type, Zone};

pub const FUNCTIONS: &[Definition] = &[
    ("DATE_FORMAT", 2..=2, date_format),
    ("FROM_UNIXTIME", 1..=2, from_unix_time),
    ("UNIX_TIMESTAMP", 0..=2, unix_timestamp),
    ("TO_DATE", 1..=2, to_date),
    ("TO_TIMESTAMP", 1..=2, to_timestamp),
    ("TO_TIMESTAMP_LTZ", 2..=2, to_instant),
    ("CONVERT_TZ", 3..=3, convert_zone),
];

const USUAL_PATTERN: &str = "yyyy-MM-dd HH:mm:ss";

fn usual_pattern() -> Result<DatePattern, ConfigError> {
    legacy(USUAL_PATTERN).map_err(|error| ConfigError::new(error.to_string()))
}

fn legacy(pattern: &str) -> Result<DatePattern, RecordError> {
    DatePattern::new(pattern, PatternSyntax::Legacy)
}

#[inline]
fn formatted(
    pattern: &DatePattern,
    instant: Timestamp,
    zone: Zone,
    arena: &mut Arena,
) -> CellResult {
    written(arena, |_, out| pattern.write(instant, zone, out))
}

/// The instant that `text` names. In the legacy dialect a wall clock that is repeated means its second time.
fn read_instant(
    pattern: &DatePattern,
    text: &str,
    zone: Zone,
) -> Result<Option<Timestamp>, RecordError> {
    Ok(pattern.read(text)?.map(|(wall_clock, named)| {
        let zone = named.unwrap_or(zone);
        let first = zone.instant(wall_clock);
        let later_offset = zone.offset_at(Timestamp {
            seconds: first.seconds + 3 * 3600,
            ..first
        });
        let second = Zone::Fixed(later_offset).instant(wall_clock);
        if zone.wall_clock(second) == wall_clock {
            second
        } else {
            first
        }
    }))
}

fn date_format(mut call: Call) -> ExprResult {
    if call.ty(0).is_text() {
        let usual = usual_pattern()?;
        let compiled = call.compile(1, legacy)?;
        return call.returns(Type::STRING, move |arena, (text, pattern): (Text, Text)| {
            let Some(time) = read_instant(&usual, arena.text(text.0), Zone::UTC)? else {
                return Ok(Cell::Null);
            };
            compiled.with(pattern, arena, |pattern, arena| {
                formatted(pattern, time, Zone::UTC, arena)
            })
        });
    }
    if *call.ty(0) == Type::Date {
        call = call.cast(0, &Type::Timestamp(0))?;
    }
    let zone = matches!(call.ty(0), Type::TimestampLtz(_)).then_some(call.context.zone);
    let compiled = call.compile(1, move |pattern| match DatePattern::new(pattern, PatternSyntax::Modern)? {
        pattern if pattern.has_zone() && zone.is_none() => {
            Err(RecordError::new("the pattern writes a time zone, and a TIMESTAMP has none; CAST it to TIMESTAMP_LTZ"))
        }
        pattern => Ok(pattern),
    })?;
    call.returns(
        Type::STRING,
        move |arena, (time, pattern): (Timestamp, Text)| {
            compiled.with(pattern, arena, |pattern, arena| {
                formatted(pattern, time, zone.unwrap_or(Zone::UTC), arena)
            })
        },
    )
}

fn from_unix_time(call: Call) -> ExprResult {
    let call = call.or_default(1, Expr::text(USUAL_PATTERN));
    let compiled = call.compile(1, legacy)?;
    let zone = call.context.zone;
    call.returns(Type::STRING, move |arena, (seconds, pattern): (i64, Text)| {
        let instant = Timestamp { seconds, nanos: 0 }.checked().map_err(|error| {
            let seconds = redact::value(seconds);
            let cause = error.cause();
            RecordError::new(format!("{seconds} seconds after 1970 {cause}; if these are milliseconds, divide by 1000"))
        })?;
        compiled.with(pattern, arena, |pattern, arena| formatted(pattern, instant, zone, arena))
    })
}

/// Flink documents the smallest BIGINT as the answer for text that does not fit the pattern.
fn unix_timestamp(call: Call) -> ExprResult {
    if call.args.is_empty() {
        return call.volatile(Type::BigInt, |_, _, _| Ok(Cell::Int(clock::now().seconds)));
    }
    let call = call.or_default(1, Expr::text(USUAL_PATTERN));
    let compiled = call.compile(1, |pattern| {
        DatePattern::for_reading(pattern, PatternSyntax::Legacy)
    })?;
    let zone = call.context.zone;
    call.returns(Type::BigInt, move |arena, (text, pattern): (Text, Text)| {
        let instant = compiled.with(pattern, arena, |pattern, arena| {
            read_instant(pattern, arena.text(text.0), zone)
        })?;
        Ok(Cell::Int(
            instant.map_or(i64::MIN, |instant| instant.millis() / 1000),
        ))
    })
}

fn to_date(call: Call) -> ExprResult {
    if call.args.len() == 1 {
        return call.returns(Type::Date, |arena, text: Text| {
            Ok(parse_date(arena.text(text.0)).map_or(Cell::Null, Cell::Date))
        });
    }
    let compiled = call.compile(1, |pattern| {
        DatePattern::for_reading(pattern, PatternSyntax::Legacy)
    })?;
    call.returns(Type::Date, move |arena, (text, source): (Text, Text)| {
        compiled.with(source, arena, |pattern, arena| match read_instant(pattern, arena.text(text.0), Zone::UTC)? {
            Some(instant) => Ok(Cell::Date(instant.checked()?.day())),
            None => {
                let text = quoted(arena.text(text.0));
                let pattern = compiled.quote(source, arena);
                Err(RecordError::new(format!("{text} does not fit {pattern}; for NULL, write CAST(TO_TIMESTAMP(…) AS DATE)")))
            }
        })
    })
}

fn to_timestamp(call: Call) -> ExprResult {
    if call.args.len() == 1 {
        return call.returns(Type::Timestamp(3), |arena, text: Text| {
            let time = read_usual(arena.text(text.0), false)?;
            Ok(time.map_or(Cell::Null, |time| Cell::Timestamp(time.truncated(3))))
        });
    }
    let compiled = call.compile(1, |pattern| {
        DatePattern::for_reading(pattern, PatternSyntax::Modern)
    })?;
    call.returns(
        Type::Timestamp(3),
        move |arena, (text, pattern): (Text, Text)| {
            compiled.with(pattern, arena, |pattern, arena| {
                let text = arena.text(text.0);
                // Flink tries the usual form when the pattern does not fit, and then keeps every digit.
                let time = match pattern.read(text)? {
                    Some((time, _)) => Some(time.truncated(3)),
                    None if text.ends_with('.') => None,
                    None => read_usual(text.trim_ascii(), true)?,
                };
                Ok(time.map_or(Cell::Null, Cell::Timestamp))
            })
        },
    )
}

/// `None` where Flink gives NULL, and an error where it makes up a time: for 30 February, and with `any_clock` for 25:00.
fn read_usual(text: &str, any_clock: bool) -> Result<Option<Timestamp>, RecordError> {
    match parse_timestamp(text) {
        Ok(time) => Ok(Some(time)),
        Err(error) => match timestamp_parts(text) {
            Some(([_, 1..=12, 1..=31], clock))
                if any_clock || matches!(clock, [0..24, 0..60, 0..60]) =>
            {
                Err(error.within(quoted(text)))
            }
            _ => Ok(None),
        },
    }
}

/// As Flink documents, a time outside the years that exist is NULL.
fn to_instant(call: Call) -> ExprResult {
    fn millis_per_unit(precision: i64) -> Result<i64, RecordError> {
        match precision {
            0 => Ok(1000),
            3 => Ok(1),
            _ => Err(RecordError::new(format!(
                "the precision must be 0 for seconds or 3 for milliseconds, not {}",
                redact::value(precision)
            ))),
        }
    }
    call.number_type(0)?;
    call.check_constant(1, millis_per_unit)?;
    call.returns(
        Type::TimestampLtz(3),
        |_, (count, precision): (Cell, i64)| {
            let unit = millis_per_unit(precision)?;
            let of_double = |count: f64| (!count.is_nan()).then_some((count * unit as f64) as i64);
            let millis = match count {
                Cell::Int(count) => count.checked_mul(unit),
                Cell::Decimal(count) => {
                    let whole = count.round(0, Rounding::TowardZero, 38, 0)?.unscaled();
                    i64::try_from(whole)
                        .ok()
                        .and_then(|count| count.checked_mul(unit))
                }
                Cell::Float(count) => of_double(count.into()),
                Cell::Double(count) => of_double(count),
                _ => None,
            };
            Ok(millis
                .and_then(|millis| Timestamp::from_millis(millis).checked().ok())
                .map_or(Cell::Null, Cell::Timestamp))
        },
    )
}

/// A zone's name, or one of Java's three-letter names for it.
fn zone(name: &str) -> Result<Zone, RecordError> {
    const SHORT_NAMES: &str = "ACT=Australia/Darwin AET=Australia/Sydney AGT=America/Argentina/Buenos_Aires \
        ART=Africa/Cairo AST=America/Anchorage BET=America/Sao_Paulo BST=Asia/Dhaka CAT=Africa/Harare \
        CNT=America/St_Johns CST=America/Chicago CTT=Asia/Shanghai EAT=Africa/Addis_Ababa ECT=Europe/Paris \
        IET=America/Indiana/Indianapolis IST=Asia/Kolkata JST=Asia/Tokyo MIT=Pacific/Apia NET=Asia/Yerevan \
        NST=Pacific/Auckland PLT=Asia/Karachi PNT=America/Phoenix PRT=America/Puerto_Rico PST=America/Los_Angeles \
        SST=Pacific/Guadalcanal VST=Asia/Ho_Chi_Minh";
    let long = SHORT_NAMES
        .split(' ')
        .find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
    long.unwrap_or(name).parse().map_err(|_| {
        RecordError::new(format!(
            "{} is not a time zone such as Asia/Shanghai or GMT+8",
            quoted(name)
        ))
    })
}

fn convert_zone(call: Call) -> ExprResult {
    let usual = usual_pattern()?;
    let sources = call.compile(1, zone)?;
    let targets = call.compile(2, zone)?;
    call.returns(
        Type::STRING,
        move |arena, (text, from, to): (Text, Text, Text)| {
            let instant = sources.with(from, arena, |from, arena| {
                read_instant(&usual, arena.text(text.0), *from)
            })?;
            let Some(instant) = instant else {
                return Ok(Cell::Null);
            };
            targets.with(to, arena, |to, arena| {
                formatted(&usual, instant, *to, arena)
            })
        },
    )
}
