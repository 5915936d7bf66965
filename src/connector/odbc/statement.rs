//! Prepared statements, and the two ways to fetch their rows.
//!
//! IBM's `libdb2.so` writes lengths of 4 bytes where ODBC has 8, and packs arrays of them that way too, which makes
//! odbc-api's buffers move NULLs and repeat text. So every length here starts as 8 zero bytes, and an array of them is
//! read at the width that the driver has shown.
#![allow(unsafe_code)]

use std::ptr::{null_mut, without_provenance_mut};

use odbc_api::sys::{
    self, CDataType, Desc, FreeStmtOption, HandleType, ParamType, Pointer, SqlDataType, SqlReturn,
    StatementAttribute,
};

use super::diagnostic::Diagnostic;
use super::handle::{ConnectionHandle, Handle, until_nul};
use super::types::{CType, ColumnDescription};
use crate::connector::database::{Parameter, QueryError, Value, VisitRow};

const ROW_ERROR: u16 = 5;
/// The most that one block's buffers take. Only the pages that are written count as memory.
const BLOCK_BYTES: usize = 64 << 20;

pub struct Statement {
    // In this order, so that the statement is freed before its connection.
    handle: Handle,
    _connection: ConnectionHandle,
}

/// A statement that has run. Dropping it closes the cursor, and makes the driver forget every buffer.
pub struct Cursor<'a> {
    statement: &'a Statement,
    parameter_lengths: Vec<isize>,
    block: Block,
}

/// Buffers that the driver fills. They are on the heap, so that they stay in place when a cursor moves.
#[derive(Default)]
struct Block {
    columns: Vec<Buffer>,
    statuses: Vec<u16>,
    fetched: Vec<usize>,
}

struct Buffer {
    c_type: CType,
    /// The room for one value.
    stride: usize,
    values: Vec<u64>,
    lengths: Vec<u64>,
}

impl Statement {
    pub fn new(connection: &ConnectionHandle) -> Result<Self, Diagnostic> {
        // SAFETY: the statement keeps its connection alive.
        let handle = unsafe { Handle::allocate(HandleType::Stmt, connection.0.raw) }?;
        Ok(Self {
            handle,
            _connection: connection.clone(),
        })
    }

    pub fn prepare(connection: &ConnectionHandle, sql: &str) -> Result<Self, Diagnostic> {
        let statement = Self::new(connection)?;
        let text = format!("{sql}\0");
        // SAFETY: the handle is live, and the text is as long as is said.
        let outcome = unsafe { sys::SQLPrepare(statement.raw(), text.as_ptr(), sql.len() as i32) };
        statement.handle.check(outcome)?;
        Ok(statement)
    }

    /// How many bytes the driver writes for a length: it is asked for one that is known to be 1.
    pub fn length_width(&self) -> Result<usize, Diagnostic> {
        let mut answer = u64::MAX;
        let asked = StatementAttribute::RowArraySize;
        let place = (&raw mut answer).cast();
        // SAFETY: the handle is live, and the answer has at most 8 bytes.
        let outcome = unsafe { sys::SQLGetStmtAttr(self.raw(), asked, place, 0, null_mut()) };
        self.handle.check(outcome)?;
        match answer {
            1 => Ok(8),
            0xFFFF_FFFF_0000_0001 => Ok(4),
            _ => Err(Diagnostic::unusable(
                "the driver's lengths have neither 4 nor 8 bytes",
            )),
        }
    }

