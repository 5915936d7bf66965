//! The weights of a collation, as the server itself gives them.

use super::connection::Connection;
use super::error::Error;
use crate::lookup::Weights;

/// Unicode 9 weighs the characters of the other planes by their numbers alone.
const PLANES_WITH_WEIGHTS: [u32; 4] = [0, 1, 2, 14];
const CHARACTERS_PER_QUERY: usize = 8192;
/// It is put after each character. No other text has its two weights.
const SEPARATOR: char = '\u{10FFFD}';
/// Pairs that some servers weigh as one letter, marks, and blanks at the end, which a table has to get right too.
const SAMPLE: &str = "и\u{306} l·l ch \u{E40}\u{E01} e\u{301} ß 한 \u{3134A}\u{F0000} a  ";

#[derive(Clone, Copy)]
pub enum Collation {
    General,
    Unicode9,
}

impl Collation {
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "utf8mb4_general_ci" | "utf8mb3_general_ci" | "utf8_general_ci" => Some(Self::General),
            "utf8mb4_0900_ai_ci" => Some(Self::Unicode9),
            _ => None,
        }
    }

    /// None if the server does not give them in the form that is expected.
    pub async fn weights(self, connection: &mut Connection) -> Result<Option<Weights>, Error> {
        match self {
            Self::General => self.simple_weights(connection).await,
            Self::Unicode9 => self.unicode_weights(connection).await,
        }
    }

    async fn simple_weights(self, connection: &mut Connection) -> Result<Option<Weights>, Error> {
        let mut weights = Vec::new();
        for piece in characters_of(0).chunks(CHARACTERS_PER_QUERY) {
            // The last character keeps a blank from counting as padding.
            let text: String = piece.iter().chain(&['.']).collect();
            let found = self.weigh(&text, connection).await?;
            if found.len() != piece.len() + 1 {
                return Ok(None);
            }
            weights.extend(&found[..piece.len()]);
        }
        Ok(Some(Weights::Simple(weights)))
    }

    async fn unicode_weights(self, connection: &mut Connection) -> Result<Option<Weights>, Error> {
        let mut starts = vec![0];
        let mut weights = Vec::new();
        let separator = by_number(SEPARATOR.into());
        for plane in 0..=16 {
            if !PLANES_WITH_WEIGHTS.contains(&plane) {
                for code in plane << 16..(plane + 1) << 16 {
                    weights.extend(by_number(code));
                    starts.push(weights.len() as u32);
                }
                continue;
            }
            for piece in characters_of(plane).chunks(CHARACTERS_PER_QUERY) {
                let text: String = piece.iter().flat_map(|one| [*one, SEPARATOR]).collect();
                let found = self.weigh(&text, connection).await?;
                let mut rest = found.as_slice();
                for _ in piece {
                    let Some(count) = rest.array_windows().position(|pair| *pair == separator)
                    else {
                        return Ok(None);
                    };
                    weights.extend(&rest[..count]);
                    starts.push(weights.len() as u32);
                    rest = &rest[count + separator.len()..];
                }
            }
        }
        let table = Weights::Unicode { starts, weights };
        let mut expected = Vec::new();
        table.each(SAMPLE, |weight| expected.push(weight));
        // MariaDB and others know the name, and may pad with blanks all the same.
        let pads = "SELECT CONVERT('a' USING utf8mb4) COLLATE utf8mb4_0900_ai_ci = 'a '";
        let is_faithful = self.weigh(SAMPLE, connection).await? == expected
            && connection.query::<i64>(pads).await? == [0];
        Ok(is_faithful.then_some(table))
    }

    /// Empty if the server refuses.
    async fn weigh(self, text: &str, connection: &mut Connection) -> Result<Vec<u16>, Error> {
        let name = match self {
            Self::General => "utf8mb4_general_ci",
            Self::Unicode9 => "utf8mb4_0900_ai_ci",
        };
        let text = hex::encode(text);
        let sql = format!("SELECT WEIGHT_STRING(CONVERT(x'{text}' USING utf8mb4) COLLATE {name})");
        let bytes = match connection.query::<Option<Vec<u8>>>(&sql).await {
            Ok(mut rows) => rows.pop().flatten().unwrap_or_default(),
            Err(error) if error.is_outage() => return Err(error),
            Err(_) => Vec::new(),
        };
        let pairs = bytes.as_chunks().0.iter();
        Ok(pairs.map(|pair| u16::from_be_bytes(*pair)).collect())
    }
}

/// A surrogate is no character, and only keeps its place.
fn characters_of(plane: u32) -> Vec<char> {
    let codes = plane << 16..(plane + 1) << 16;
    codes
        .map(|code| char::from_u32(code).unwrap_or('?'))
        .collect()
}

/// The weights that Unicode gives to a character that its table does not list.
fn by_number(code: u32) -> [u16; 2] {
    [0xFBC0 + (code >> 15) as u16, code as u16 | 0x8000]
}
