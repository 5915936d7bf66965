//! Reading a time by a date pattern.

use chrono::{Datelike, NaiveDate, Utc};

use super::date::{DatePattern, Item, MONTHS, PatternSyntax, WEEKDAYS};
use crate::expr::cast::quoted;
use crate::value::time::{NANOS_PER_SECOND, day_of, fraction_unit, parse_offset};
use crate::value::{RecordError, Timestamp, Zone};

/// What has been read so far, and the text that is left.
#[derive(Clone, Copy, Default)]
struct ParsedFields<'a> {
    rest: &'a [u8],
    year: Option<u32>,
    month: Option<u32>,
    day: Option<u32>,
    day_of_year: Option<u32>,
    weekday: Option<u32>,
    afternoon: bool,
    half_day_hour: Option<u32>,
    hour: u32,
    minute: u32,
    second: u32,
    nanos: u32,
    zone: Option<Zone>,
}

impl DatePattern {
    /// The wall clock, and the zone if the text names one. `None` if the text does not fit the pattern, and an error if
    /// it names a time that does not exist, which Flink would move to one that does.
    pub fn read(&self, text: &str) -> Result<Option<(Timestamp, Option<Zone>)>, RecordError> {
        let legacy = self.syntax == PatternSyntax::Legacy;
        let mut read = ParsedFields {
            rest: text.as_bytes(),
            ..ParsedFields::default()
        };
        if read.items(&self.items, legacy).is_none() || !(legacy || read.rest.is_empty()) {
            return Ok(None);
        }
        let year = read.year.unwrap_or(1970) as i32;
        let month = read.month.unwrap_or(1);
        let day = read.day.unwrap_or(1);
        let date = match read.day_of_year {
            Some(ordinal) => NaiveDate::from_yo_opt(year, ordinal),
            None => NaiveDate::from_ymd_opt(year, month, day),
        };
        let hour = match read.half_day_hour {
            Some(12) => u32::from(read.afternoon) * 12,
            Some(hour) => u32::from(read.afternoon) * 12 + hour,
            None if read.hour == 24 && read.day.is_none() => 0,
            None => read.hour,
        };
        let nanos = match (hour, read.minute, read.second, read.nanos) {
            (0..24, 0..60, 0..60, 0..1_000_000_000) | (24, 0, 0, 0) => Some(
                i64::from(hour * 3600 + read.minute * 60 + read.second) * NANOS_PER_SECOND
                    + i64::from(read.nanos),
            ),
            _ => None,
        };
        match (date, nanos) {
            (Some(date), _)
                if !legacy
                    && read
                        .weekday
                        .is_some_and(|day| day != date.weekday().num_days_from_sunday()) =>
            {
                Ok(None)
            }
            (Some(date), Some(nanos)) => Ok(Some((
                Timestamp::new(day_of(date), nanos).checked()?,
                read.zone,
            ))),
            (None, Some(_)) if (1..=12).contains(&month) && (29..=31).contains(&day) => {
                Err(no_such_time(text))
            }
            _ if legacy => Err(no_such_time(text)),
            _ => Ok(None),
        }
    }
}

fn no_such_time(text: &str) -> RecordError {
    RecordError::new(format!("there is no such date or time as {}", quoted(text)))
}

fn is_number(letter: u8, width: usize) -> bool {
    b"yuDdHkKhmsSn".contains(&letter) || (b"MLQqec".contains(&letter) && width <= 2)
}

