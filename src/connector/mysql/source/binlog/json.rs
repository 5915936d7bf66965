//! MySQL's binary JSON, as the text that a query would give.

use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::bytes::Bytes;
use super::scalar;

/// The server's own limit is 100.
const MAX_DEPTH: usize = 150;

pub fn write(document: &[u8], out: &mut Vec<u8>) -> Option<()> {
    match document.split_first() {
        Some((kind, value)) => write_value(*kind, Bytes(value), 0, out),
        // Rows from before a NOT NULL column was added have this.
        None => out.write_all(b"null").ok(),
    }
}

fn write_value(kind: u8, mut bytes: Bytes<'_>, depth: usize, out: &mut Vec<u8>) -> Option<()> {
    let written = match kind {
        0..=3 if depth < MAX_DEPTH => return write_container(kind, bytes, depth + 1, out),
        4 => out.write_all(
            ["null", "true", "false"]
                .get(usize::from(bytes.byte()?))?
                .as_bytes(),
        ),
        5 | 7 | 9 => write!(out, "{}", bytes.signed(1 << ((kind - 3) / 2))?),
        6 | 8 | 10 => write!(out, "{}", bytes.little_endian(1 << ((kind - 4) / 2))?),
        11 => match f64::from_bits(bytes.little_endian(8)?) {
            number
                if number == 0.0
                    || (1e-15..1e15).contains(&number.abs())
                    || number.abs() > 1.0 && number.fract() != 0.0 =>
            {
                write!(
                    out,
                    "{number}{}",
                    if number.fract() == 0.0 { ".0" } else { "" }
                )
            }
            number => write!(out, "{number:e}"),
        },
        12 => return write_string(counted(&mut bytes)?, out),
        15 => return write_opaque(bytes.byte()?, Bytes(counted(&mut bytes)?), out),
        _ => return None,
    };
    written.ok()
}

/// An object or an array: its count and size, then an entry for each key, and one for each value.
fn write_container(kind: u8, whole: Bytes<'_>, depth: usize, out: &mut Vec<u8>) -> Option<()> {
    let is_object = kind < 2;
    let width = if kind.is_multiple_of(2) { 2 } else { 4 };
    let at = |offset: u64| whole.0.get(offset as usize..).map(Bytes);
    let mut entries = whole;
    let count = entries.little_endian(width)? as usize;
    entries.take(width)?;
    let mut keys = Bytes(entries.take(if is_object { count * (width + 2) } else { 0 })?);
    out.push(if is_object { b'{' } else { b'[' });
    for index in 0..count {
        if index > 0 {
            out.extend_from_slice(b", ");
        }
        if is_object {
            let mut key = at(keys.little_endian(width)?)?;
            write_string(key.take(keys.little_endian(2)? as usize)?, out)?;
            out.extend_from_slice(b": ");
        }
        let kind = entries.byte()?;
        let mut entry = Bytes(entries.take(width)?);
        let is_inline = matches!(kind, 4..=6) || width == 4 && matches!(kind, 7 | 8);
        let value = if is_inline {
            entry
        } else {
            at(entry.little_endian(width)?)?
        };
        write_value(kind, value, depth, out)?;
    }
    out.push(if is_object { b'}' } else { b']' });
    Some(())
}

/// A value of one of SQL's types.
fn write_opaque(column_type: u8, mut bytes: Bytes<'_>, out: &mut Vec<u8>) -> Option<()> {
    let text = match column_type {
        246 => {
            let precision = bytes.byte()?;
            let scale = bytes.byte()?;
            return scalar::decimal(&mut bytes, precision, scale, out);
        }
        10 => scalar::unpack_datetime(bytes.signed(8)?).date_text(),
        7 | 12 => scalar::unpack_datetime(bytes.signed(8)?).text(6),
        11 => scalar::unpack_time(bytes.signed(8)?).text(6),
        253 => return write_string(bytes.0, out),
        other => format!("base64:type{other}:{}", STANDARD.encode(bytes.0)),
    };
    write_string(text.as_bytes(), out)
}

/// Bytes that follow their length, which has seven bits in each of its bytes.
fn counted<'a>(bytes: &mut Bytes<'a>) -> Option<&'a [u8]> {
    let mut length = 0;
    for shift in (0..35).step_by(7) {
        let byte = bytes.byte()?;
        length |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return bytes.take(length);
        }
    }
    None
}

fn write_string(text: &[u8], out: &mut Vec<u8>) -> Option<()> {
    serde_json::to_writer(out, str::from_utf8(text).ok()?).ok()
}
