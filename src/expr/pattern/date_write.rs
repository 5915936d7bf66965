//! Writing a time by a date pattern.

use chrono::{Datelike, Days, NaiveDate};

use super::date::{DatePattern, Item, MONTHS, PatternSyntax, WEEKDAYS};
use crate::value::time::{NANOS_PER_SECOND, date_of, fraction_unit};
use crate::value::{Timestamp, Zone};

impl DatePattern {
    /// Writes `instant` as a clock in `zone` shows it.
    pub fn write(&self, instant: Timestamp, zone: Zone, out: &mut Vec<u8>) {
        let wall_clock = zone.wall_clock(instant);
        let date = date_of(wall_clock.day());
        let nanos = wall_clock.nanos_of_day();
        for item in &self.items {
            match *item {
                Item::Literal(ref text) => out.extend_from_slice(text.as_bytes()),
                Item::Field(letter @ (b'V' | b'z' | b'O' | b'X' | b'x' | b'Z'), width) => {
                    self.write_zone(letter, width, instant, zone, out);
                }
                Item::Field(letter, width) => self.write_field(letter, width, date, nanos, out),
                Item::Optional(_) => {}
            }
        }
    }

    #[inline]
    fn write_field(
        &self,
        letter: u8,
        width: usize,
        date: NaiveDate,
        nanos: i64,
        out: &mut Vec<u8>,
    ) {
        let modern = self.syntax == PatternSyntax::Modern;
        let second = (nanos / NANOS_PER_SECOND) as u32;
        let fraction = (nanos % NANOS_PER_SECOND) as u32;
        let hour = second / 3600;
        let weekday = || date.weekday().num_days_from_sunday();
        // A week belongs to the year of its Saturday.
        let saturday = || {
            date.checked_add_days(Days::new((6 - weekday()).into()))
                .unwrap_or(date)
        };
        let year =
            |date: NaiveDate| date.year().unsigned_abs() % if width == 2 { 100 } else { u32::MAX };
        let mut name = |full: &str| {
            let length = if width < 4 {
                3
            } else if width == 5 && modern {
                1
            } else {
                full.len()
            };
            out.extend_from_slice(&full.as_bytes()[..length]);
        };
        let number = match letter {
            b'u' if !modern => date.weekday().number_from_monday(),
            b'y' | b'u' => year(date),
            b'Y' => year(saturday()),
            b'M' | b'L' if width > 2 => return name(MONTHS[date.month0() as usize]),
            b'M' | b'L' => date.month(),
            b'd' => date.day(),
            b'H' => hour,
            b'm' => second / 60 % 60,
            b's' => second % 60,
            b'S' if modern => fraction / fraction_unit(width.min(9) as u8),
            b'S' => fraction / 1_000_000,
            b'h' => (hour + 11) % 12 + 1,
            b'K' => hour % 12,
            b'k' => (hour + 23) % 24 + 1,
            b'a' => return out.extend_from_slice(if hour < 12 { b"AM" } else { b"PM" }),
            b'e' | b'c' if width <= 2 => weekday() + 1,
            b'E' | b'e' | b'c' => return name(WEEKDAYS[weekday() as usize]),
            b'D' => date.ordinal(),
            b'w' => saturday().ordinal0() / 7 + 1,
            b'W' => (date.day0() + 6 - weekday()) / 7 + 1,
            b'F' if modern => date.day0() % 7 + 1,
            b'F' => date.day0() / 7 + 1,
            b'Q' | b'q' => return write_quarter(date.month0() as usize / 3, width, out),
            b'n' => fraction,
            b'A' => (nanos / 1_000_000) as u32,
            b'N' => return write_padded(nanos as u64, width, out),
            _era if width == 4 && modern => return out.extend_from_slice(b"Anno Domini"),
            _era => return out.extend_from_slice(if width == 5 && modern { b"A" } else { b"AD" }),
        };
        write_padded(number.into(), width, out);
    }

    fn write_zone(
        &self,
        letter: u8,
        width: usize,
        instant: Timestamp,
        zone: Zone,
        out: &mut Vec<u8>,
    ) {
        let offset = zone.offset_at(instant);
        let (prefix, separator, zero_is_z) = match (letter, width, zone) {
            (b'z', ..) => return out.extend(zone.abbreviation_at(instant).bytes()),
            (b'V', ..) => return out.extend(zone.to_string().bytes()),
            (b'O', ..) => ("GMT", ":", false),
            (b'Z', 4, _) if self.syntax == PatternSyntax::Modern => ("GMT", ":", false),
            (b'Z', 5, _) if self.syntax == PatternSyntax::Modern => ("", ":", true),
            (b'X' | b'x', 3 | 5, _) => ("", ":", letter == b'X'),
            _ => ("", "", letter == b'X'),
        };
        if offset == 0 && zero_is_z {
            return out.push(b'Z');
        }
        let minutes = u64::from(offset.unsigned_abs() / 60);
        out.extend(prefix.bytes().chain([if offset < 0 { b'-' } else { b'+' }]));
        write_padded(minutes / 60, 2, out);
        if width > 1
            || letter == b'Z'
            || (minutes % 60 != 0 && self.syntax == PatternSyntax::Modern)
        {
            out.extend(separator.bytes());
            write_padded(minutes % 60, 2, out);
        }
    }
}

fn write_quarter(index: usize, width: usize, out: &mut Vec<u8>) {
    match width {
        3 => out.extend([b'Q', b'1' + index as u8]),
        4 => out.extend(
            ["1st", "2nd", "3rd", "4th"][index]
                .bytes()
                .chain(*b" quarter"),
        ),
        _ => write_padded(index as u64 + 1, width % 5, out),
    }
}

#[inline]
fn write_padded(number: u64, width: usize, out: &mut Vec<u8>) {
    if width == 2 && number < 100 {
        return out.extend_from_slice(&[b'0' + (number / 10) as u8, b'0' + (number % 10) as u8]);
    }
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(number);
    out.resize(out.len() + width.saturating_sub(digits.len()), b'0');
    out.extend_from_slice(digits.as_bytes());
}
