//! A collation as a table, for those under which a text weighs what its characters do, one after the other.

use std::fmt;

/// Two texts are equal if their weights are.
#[derive(PartialEq, Eq)]
pub enum Weights {
    /// One weight for each character, as in `utf8mb4_general_ci`. Trailing blanks do not count, and characters past the
    /// table's end weigh as U+FFFD.
    Simple(Vec<u16>),
    /// Any number of weights for each character, as in `utf8mb4_0900_ai_ci`. Trailing blanks count.
    Unicode {
        /// Where each character's weights start, and where the last one's end.
        starts: Vec<u32>,
        weights: Vec<u16>,
    },
}

impl Weights {
    pub fn each(&self, text: &str, mut visit: impl FnMut(u16)) {
        match self {
            Self::Simple(weights) => {
                for character in text.trim_end_matches(' ').chars() {
                    let weight = weights.get(character as usize).or(weights.get(0xFFFD));
                    visit(weight.copied().unwrap_or(0));
                }
            }
            Self::Unicode { starts, weights } => {
                for code in text.chars().map(|character| character as usize) {
                    let own = &weights[starts[code] as usize..starts[code + 1] as usize];
                    own.iter().copied().for_each(&mut visit);
                }
            }
        }
    }
}

impl fmt::Debug for Weights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Weights")
    }
}
