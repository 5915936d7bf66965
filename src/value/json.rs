//! Values as JSON, the way Flink's `json` format writes them.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::text::{Fraction, write_date, write_float, write_integer, write_time, write_timestamp};
use super::{Arena, Cell, RecordError, Type};

#[derive(Clone, Debug, Default)]
pub struct Style {
    /// `T` between date and time, in place of a space.
    pub iso_timestamps: bool,
    pub omit_null_fields: bool,
    pub null_keys: NullKeys,
}

/// What becomes of a map's entry whose key is NULL.
#[derive(Clone, Debug, Default)]
pub enum NullKeys {
    #[default]
    Fail,
    Drop,
    Literal(String),
}

impl Style {
    #[inline(always)]
    pub fn write(
        &self,
        cell: Cell,
        ty: &Type,
        arena: &Arena,
        out: &mut Vec<u8>,
    ) -> Result<(), RecordError> {
        match cell {
            Cell::Null => out.extend_from_slice(b"null"),
            Cell::Bool(true) => out.extend_from_slice(b"true"),
            Cell::Bool(false) => out.extend_from_slice(b"false"),
            Cell::Int(value) => write_integer(value, out),
            Cell::Float(value) if value.is_finite() => write_float(value, out),
            Cell::Double(value) if value.is_finite() => write_float(value, out),
            Cell::Float(value) => quoted(out, |out| write_float(value, out)),
            Cell::Double(value) => quoted(out, |out| write_float(value, out)),
            Cell::Decimal(value) => value.write(out),
            Cell::Text(span) => write_string(arena.text(span), out),
            Cell::Bytes(span) => quoted(out, |out| write_base64(arena.bytes(span), out)),
            Cell::Date(day) => quoted(out, |out| write_date(day, out)),
            Cell::Time(time) => quoted(out, |out| write_time(time, Fraction::AtLeast(0), out)),
            Cell::Timestamp(time) => quoted(out, |out| {
                write_timestamp(
                    time,
                    if self.iso_timestamps { b'T' } else { b' ' },
                    Fraction::AtLeast(0),
                    out,
                );
                if matches!(ty, Type::TimestampLtz(_)) {
                    out.push(b'Z');
                }
            }),
            Cell::List(span) => self.write_nested(arena.list(span), ty, arena, out)?,
        }
        Ok(())
    }

    #[inline(never)]
    fn write_nested(
        &self,
        items: &[Cell],
        ty: &Type,
        arena: &Arena,
        out: &mut Vec<u8>,
    ) -> Result<(), RecordError> {
        let (open, close) = if matches!(ty, Type::Array(_)) {
            (b'[', b']')
        } else {
            (b'{', b'}')
        };
        out.push(open);
        let mut member = |name: Option<&str>, value: Cell, ty: &Type| {
            if let Some(name) = name {
                write_string(name, out);
                out.push(b':');
            }
            self.write(value, ty, arena, out).map(|()| out.push(b','))
        };
        match ty {
            Type::Array(element) => items
                .iter()
                .try_for_each(|item| member(None, *item, element))?,
            Type::Row(fields) => (fields.iter().zip(items))
                .filter(|(_, item)| !(self.omit_null_fields && item.is_null()))
                .try_for_each(|(field, item)| member(Some(&field.name), *item, &field.ty))?,
            Type::Map(key_type, value_type) => {
                for &[key, value] in items.as_chunks().0 {
                    match (key, &self.null_keys) {
                        (Cell::Text(span), _) => member(Some(arena.text(span)), value, value_type)?,
                        (Cell::Null, NullKeys::Fail) => {
                            return Err(RecordError::new(
                                "a map has a NULL key; see json.map-null-key.mode",
                            ));
                        }
                        (Cell::Null, NullKeys::Drop) => {}
                        (Cell::Null, NullKeys::Literal(name)) => {
                            member(Some(name), value, value_type)?
                        }
                        _ => {
                            let mut name = Vec::new();
                            self.write(key, key_type, arena, &mut name)?;
                            member(
                                Some(String::from_utf8_lossy(&name).trim_matches('"')),
                                value,
                                value_type,
                            )?;
                        }
                    }
                }
            }
            _ => {}
        }
        out.pop_if(|last| *last == b',');
        out.push(close);
        Ok(())
    }
}

#[inline(always)]
fn quoted(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    out.push(b'"');
    write(out);
    out.push(b'"');
}

#[inline(always)]
fn needs_escape(byte: u8) -> bool {
    (byte < 0x20) | (byte == b'"') | (byte == b'\\')
}

#[inline]
pub fn write_string(text: &str, out: &mut Vec<u8>) {
    // No early exit, so that the test is vectorised. Most text needs no escape.
    if text
        .bytes()
        .fold(false, |found, byte| found | needs_escape(byte))
    {
        quoted(out, |out| write_escaped(text.as_bytes(), out));
    } else {
        quoted(out, |out| out.extend_from_slice(text.as_bytes()));
    }
}

fn write_escaped(mut text: &[u8], out: &mut Vec<u8>) {
    while let Some(at) = text.iter().position(|byte| needs_escape(*byte)) {
        out.extend_from_slice(&text[..at]);
        match text[at] {
            sign @ (b'"' | b'\\') => out.extend([b'\\', sign]),
            b'\n' => out.extend(*b"\\n"),
            b'\r' => out.extend(*b"\\r"),
            b'\t' => out.extend(*b"\\t"),
            0x08 => out.extend(*b"\\b"),
            0x0C => out.extend(*b"\\f"),
            byte => out.extend([
                b'\\',
                b'u',
                b'0',
                b'0',
                b'0' + byte / 16,
                b"0123456789ABCDEF"[usize::from(byte % 16)],
            ]),
        }
        text = &text[at + 1..];
    }
    out.extend_from_slice(text);
}

pub fn write_base64(bytes: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    out.resize(start + bytes.len().div_ceil(3) * 4, 0);
    STANDARD
        .encode_slice(bytes, &mut out[start..])
        .expect("the room was just made");
}

/// Rewrites a JSON scalar. Flink reads a number with a fraction or an exponent as a double, so `1.50` comes
/// out as `1.5`. A number that a double would change stays as it is written.
pub fn write_scalar(json: &str, out: &mut Vec<u8>) {
    match json.parse::<f64>() {
        Ok(number) if json.contains(['.', 'e', 'E']) && is_exact(number, json) => {
            write_float(number, out)
        }
        _ => out.extend_from_slice(json.as_bytes()),
    }
}

/// Whether the double has the same significant digits as the text that it was read from.
fn is_exact(number: f64, written: &str) -> bool {
    fn digits(number: &str) -> impl Iterator<Item = u8> {
        let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
        let significant = mantissa.trim_matches(['-', '0', '.']);
        significant.bytes().filter(u8::is_ascii_digit)
    }
    number.is_finite() && digits(ryu::Buffer::new().format_finite(number)).eq(digits(written))
}
