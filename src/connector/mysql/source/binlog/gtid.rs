//! Global transaction ids, which name a place in the log on every server that replicates it.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::bytes::Bytes;

/// The transactions that have been read. It is stored as the server shows it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Gtids {
    /// MySQL's. They are sorted, and no two of one origin touch.
    intervals: Vec<(Origin, Range<u64>)>,
    /// MariaDB's: each domain with the server and sequence number of its last transaction.
    domains: Vec<(u32, u32, u64)>,
}

/// A server, and the tag that it gave the transaction, if any.
pub type Origin = (Uuid, String);

#[derive(Clone, Debug)]
pub enum Gtid {
    MySql(Origin, u64),
    MariaDb {
        domain: u32,
        server: u32,
        sequence: u64,
    },
}

impl Gtid {
    pub fn number(&self) -> u64 {
        let (Self::MySql(_, number)
        | Self::MariaDb {
            sequence: number, ..
        }) = self;
        *number
    }
}

impl Gtids {
    pub fn add(&mut self, gtid: Gtid) {
        match gtid {
            Gtid::MySql(origin, number) => {
                self.add_interval(origin, number..number.saturating_add(1))
            }
            Gtid::MariaDb {
                domain,
                server,
                sequence,
            } => {
                self.domains.retain(|(other, ..)| *other != domain);
                self.domains.push((domain, server, sequence));
                self.domains.sort_unstable();
            }
        }
    }

    fn add_interval(&mut self, origin: Origin, mut numbers: Range<u64>) {
        let intervals = &mut self.intervals;
        let first = intervals
            .partition_point(|(other, known)| (other, known.end) < (&origin, numbers.start));
        let end = intervals
            .partition_point(|(other, known)| (other, known.start) <= (&origin, numbers.end));
        for (_, known) in intervals.drain(first..end) {
            numbers = numbers.start.min(known.start)..numbers.end.max(known.end);
        }
        intervals.insert(first, (origin, numbers));
    }

    /// Reads the event at the start of a file of MySQL's, which lists all earlier transactions.
    pub(super) fn of_earlier_files(event: &[u8]) -> Option<Self> {
        let mut bytes = Bytes(event);
        let header = bytes.little_endian(8)?;
        let has_tags = header >> 56 == 1;
        let origins = if has_tags { header << 8 >> 16 } else { header };
        let mut gtids = Self::default();
        for _ in 0..origins {
            let server = Uuid::from_slice(bytes.take(16)?).ok()?;
            // The lowest bit of a tag's length says that the length takes one byte.
            let length = if has_tags { bytes.byte()? >> 1 } else { 0 };
            let tag = str::from_utf8(bytes.take(length.into())?).ok()?;
            for _ in 0..bytes.little_endian(8)? {
                let numbers = bytes.little_endian(8)?..bytes.little_endian(8)?;
                (!numbers.is_empty())
                    .then(|| gtids.add_interval((server, tag.to_owned()), numbers))?;
            }
        }
        Some(gtids)
    }

    /// The same for MariaDB, which lists each domain's latest transaction last.
    pub(super) fn of_list(event: &[u8]) -> Option<Self> {
        let mut bytes = Bytes(event);
        let mut gtids = Self::default();
        for _ in 0..bytes.little_endian(4)? & 0x0fff_ffff {
            gtids.add(Gtid::MariaDb {
                domain: bytes.little_endian(4)? as u32,
                server: bytes.little_endian(4)? as u32,
                sequence: bytes.little_endian(8)?,
            });
        }
        Some(gtids)
    }

    /// Whether no unrelated server can have them.
    pub fn are_unique(&self) -> bool {
        !self.intervals.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.intervals.is_empty() && self.domains.is_empty()
    }

