//! Hashes, base64, hexadecimal and character sets.

use std::io::Write;

use md5::{Digest, Md5};
use sha1::Sha1;
use sha2::{Sha224, Sha256, Sha384, Sha512};

use super::Definition;
use super::string::push_char;
use crate::expr::call::{Call, CellResult, ExprResult, Text};
use crate::expr::cast::quoted;
use crate::expr::cast::written;
use crate::expr::typing::is_temporal;
use crate::settings::ConfigError;
use crate::telemetry::redact;
use crate::value::json::write_base64;
use crate::value::{Arena, Cell, RecordError, Type, read};

pub const FUNCTIONS: &[Definition] = &[
    ("MD5", 1..=1, |call| of_bytes(call, write_digest::<Md5>)),
    ("SHA1", 1..=1, |call| of_bytes(call, write_digest::<Sha1>)),
    ("SHA224", 1..=1, |call| {
        of_bytes(call, write_digest::<Sha224>)
    }),
    ("SHA256", 1..=1, |call| {
        of_bytes(call, write_digest::<Sha256>)
    }),
    ("SHA384", 1..=1, |call| {
        of_bytes(call, write_digest::<Sha384>)
    }),
    ("SHA512", 1..=1, |call| {
        of_bytes(call, write_digest::<Sha512>)
    }),
    ("SHA2", 2..=2, sha2),
    ("HASH_CODE", 1..=1, hash_code),
    ("TO_BASE64", 1..=1, |call| of_bytes(call, write_base64)),
    ("FROM_BASE64", 1..=1, from_base64),
    ("HEX", 1..=1, hex),
    ("BIN", 1..=1, |call| {
        of_integer(call, |value, out| write!(out, "{value:b}"))
    }),
    ("ENCODE", 2..=2, encode),
    ("DECODE", 2..=2, decode),
];

type Writer = fn(&[u8], &mut Vec<u8>);

/// Checks that the first argument is text or bytes.
fn with_bytes(call: Call) -> Result<Call, ConfigError> {
    if call.ty(0).is_binary() {
        Ok(call)
    } else {
        call.expect::<Text>(0)
    }
}

fn bytes_of(cell: Cell, arena: &Arena) -> &[u8] {
    match cell {
        Cell::Text(span) => arena.text(span).as_bytes(),
        Cell::Bytes(span) => arena.bytes(span),
        _ => &[],
    }
}

fn rewritten(value: Cell, write: Writer, arena: &mut Arena) -> CellResult {
    written(arena, |arena, out| write(bytes_of(value, arena), out))
}

fn of_bytes(call: Call, write: Writer) -> ExprResult {
    with_bytes(call)?.returns(Type::STRING, move |arena, value: Cell| {
        rewritten(value, write, arena)
    })
}

fn of_integer(call: Call, write: fn(i64, &mut Vec<u8>) -> std::io::Result<()>) -> ExprResult {
    call.returns(Type::STRING, move |arena, value: i64| {
        written(arena, |_, out| {
            write(value, out).expect("a Vec takes any bytes")
        })
    })
}

fn write_hex(bytes: &[u8], digits: &[u8; 16], out: &mut Vec<u8>) {
    out.extend(bytes.iter().flat_map(|byte| {
        [
            digits[usize::from(byte >> 4)],
            digits[usize::from(byte & 15)],
        ]
    }));
}

fn write_digest<D: Digest>(bytes: &[u8], out: &mut Vec<u8>) {
    write_hex(&D::digest(bytes), b"0123456789abcdef", out);
}

fn sha2(call: Call) -> ExprResult {
    fn digest(bits: i64) -> Result<Writer, RecordError> {
        match bits {
            224 => Ok(write_digest::<Sha224>),
            256 => Ok(write_digest::<Sha256>),
            384 => Ok(write_digest::<Sha384>),
            512 => Ok(write_digest::<Sha512>),
            _ => Err(RecordError::new(format!(
                "the length must be 224, 256, 384 or 512, not {}",
                redact::value(bits)
            ))),
        }
    }
    call.check_constant(1, digest)?;
    with_bytes(call)?.returns(Type::STRING, |arena, (value, bits): (Cell, i64)| {
        rewritten(value, digest(bits)?, arena)
    })
}

/// Java's `hashCode` of the object that Flink keeps the value in. Only that of text loses its sign.
fn hash_code(call: Call) -> ExprResult {
    let ty = call.ty(0).clone();
    if !(ty.is_text()
        || ty.is_numeric()
        || is_temporal(&ty)
        || matches!(ty, Type::Boolean | Type::Null))
    {
        return Err(call.mismatch().help("CAST the value to STRING"));
    }
    let long = |value: i64| (value ^ (value >> 32)) as i32;
    let mix = |hash: i32, part: i32| hash.wrapping_mul(31).wrapping_add(part);
    call.returns(Type::Int, move |arena, value: Cell| {
        let hash = match value {
            Cell::Text(text) => arena
                .text(text)
                .encode_utf16()
                .map(i32::from)
                .fold(0, mix)
                .wrapping_abs(),
            Cell::Bool(value) => {
                if value {
                    1231
                } else {
                    1237
                }
            }
            Cell::Int(value) if ty == Type::BigInt => long(value),
            Cell::Int(value) => value as i32,
            Cell::Float(value) => if value.is_nan() { f32::NAN } else { value }
                .to_bits()
                .cast_signed(),
            Cell::Double(value) => long(
                if value.is_nan() { f64::NAN } else { value }
                    .to_bits()
                    .cast_signed(),
            ),
            Cell::Decimal(value) => {
                let words =
                    [96, 64, 32, 0].map(|shift| (value.unscaled().unsigned_abs() >> shift) as i32);
                let digits = words
                    .into_iter()
                    .fold(0, mix)
                    .wrapping_mul(value.unscaled().signum() as i32);
                mix(digits, value.scale().into())
            }
            Cell::Date(day) => day,
            Cell::Time(nanos) => (nanos / 1_000_000) as i32,
            Cell::Timestamp(time) => {
                mix(long(time.millis()), (time.nanos % 1_000_000).cast_signed())
            }
            _ => return Ok(Cell::Null),
        };
        Ok(Cell::Int(hash.into()))
    })
}

