//! Canal's flat messages.

use std::cell::RefCell;

use super::event::{Action, Event, is_present, text};
use crate::format::json::JsonReader;
use crate::format::json::scan::{self, Recent};
use crate::value::{Arena, RecordError, RowKind, RowTag, Rows};

pub fn parse(object: &str) -> Result<Event<'_>, RecordError> {
    const PARTS: [&str; 14] = [
        "data",
        "database",
        "es",
        "id",
        "isDdl",
        "mysqlType",
        "old",
        "pkNames",
        "sql",
        "sqlType",
        "table",
        "ts",
        "type",
        "columnTypes",
    ];
    thread_local!(static TYPES: RefCell<[Recent; 2]> = RefCell::default());
    let [
        after,
        database,
        changed_at,
        _,
        is_ddl,
        types,
        before,
        key_names,
        sql,
        jdbc_types,
        table,
        sent_at,
        kind,
        column_types,
    ] = TYPES.with_borrow_mut(|[mysql, jdbc]| {
        scan::pick_with(object, PARTS, |index, json| match PARTS[index] {
            "mysqlType" | "columnTypes" => mysql.value(json),
            "sqlType" => jdbc.value(json),
            _ => json.value(),
        })
    })?;
    let mut event = Event {
        after,
        before,
        types,
        sql,
        sent_at,
        database,
        table,
        changed_at,
        key_names,
        jdbc_types,
        column_types,
        ..Event::default()
    };
    event.action = match &*text(kind)? {
        _ if is_ddl == "true" => Action::Ddl,
        // A heartbeat passes for an update of no table.
        _ if event.table == r#""""# && !is_present(event.after) => Action::Nothing,
        "INSERT" | "INIT" => Action::Insert,
        "UPDATE" => Action::Update,
        "DELETE" => Action::Delete,
        "CREATE" | "ALTER" | "ERASE" | "RENAME" | "CINDEX" | "DINDEX" => Action::Ddl,
        "TRUNCATE" => Action::Truncate,
        "QUERY" | "GTID" | "XACOMMIT" | "XAROLLBACK" | "MHEARTBEAT" | "TIDB_WATERMARK" => {
            Action::Nothing
        }
        "" => {
            return Err(RecordError::malformed(
                "it has no `type`, so it is not a Canal flat message",
            ));
        }
        _ => {
            return Err(RecordError::malformed(
                "its `type` is not INSERT, UPDATE, DELETE or a statement's",
            ));
        }
    };
    Ok(event)
}

#[inline]
pub fn read_rows(
    event: &Event<'_>,
    reader: &JsonReader,
    tag: impl Fn(RowKind) -> RowTag,
    rows: &mut Rows,
    arena: &mut Arena,
) -> Result<(), RecordError> {
    let kind = match event.action {
        Action::Insert => RowKind::Insert,
        Action::Update => RowKind::UpdateBefore,
        Action::Delete => RowKind::Delete,
        _ => return Ok(()),
    };
    if !event.after.starts_with('[') {
        return Err(RecordError::malformed(
            "its `data` is not an array of rows; Canal needs binlog_format=ROW",
        ));
    }
    let first = rows.len();
    each_row(event.after, |index, row| {
        rows.truncate(
            first
                + if kind == RowKind::UpdateBefore {
                    index * 2
                } else {
                    index
                },
        );
        arena.check_room(rows.size())?;
        reader.read_object(row, rows.push(tag(kind), &[]), arena)?;
        if kind == RowKind::UpdateBefore {
            rows.repeat_last(tag(RowKind::UpdateAfter));
        }
        Ok(())
    })?;
    // An update that changed nothing has no `old`.
    if kind != RowKind::UpdateBefore || !is_present(event.before) {
        return Ok(());
    }
    let (updates, unpaired) = ((rows.len() - first) / 2, || {
        RecordError::malformed("its `old` and `data` differ in length")
    });
    let olds = each_row(event.before, |index, old| match old {
        _ if index >= updates => Err(unpaired()),
        "null" => Ok(()),
        _ => reader.read_object(old, rows.cells_mut(first + index * 2), arena),
    })?;
    if olds == updates {
        Ok(())
    } else {
        Err(unpaired())
    }
}

/// Returns how many rows the array has. Most have one, so `each` first gets all that is between the brackets
/// as row 0, which saves a scan. If that fails it gets each row, from 0 again.
#[inline]
fn each_row(
    array: &str,
    mut each: impl FnMut(usize, &str) -> Result<(), RecordError>,
) -> Result<usize, RecordError> {
    let only = array
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'))
        .filter(|only| only.starts_with('{'));
    if only.is_some_and(|only| each(0, only).is_ok()) {
        return Ok(1);
    }
    let mut count = 0;
    scan::elements(array, |row| each(count, row).map(|()| count += 1))?;
    Ok(count)
}