impl ParsedFields<'_> {
    fn items(&mut self, mut items: &[Item], legacy: bool) -> Option<()> {
        while let Some(item) = items.split_off_first() {
            match *item {
                Item::Literal(ref text) => self.literal(text)?,
                Item::Optional(length) => {
                    let before = *self;
                    if self
                        .items(items.split_off(..length.min(items.len()))?, legacy)
                        .is_none()
                    {
                        *self = before;
                    }
                }
                Item::Field(letter, width) if is_number(letter, width) => {
                    self.number(letter, width, items, legacy)?
                }
                Item::Field(b'M' | b'L', width) => {
                    self.month = Some(self.name(&MONTHS, width, legacy)? + 1)
                }
                Item::Field(b'E' | b'e' | b'c', width) => {
                    self.weekday = Some(self.name(&WEEKDAYS, width, legacy)?)
                }
                Item::Field(b'a', _) => self.afternoon = self.name(&["AM", "PM"], 4, legacy)? == 1,
                Item::Field(b'G', _) => drop(self.name(&["AD"], 4, legacy)?),
                Item::Field(b'Q' | b'q', _) => {
                    self.name(&["Q1", "Q2", "Q3", "Q4"], 4, legacy)?;
                }
                Item::Field(letter, _) => {
                    self.zone = Some(self.zone(b"Vz".contains(&letter) || legacy)?)
                }
            }
        }
        Some(())
    }

    #[inline]
    fn literal(&mut self, text: &str) -> Option<()> {
        text.bytes()
            .all(|wanted| self.rest.split_off_first() == Some(&wanted))
            .then_some(())
    }

    #[inline]
    fn number(&mut self, letter: u8, width: usize, following: &[Item], legacy: bool) -> Option<()> {
        // Numbers that follow with nothing between them need their digits.
        let reserved: usize = (following.iter())
            .map_while(|item| match *item {
                Item::Field(letter, width) if is_number(letter, width) => Some(width),
                _ => None,
            })
            .sum();
        if legacy {
            self.rest = self.rest.trim_ascii_start();
        }
        let available = self
            .rest
            .iter()
            .take_while(|byte| byte.is_ascii_digit())
            .count();
        let length = match (legacy, letter, width) {
            (true, ..) if reserved > 0 => available.min(width),
            (true, ..) => available,
            (false, b'S', _) | (false, b'y' | b'u', 2 | 4) => width,
            (false, b'y' | b'u' | b'D' | b'n', _) | (false, _, 1) => {
                available.saturating_sub(reserved).max(width)
            }
            _ => width,
        };
        if !(1..=available.min(9)).contains(&length) {
            return None;
        }
        let value = self
            .rest
            .split_off(..length)?
            .iter()
            .fold(0, |value, digit| value * 10 + u32::from(digit - b'0'));
        match letter {
            b'u' if legacy => {}
            b'y' if legacy && width <= 2 && length == 2 => {
                let earliest = Utc::now().year().unsigned_abs().saturating_sub(80);
                self.year = Some(earliest + (value + 100 - earliest % 100) % 100);
            }
            b'y' | b'u' => {
                self.year = Some(if width == 2 && !legacy {
                    2000 + value
                } else {
                    value
                })
            }
            b'M' | b'L' => self.month = Some(value),
            b'd' => self.day = Some(value),
            b'D' => self.day_of_year = Some(value),
            b'H' => self.hour = value,
            b'k' => self.hour = if value == 24 { 0 } else { value },
            b'h' | b'K' if legacy || value <= 12 => self.half_day_hour = Some(value),
            b'h' | b'K' => return None,
            b'm' => self.minute = value,
            b's' => self.second = value,
            b'S' => {
                self.nanos =
                    value.saturating_mul(fraction_unit(if legacy { 3 } else { length as u8 }))
            }
            b'n' => self.nanos = value,
            _ => {}
        }
        Some(())
    }

    /// The position of the name that comes next. The legacy dialect takes either length, in any letter case.
    fn name(&mut self, names: &[&str], width: usize, legacy: bool) -> Option<u32> {
        let full = names
            .iter()
            .map(|name| name.as_bytes())
            .zip(0..)
            .filter(|_| legacy || width >= 4);
        let short = names
            .iter()
            .map(|name| &name.as_bytes()[..name.len().min(3)])
            .zip(0..)
            .filter(|_| legacy || width < 4);
        let (name, position) = full.chain(short).find(|(name, _)| {
            self.rest
                .get(..name.len())
                .is_some_and(|next| next == *name || (legacy && next.eq_ignore_ascii_case(name)))
        })?;
        self.rest.split_off(..name.len()).map(|_| position)
    }

    fn zone(&mut self, may_be_named: bool) -> Option<Zone> {
        let length = self
            .rest
            .iter()
            .take_while(|byte| byte.is_ascii_alphanumeric() || b"+-:/_".contains(byte))
            .count();
        let name = str::from_utf8(self.rest.split_off(..length)?).ok()?;
        let hours = match name {
            _ if !may_be_named => return parse_offset(name).map(Zone::Fixed),
            "EDT" => -4,
            "EST" | "CDT" => -5,
            "CST" | "MDT" => -6,
            "MST" | "PDT" => -7,
            "PST" => -8,
            _ => return name.parse().ok(),
        };
        Some(Zone::Fixed(hours * 3600))
    }
}
