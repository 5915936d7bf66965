//! The numbers and strings that events are made of. Every read gives None past the end.

use std::io::Read;

/// The server's largest packet.
const MAX_INFLATED_BYTES: u64 = 1 << 30;

#[derive(Clone, Copy)]
pub struct Bytes<'a>(pub &'a [u8]);

impl<'a> Bytes<'a> {
    #[inline]
    pub fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    #[inline]
    pub fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    #[inline]
    pub fn little_endian(&mut self, width: usize) -> Option<u64> {
        let bytes = self.take(width)?.iter().rev();
        Some(bytes.fold(0, |number, byte| number << 8 | u64::from(*byte)))
    }

    #[inline]
    pub fn big_endian(&mut self, width: usize) -> Option<u64> {
        let bytes = self.take(width)?.iter();
        Some(bytes.fold(0, |number, byte| number << 8 | u64::from(*byte)))
    }

    /// A little-endian number of one to eight bytes, in two's complement.
    #[inline]
    pub fn signed(&mut self, width: usize) -> Option<i64> {
        let unused = 64 - 8 * width;
        Some((self.little_endian(width)? << unused).cast_signed() >> unused)
    }

    /// Bytes that follow their length, which takes `width` bytes.
    #[inline]
    pub fn prefixed(&mut self, width: usize) -> Option<&'a [u8]> {
        let length = self.little_endian(width)?;
        self.take(length.try_into().ok()?)
    }

    /// MariaDB's compression: a byte that gives the size of the length, the length, and a zlib stream.
    pub fn inflate(mut self) -> Option<Vec<u8>> {
        let width = self.byte()? & 7;
        let length = self.big_endian(width.into())?;
        let mut inflated = Vec::new();
        let mut stream = flate2::bufread::ZlibDecoder::new(self.0).take(MAX_INFLATED_BYTES);
        stream.read_to_end(&mut inflated).ok()?;
        (inflated.len() as u64 == length).then_some(inflated)
    }

    /// The client protocol's length-encoded integer.
    pub fn length(&mut self) -> Option<usize> {
        let number = match self.byte()? {
            0xfc => self.little_endian(2)?,
            0xfd => self.little_endian(3)?,
            0xfe => self.little_endian(8)?,
            small => small.into(),
        };
        number.try_into().ok()
    }
}