    pub fn execute<'a>(
        &'a mut self,
        parameters: &'a [Parameter],
    ) -> Result<Cursor<'a>, Diagnostic> {
        let mut cursor = Cursor {
            statement: self,
            parameter_lengths: vec![0; parameters.len()],
            block: Block::default(),
        };
        let lengths = cursor.parameter_lengths.as_mut_ptr();
        for (index, parameter) in parameters.iter().enumerate() {
            let (c_type, ty, value, length): (_, _, *const u8, _) = match parameter {
                Parameter::Int(value) => (
                    CDataType::SBigInt,
                    SqlDataType::EXT_BIG_INT,
                    (&raw const *value).cast(),
                    8,
                ),
                Parameter::Float(value) => (
                    CDataType::Float,
                    SqlDataType::REAL,
                    (&raw const *value).cast(),
                    4,
                ),
                Parameter::Double(value) => (
                    CDataType::Double,
                    SqlDataType::DOUBLE,
                    (&raw const *value).cast(),
                    8,
                ),
                // An empty string's pointer dangles, and a driver may peek at the first byte.
                Parameter::Text(text) if text.is_empty() => (
                    CDataType::Char,
                    SqlDataType::VARCHAR,
                    c"".as_ptr().cast(),
                    0,
                ),
                Parameter::Text(text) => (
                    CDataType::Char,
                    SqlDataType::VARCHAR,
                    text.as_ptr(),
                    text.len(),
                ),
                Parameter::Bytes(bytes) => (
                    CDataType::Binary,
                    SqlDataType::EXT_VAR_BINARY,
                    bytes.as_ptr(),
                    bytes.len(),
                ),
            };
            let raw = self.raw();
            let number = index as u16 + 1;
            let value = value.cast_mut().cast();
            // SAFETY: the driver only reads an input. The cursor borrows the value and owns its length, and its drop
            // unbinds both.
            self.handle.check(unsafe {
                lengths.add(index).write(length as isize);
                sys::SQLBindParameter(
                    raw,
                    number,
                    ParamType::Input,
                    c_type,
                    ty,
                    length.max(1),
                    0,
                    value,
                    length as isize,
                    lengths.add(index),
                )
            })?;
        }
        // SAFETY: the handle is live, and so is all that is bound to it.
        self.handle.check(unsafe { sys::SQLExecute(self.raw()) })?;
        Ok(cursor)
    }

    fn raw(&self) -> sys::HStmt {
        self.handle.raw.as_hstmt()
    }

    /// # Safety
    /// If the attribute takes a pointer, `value` stays valid until it is replaced.
    unsafe fn set(&self, attribute: StatementAttribute, value: Pointer) -> Result<(), Diagnostic> {
        // SAFETY: the handle is live, and the caller vouches for `value`.
        let outcome = unsafe { sys::SQLSetStmtAttr(self.raw(), attribute, value, 0) };
        self.handle.check(outcome)
    }

    /// False at the end of the rows.
    fn fetch(&self) -> Result<bool, Diagnostic> {
        // SAFETY: the handle is live, and a cursor keeps all that is bound to it alive.
        let outcome = unsafe { sys::SQLFetch(self.raw()) };
        self.handle
            .check(outcome)
            .map(|()| outcome != SqlReturn::NO_DATA)
    }
}

impl Cursor<'_> {
    pub fn describe(&self) -> Result<Vec<ColumnDescription>, Diagnostic> {
        let raw = self.statement.raw();
        let handle = &self.statement.handle;
        let mut count = 0;
        // SAFETY: the handle is live, and `count` can be written.
        handle.check(unsafe { sys::SQLNumResultCols(raw, &mut count) })?;
        let describe = |number| {
            const ROOM: i16 = 1024;
            let mut name = [0; ROOM as usize];
            let mut type_name = [0; ROOM as usize];
            let mut length = 0;
            let mut ty = SqlDataType(0);
            let mut size = 0;
            let mut digits = 0;
            let mut nulls = sys::Nullability::UNKNOWN;
            // SAFETY: the handle is live, each result has its own place, and the buffers' size is given.
            unsafe {
                handle.check(sys::SQLDescribeCol(
                    raw,
                    number,
                    name.as_mut_ptr(),
                    ROOM,
                    &mut length,
                    &mut ty,
                    &mut size,
                    &mut digits,
                    &mut nulls,
                ))?;
                handle.check(sys::SQLColAttribute(
                    raw,
                    number,
                    Desc::TypeName,
                    type_name.as_mut_ptr().cast(),
                    ROOM,
                    &mut length,
                    &mut 0,
                ))?;
            }
            Ok(ColumnDescription {
                name: until_nul(&name),
                code: ty.0,
                type_name: until_nul(&type_name),
                size,
                digits,
            })
        };
        (1..=count.max(0) as u16).map(describe).collect()
    }

    /// Fetches many rows at a time, into buffers that have each column's `room`. That needs a driver whose column sizes
    /// can be trusted. A value that is longer all the same comes as [`Value::TooLong`].
    pub fn fetch_blocks(
        mut self,
        columns: &[(CType, usize)],
        rows: usize,
        length_width: usize,
        visit: &mut VisitRow,
    ) -> Result<(), QueryError> {
        let statement = self.statement;
        let block = &mut self.block;
        // The slack is for the NUL, and shows a value that was cut before a character of several bytes as too long.
        let stride = |(c_type, room): (CType, usize)| c_type.fixed_size().unwrap_or(room + 8);
        let rows = rows
            .min(
                BLOCK_BYTES
                    / columns
                        .iter()
                        .map(|column| stride(*column) + 8)
                        .sum::<usize>()
                        .max(1),
            )
            .max(1);
        (block.statuses, block.fetched) = (vec![0; rows], vec![0]);
        block.columns.extend(columns.iter().map(|&column| {
            let c_type = column.0;
            let stride = stride(column);
            Buffer {
                c_type,
                stride,
                values: vec![0; (rows * stride).div_ceil(8)],
                lengths: vec![0; rows],
            }
        }));
        // SAFETY: each buffer has room for `rows` entries and belongs to the cursor, whose drop unbinds it.
        unsafe {
            statement.set(
                StatementAttribute::RowArraySize,
                without_provenance_mut(rows),
            )?;
            statement.set(
                StatementAttribute::RowStatusPtr,
                block.statuses.as_mut_ptr().cast(),
            )?;
            statement.set(
                StatementAttribute::RowsFetchedPtr,
                block.fetched.as_mut_ptr().cast(),
            )?;
            for (
                number,
                Buffer {
                    c_type,
                    stride,
                    values,
                    lengths,
                },
            ) in (1..).zip(&mut block.columns)
            {
                let values = values.as_mut_ptr().cast();
                let lengths = lengths.as_mut_ptr().cast();
                statement.handle.check(sys::SQLBindCol(
                    statement.raw(),
                    number,
                    c_type.code(),
                    values,
                    *stride as isize,
                    lengths,
                ))?;
            }
        }
        while statement.fetch()? {
            let fetched = block.fetched[0].min(rows);
            // A failure after a block's first row is reported as a mere warning.
            if block.statuses[..fetched].contains(&ROW_ERROR) {
                return Err(statement.handle.diagnostic().into());
            }
            let mut row = Vec::with_capacity(columns.len());
            for index in 0..fetched {
                row.clear();
                row.extend(
                    block
                        .columns
                        .iter()
                        .zip(columns)
                        .map(|(buffer, (_, room))| buffer.value(index, length_width, *room)),
                );
                visit(&row)?;
            }
        }
        Ok(())
    }

    /// Fetches each value by itself, in pieces, up to `limit` bytes. This works whatever sizes the driver describes.
    pub fn fetch_values(
        self,
        c_types: &[CType],
        limit: usize,
        visit: &mut VisitRow,
    ) -> Result<(), QueryError> {
        let mut fetched: Vec<(bool, Vec<u8>)> = vec![(false, Vec::new()); c_types.len()];
        while self.statement.fetch()? {
            for ((number, c_type), (is_null, bytes)) in (1..).zip(c_types).zip(&mut fetched) {
                *is_null = !self.get(number, *c_type, limit, bytes)?;
            }
            let values = fetched
                .iter()
                .zip(c_types)
                .map(|((is_null, bytes), c_type)| match c_type.fixed_size() {
                    _ if *is_null => Value::Null,
                    None if bytes.len() > limit => Value::TooLong(limit),
                    _ => c_type.value(bytes),
                });
            visit(&values.collect::<Vec<_>>())?;
        }
        Ok(())
    }

    /// False for NULL.
    fn get(
        &self,
        number: u16,
        c_type: CType,
        limit: usize,
        bytes: &mut Vec<u8>,
    ) -> Result<bool, Diagnostic> {
        let nul = usize::from(c_type == CType::Text);
        let mut room = 256;
        bytes.clear();
        loop {
            let start = bytes.len();
            let mut length = 0;
            bytes.resize(start + room + nul, 0);
            let raw = self.statement.raw();
            let place = bytes[start..].as_mut_ptr().cast();
            // SAFETY: the handle is live, and the buffer has the room that is said, which is more than a number needs.
            let outcome = unsafe {
                sys::SQLGetData(
                    raw,
                    number,
                    c_type.code(),
                    place,
                    (room + nul) as isize,
                    &mut length,
                )
            };
            self.statement.handle.check(outcome)?;
            if length as i32 == sys::NULL_DATA as i32 {
                return Ok(false);
            }
            // What is left, this piece included. A driver that cannot tell gives a negative number.
            let left = c_type
                .fixed_size()
                .or(usize::try_from(length as i32).ok())
                .unwrap_or(usize::MAX);
            bytes.truncate(start + left.min(room));
            if left <= room || bytes.len() > limit {
                return Ok(true);
            }
            room *= 4;
        }
    }
}

