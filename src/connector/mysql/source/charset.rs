//! Text in any of the server's character sets, to UTF-8.
//!
//! MySQL's tables differ from the standards' in places, so each character is learned from the server when it is met.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use hashbrown::HashMap;

use crate::connector::mysql::connection::Connection;
use crate::connector::mysql::quote;
use crate::error::ServiceError;

/// No UTF-8 has this byte, so a record with a character that Unicode lacks is bad.
const UNMAPPED: u8 = 0xff;

#[derive(Default)]
pub struct Charsets {
    by_name: HashMap<String, Rc<Charset>>,
}

pub struct Charset {
    name: String,
    is_utf8: bool,
    keeps_ascii: bool,
    /// The length of a character, from its first two bytes.
    width: fn(u8, u8) -> usize,
    /// By a character's bytes as a number.
    known: RefCell<HashMap<u32, Option<char>>>,
    unknown: RefCell<BTreeSet<Vec<u8>>>,
}

impl Charsets {
    pub fn get(&mut self, name: &str) -> Rc<Charset> {
        let known = self.by_name.entry_ref(name);
        Rc::clone(known.or_insert_with(|| Rc::new(Charset::new(name))))
    }

    /// Whether a conversion has left characters out. It is to be repeated after [`Self::learn`].
    #[inline]
    pub fn have_gaps(&self) -> bool {
        self.by_name
            .values()
            .any(|charset| !charset.unknown.borrow().is_empty())
    }

    pub async fn learn(&self, connection: &mut Connection) -> Result<(), ServiceError> {
        for charset in self.by_name.values() {
            let unknown = Vec::from_iter(charset.unknown.take());
            for characters in unknown.chunks(500) {
                charset.learn(characters, connection).await?;
            }
        }
        Ok(())
    }
}

impl Charset {
    fn new(name: &str) -> Self {
        let width: fn(u8, u8) -> usize = match name {
            "gbk" | "gb2312" | "big5" | "euckr" => |first, _| 1 + usize::from(first > 0x80),
            "sjis" | "cp932" => |first, _| 1 + usize::from(matches!(first, 0x81..=0x9f | 0xe0..)),
            "ujis" | "eucjpms" => {
                |first, _| 1 + usize::from(first >= 0x8e) + usize::from(first == 0x8f)
            }
            "gb18030" => |first, second| match (first, second) {
                (..=0x80, _) => 1,
                (_, b'0'..=b'9') => 4,
                _ => 2,
            },
            "ucs2" => |_, _| 2,
            "utf16" => |high, _| if high & 0xfc == 0xd8 { 4 } else { 2 },
            "utf16le" => |_, high| if high & 0xfc == 0xd8 { 4 } else { 2 },
            "utf32" => |_, _| 4,
            _ => |_, _| 1,
        };
        Self {
            name: name.to_owned(),
            is_utf8: name.starts_with("utf8"),
            keeps_ascii: width(b'a', b'a') == 1 && name != "swe7",
            width,
            known: RefCell::default(),
            unknown: RefCell::default(),
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    #[inline]
    pub fn to_utf8<'a>(&self, text: &'a [u8], buffer: &'a mut Vec<u8>) -> &'a [u8] {
        if self.is_utf8 || self.keeps_ascii && text.is_ascii() {
            return text;
        }
        self.convert(text, buffer);
        buffer
    }

    fn convert(&self, mut text: &[u8], out: &mut Vec<u8>) {
        out.clear();
        let known = self.known.borrow();
        while let Some(&first) = text.first() {
            let width = (self.width)(first, text.get(1).copied().unwrap_or(0));
            let Some(character) = text.split_off(..width) else {
                return out.push(UNMAPPED);
            };
            if self.keeps_ascii && first.is_ascii() {
                out.push(first);
                continue;
            }
            match known.get(&code(character)) {
                Some(Some(mapped)) => {
                    out.extend_from_slice(mapped.encode_utf8(&mut [0; 4]).as_bytes())
                }
                Some(None) => out.push(UNMAPPED),
                None => drop(self.unknown.borrow_mut().insert(character.to_vec())),
            }
        }
    }

    async fn learn(
        &self,
        characters: &[Vec<u8>],
        connection: &mut Connection,
    ) -> Result<(), ServiceError> {
        let name = quote::name(&self.name);
        let converted = |character| {
            let digits = hex::encode(character);
            format!("CONVERT(CONVERT(x'{digits}' USING {name}) USING utf8mb4)")
        };
        let select = format!(
            "SELECT {}",
            Vec::from_iter(characters.iter().map(converted)).join(",")
        );
        let rows: Vec<mysql_async::Row> = connection.query(&select).await?;
        let mut known = self.known.borrow_mut();
        for (index, character) in characters.iter().enumerate() {
            let text = rows
                .first()
                .and_then(|row| row.get_opt::<String, _>(index)?.ok());
            // The server's answer for a character that it cannot map is a question mark.
            let is_question_mark = character.iter().filter(|byte| **byte != 0).eq(b"?");
            let mapped = text.and_then(|text| text.parse::<char>().ok());
            known.insert(
                code(character),
                mapped.filter(|mapped| *mapped != '?' || is_question_mark),
            );
        }
        Ok(())
    }
}

#[inline]
fn code(character: &[u8]) -> u32 {
    character
        .iter()
        .fold(0, |code, byte| code << 8 | u32::from(*byte))
}
