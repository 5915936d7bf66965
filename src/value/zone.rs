use std::fmt;
use std::str::FromStr;

use chrono::{Datelike, NaiveDate, NaiveDateTime, Offset, TimeZone};
use chrono_tz::Tz;

use super::Timestamp;
use super::time::{SECONDS_PER_DAY, parse_offset};

/// A time zone: a region's name, or an offset such as `GMT+8` or `+08:00`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Zone {
    /// Seconds east of UTC.
    Fixed(i32),
    Region(Tz),
}

impl Zone {
    pub const UTC: Self = Self::Fixed(0);

    /// Seconds east of UTC at an instant.
    pub fn offset_at(self, instant: Timestamp) -> i32 {
        match self {
            Self::Fixed(seconds) => seconds,
            Self::Region(region) => region
                .offset_from_utc_datetime(&within_known_years(instant))
                .fix()
                .local_minus_utc(),
        }
    }

    /// The short name at an instant, such as `EDT`.
    pub fn abbreviation_at(self, instant: Timestamp) -> String {
        match self {
            Self::Fixed(_) => self.to_string(),
            Self::Region(region) => region
                .offset_from_utc_datetime(&within_known_years(instant))
                .to_string(),
        }
    }

    pub fn wall_clock(self, instant: Timestamp) -> Timestamp {
        Timestamp {
            seconds: instant.seconds + i64::from(self.offset_at(instant)),
            ..instant
        }
    }

    /// As in Java, a wall clock that is skipped or repeated takes the offset from before the change.
    pub fn instant(self, wall_clock: Timestamp) -> Timestamp {
        let earlier = |seconds: i64| Timestamp {
            seconds: wall_clock.seconds - seconds,
            ..wall_clock
        };
        let offset = match self {
            Self::Fixed(seconds) => seconds,
            Self::Region(region) => match region
                .offset_from_local_datetime(&within_known_years(wall_clock))
                .earliest()
            {
                Some(offset) => offset.fix().local_minus_utc(),
                None => self.offset_at(earlier(SECONDS_PER_DAY)),
            },
        };
        earlier(offset.into())
    }
}

/// chrono-tz lists changes of offset up to 2099, while a zone's last rules have no end. A later time is therefore moved
/// back to a listed year in which the days from March on fall on the same weekdays.
fn within_known_years(time: Timestamp) -> NaiveDateTime {
    let time = time.naive();
    if time.year() <= 2099 {
        return time;
    }
    let march = |year| NaiveDate::from_ymd_opt(year, 3, 1).unwrap_or_default();
    // These years have all seven patterns, and come after the last rule that names single years.
    let mut distances = (2088..=2098).map(|year| march(time.year()) - march(year));
    time - distances
        .find(|distance| distance.num_days() % 7 == 0)
        .unwrap_or_default()
}

impl FromStr for Zone {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let offset = name
            .strip_prefix("GMT")
            .or_else(|| name.strip_prefix("UTC"))
            .unwrap_or(name);
        if matches!(name, "UTC" | "GMT" | "Etc/UTC") {
            return Ok(Self::UTC);
        }
        (parse_offset(offset).map(Self::Fixed))
            .or_else(|| name.parse().ok().map(Self::Region))
            .ok_or_else(|| {
                format!("`{name}` is not a time zone such as Asia/Shanghai, UTC or GMT+8")
            })
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::UTC => f.write_str("UTC"),
            Self::Fixed(seconds) => {
                let sign = if seconds < 0 { '-' } else { '+' };
                let minutes = seconds.abs() / 60;
                write!(f, "GMT{sign}{:02}:{:02}", minutes / 60, minutes % 60)
            }
            Self::Region(region) => f.write_str(region.name()),
        }
    }
}