    /// The text of each origin's transactions, or of each domain's last one.
    pub(super) fn parts(&self) -> Vec<String> {
        let mut parts = Vec::new();
        for intervals in self.intervals.chunk_by(|(one, _), (other, _)| one == other) {
            let (server, tag) = &intervals[0].0;
            let mut pieces = vec![server.to_string()];
            pieces.extend((!tag.is_empty()).then(|| tag.clone()));
            pieces.extend(intervals.iter().map(|(_, numbers)| match numbers.end - 1 {
                last if last == numbers.start => last.to_string(),
                last => format!("{}-{last}", numbers.start),
            }));
            parts.push(pieces.join(":"));
        }
        let last = |(domain, server, sequence): &_| format!("{domain}-{server}-{sequence}");
        parts.extend(self.domains.iter().map(last));
        parts
    }

    pub fn parse(text: &str) -> Option<Self> {
        let mut gtids = Self::default();
        for part in text
            .split(',')
            .map(str::trim)
            .filter(|part| !part.is_empty())
        {
            let Some((server, pieces)) = part.split_once(':') else {
                let mut numbers = part.splitn(3, '-');
                gtids.add(Gtid::MariaDb {
                    domain: numbers.next()?.parse().ok()?,
                    server: numbers.next()?.parse().ok()?,
                    sequence: numbers.next()?.parse().ok()?,
                });
                continue;
            };
            let mut origin = (Uuid::parse_str(server).ok()?, String::new());
            for piece in pieces.split(':') {
                if !piece.starts_with(|first: char| first.is_ascii_digit()) {
                    let is_tag = piece
                        .bytes()
                        .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
                    origin.1 = (is_tag && (1..=32).contains(&piece.len()))
                        .then(|| piece.to_ascii_lowercase())?;
                    continue;
                }
                let (first, last) = piece.split_once('-').unwrap_or((piece, piece));
                let numbers = first.parse().ok()?..last.parse::<u64>().ok()?.checked_add(1)?;
                (numbers.start > 0 && !numbers.is_empty())
                    .then(|| gtids.add_interval(origin.clone(), numbers))?;
            }
        }
        Some(gtids)
    }
}

impl fmt::Display for Gtids {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.parts().join(","))
    }
}

impl From<Gtids> for String {
    fn from(gtids: Gtids) -> Self {
        gtids.to_string()
    }
}

impl TryFrom<String> for Gtids {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::parse(&text).ok_or("not a set of GTIDs")
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    const SERVER: &str = "3e11fa47-71ca-11e1-9e33-c80aa9429562";

    #[test]
    fn a_set_is_read_as_either_server_shows_it() {
        let shown = |text: &str| Gtids::parse(text).map(|gtids| gtids.to_string());
        assert_eq!(
            shown(&format!("{SERVER}:7:1-5:6:9:Batch:3-4,\n{SERVER}:10")).unwrap(),
            format!("{SERVER}:1-7:9-10,{SERVER}:batch:3-4")
        );
        assert_eq!(shown("1-2-30, 0-1-7").unwrap(), "0-1-7,1-2-30");
        for wrong in [
            "0-1",
            "x:1",
            &format!("{SERVER}:5-3"),
            &format!("{SERVER}:'"),
        ] {
            assert_eq!(shown(wrong), None, "{wrong}");
        }
    }

    #[test]
    fn a_set_holds_just_what_was_added_in_any_order() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut gtids = Gtids::default();
        let mut added = BTreeSet::new();
        for _ in 0..300 {
            let origin = (Uuid::from_u128(random.u128(..3)), String::new());
            let number = random.u64(1..80);
            added.insert((origin.clone(), number));
            gtids.add(Gtid::MySql(origin, number));
            let held = gtids.intervals.iter().flat_map(|(origin, numbers)| {
                numbers.clone().map(|number| (origin.clone(), number))
            });
            assert!(held.eq(added.iter().cloned()));
            assert_eq!(Gtids::parse(&gtids.to_string()).as_ref(), Some(&gtids));
        }
    }
}
