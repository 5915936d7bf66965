//! Tells a table that is being filled again, as in a nightly truncate-and-load, from one that has become smaller.

use std::time::{Duration, Instant};

/// Follows the row counts of the loads of one reload.
pub struct RefillCheck {
    settle_time: Duration,
    /// The count of a table that was seen to have shrunk, and when it last grew.
    shrunk: Option<(usize, Instant)>,
}

impl RefillCheck {
    pub fn new(settle_time: Duration) -> Self {
        Self {
            settle_time,
            shrunk: None,
        }
    }

    pub fn has_shrunk(&self) -> bool {
        self.shrunk.is_some()
    }

    /// How much longer a table of `rows` must stand still before it is taken. Zero means now.
    pub fn time_to_settle(&mut self, rows_before: usize, rows: usize, now: Instant) -> Duration {
        // A table that was seen half filled is not whole merely because it has passed nine tenths.
        let enough = match self.shrunk {
            None => rows_before - rows_before / 10,
            Some(_) => rows_before,
        };
        if rows >= enough {
            return Duration::ZERO;
        }
        match self.shrunk {
            // A thousandth is the trickle of ordinary inserts, which never ends.
            Some((earlier, since)) if rows.abs_diff(earlier) <= earlier / 1000 => {
                self.settle_time.saturating_sub(now - since)
            }
            _ => {
                self.shrunk = Some((rows, now));
                self.settle_time
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first of `counts` that is taken, where loads are 10 seconds apart and a million rows came before.
    fn taken(counts: &[usize]) -> Option<usize> {
        let mut check = RefillCheck::new(Duration::from_secs(20));
        let mut now = Instant::now();
        for &rows in counts {
            now += Duration::from_secs(10);
            if check.time_to_settle(1_000_000, rows, now).is_zero() {
                return Some(rows);
            }
        }
        None
    }

    #[test]
    fn a_table_is_taken_when_it_is_whole_or_stands_still() {
        assert_eq!(taken(&[900_000]), Some(900_000));
        assert_eq!(taken(&[10, 10, 950_000, 1_000_000]), Some(1_000_000));
        assert_eq!(taken(&[10, 20, 30, 40, 40]), None);
        assert_eq!(taken(&[800_000, 600_000, 400_000, 200_000]), None);
        assert_eq!(taken(&[10, 10, 10]), Some(10));
        assert_eq!(taken(&[500_000, 500_010, 500_020]), Some(500_020));
    }
}