fn from_base64(call: Call) -> ExprResult {
    with_bytes(call)?.returns(Type::STRING, |arena, value: Cell| {
        arena.build_text(|arena, out| {
            let encoded = bytes_of(value, arena);
            read::decode_base64(encoded, out)
                .map_err(|error| error.within(quoted(&String::from_utf8_lossy(encoded))))
        })
    })
}

fn hex(call: Call) -> ExprResult {
    if call.ty(0).is_integer() {
        return of_integer(call, |value, out| write!(out, "{value:X}"));
    }
    of_bytes(call, |bytes, out| {
        write_hex(bytes, b"0123456789ABCDEF", out)
    })
}

#[derive(Clone, Copy)]
enum Charset {
    Utf8,
    /// A byte for each character, up to this one.
    SingleByte(u8),
    Utf16 {
        little_endian: bool,
        marked: bool,
    },
}

fn charset(name: &str) -> Result<Charset, RecordError> {
    Ok(
        match name.to_ascii_uppercase().replace(['-', '_'], "").as_str() {
            "UTF8" => Charset::Utf8,
            "USASCII" | "ASCII" => Charset::SingleByte(0x7F),
            "ISO88591" | "LATIN1" => Charset::SingleByte(0xFF),
            "UTF16" => Charset::Utf16 {
                little_endian: false,
                marked: true,
            },
            "UTF16BE" => Charset::Utf16 {
                little_endian: false,
                marked: false,
            },
            "UTF16LE" => Charset::Utf16 {
                little_endian: true,
                marked: false,
            },
            _ => {
                let known = "UTF-8, US-ASCII, ISO-8859-1, UTF-16, UTF-16BE or UTF-16LE";
                return Err(RecordError::new(format!(
                    "the character set must be {known}, not {}",
                    quoted(name)
                )));
            }
        },
    )
}

impl Charset {
    fn encode(self, text: &str, out: &mut Vec<u8>) {
        match self {
            Self::Utf8 => out.extend_from_slice(text.as_bytes()),
            Self::SingleByte(last) => {
                out.extend(text.chars().map(|next| {
                    u8::try_from(next)
                        .ok()
                        .filter(|byte| *byte <= last)
                        .unwrap_or(b'?')
                }));
            }
            Self::Utf16 {
                little_endian,
                marked,
            } => {
                let units = (marked && !text.is_empty())
                    .then_some(0xFEFF)
                    .into_iter()
                    .chain(text.encode_utf16());
                out.extend(units.flat_map(if little_endian {
                    u16::to_le_bytes
                } else {
                    u16::to_be_bytes
                }));
            }
        }
    }

    fn decode(self, bytes: &[u8], out: &mut Vec<u8>) {
        const UNKNOWN: char = char::REPLACEMENT_CHARACTER;
        match (self, bytes) {
            (Self::Utf8, _) => out.extend_from_slice(bytes),
            (Self::SingleByte(last), _) => {
                bytes.iter().for_each(|byte| {
                    push_char(
                        if *byte <= last {
                            char::from(*byte)
                        } else {
                            UNKNOWN
                        },
                        out,
                    )
                });
            }
            (
                Self::Utf16 { marked: true, .. },
                [first @ 0xFE, 0xFF, rest @ ..] | [first @ 0xFF, 0xFE, rest @ ..],
            ) => {
                Self::Utf16 {
                    little_endian: *first == 0xFF,
                    marked: false,
                }
                .decode(rest, out);
            }
            (Self::Utf16 { little_endian, .. }, _) => {
                let (pairs, odd) = bytes.as_chunks();
                let units = pairs.iter().copied().map(if little_endian {
                    u16::from_le_bytes
                } else {
                    u16::from_be_bytes
                });
                let chars = char::decode_utf16(units).map(|next| next.unwrap_or(UNKNOWN));
                chars
                    .chain(odd.iter().map(|_| UNKNOWN))
                    .for_each(|next| push_char(next, out));
            }
        }
    }
}

fn encode(call: Call) -> ExprResult {
    let compiled = call.compile(1, charset)?;
    call.returns(Type::BYTES, move |arena, (text, name): (Text, Text)| {
        compiled.with(name, arena, |charset, arena| {
            arena.build_bytes(|arena, out| {
                charset.encode(arena.text(text.0), out);
                Ok(())
            })
        })
    })
}

fn decode(call: Call) -> ExprResult {
    let compiled = call.compile(1, charset)?;
    with_bytes(call)?.returns(Type::STRING, move |arena, (value, name): (Cell, Text)| {
        compiled.with(name, arena, |charset, arena| {
            written(arena, |arena, out| {
                charset.decode(bytes_of(value, arena), out)
            })
        })
    })
}