impl Drop for Cursor<'_> {
    fn drop(&mut self) {
        let statement = self.statement;
        // SAFETY: the handle is live, and a null pointer turns an attribute off. Closing fails on a broken connection;
        // the other calls never leave the process.
        unsafe {
            for what in [
                FreeStmtOption::Close,
                FreeStmtOption::Unbind,
                FreeStmtOption::ResetParams,
            ] {
                let _ = sys::SQLFreeStmt(statement.raw(), what);
            }
            if !self.block.fetched.is_empty() {
                let _ = statement.set(StatementAttribute::RowStatusPtr, null_mut());
                let _ = statement.set(StatementAttribute::RowsFetchedPtr, null_mut());
            }
        }
    }
}

impl Buffer {
    #[inline]
    fn value(&self, row: usize, length_width: usize, room: usize) -> Value<'_> {
        // The low half of a length is enough, and comes first.
        let length = bytes_of(&self.lengths)[row * length_width..]
            .first_chunk()
            .map_or(0, |low| i32::from_le_bytes(*low));
        match self.c_type.fixed_size().or(usize::try_from(length)
            .ok()
            .filter(|length| *length <= room))
        {
            _ if length == sys::NULL_DATA as i32 => Value::Null,
            Some(length) => self
                .c_type
                .value(&bytes_of(&self.values)[row * self.stride..][..length]),
            None => Value::TooLong(room),
        }
    }
}

/// Buffers are made of words so that the numbers in them are aligned.
fn bytes_of(words: &[u64]) -> &[u8] {
    // SAFETY: the same memory, and any byte is a valid `u8`.
    unsafe { std::slice::from_raw_parts(words.as_ptr().cast(), size_of_val(words)) }
}
