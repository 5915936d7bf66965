//! The snapshot's queries, and their rows as captured values.

use mysql_async::prelude::Queryable;
use mysql_async::{BinaryProtocol, QueryResult, Row, Value as Sent};

use super::binlog::Coordinates;
use super::column::{ColumnWriter, Kind, Layout};
use super::options::Config;
use super::temporal::{Clock, DateTime};
use crate::connector::mysql::connection::{Connection, within};
use crate::connector::mysql::error::Error;
use crate::connector::mysql::quote;
use crate::error::ServiceError;
use crate::format::{Operation, Value};

/// Values come as they are stored, as they do from the log: in UTC, and in their column's character set.
const SESSION: &str = "SET time_zone = '+00:00', character_set_results = NULL, sql_mode = 'ALLOW_INVALID_DATES', \
                       sql_select_limit = 18446744073709551615, max_sort_length = 16384, net_write_timeout = 120";

pub async fn connect(config: &Config) -> Result<Connection, ServiceError> {
    let mut connection = config.server.connect().await?;
    connection.execute(SESSION).await?;
    connection
        .execute("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        .await?;
    Ok(connection)
}

/// Where in MariaDB's log the open transaction sees the tables. None if the answer cannot be trusted.
pub async fn position_of_view(
    connection: &mut Connection,
) -> Result<Option<Coordinates>, ServiceError> {
    const SELECT: &str = "SHOW STATUS LIKE 'binlog_snapshot_%'";
    let shown: Vec<(String, String)> = connection.query(SELECT).await?;
    // Sessions that ask at the same moment may get each other's answer.
    let is_steady = connection.query::<(String, String)>(SELECT).await? == shown;
    Ok(match &shown[..] {
        [(_, file), (_, offset)] if is_steady => offset.parse().ok().map(|offset| Coordinates {
            file: file.as_str().into(),
            offset,
        }),
        _ => None,
    })
}

/// Only the binary protocol sends all digits of a FLOAT.
pub async fn run(
    connection: &mut Connection,
    statement: String,
) -> Result<QueryResult<'_, 'static, BinaryProtocol>, ServiceError> {
    let rows = within(connection.timeout, connection.raw.exec_iter(statement, ())).await;
    rows.map_err(Error::in_service)
}

/// In the order in which the rows are stored.
pub fn whole(layout: &Layout) -> String {
    format!("{} USE INDEX ()", all_columns(layout))
}

/// The first rows whose key is greater than `after`, which is empty at the table's start.
pub fn chunk(layout: &Layout, is_primary: bool, after: &[String], limit: usize) -> String {
    let key: Vec<_> = layout
        .key()
        .iter()
        .map(|column| quote::name(&layout.columns[*column].name))
        .collect();
    // MariaDB would use no index for a comparison of rows.
    let greater = key.iter().zip(after).rfold(None, |rest, (column, value)| {
        Some(match rest {
            Some(rest) => format!("({column} > {value} OR {column} = {value} AND {rest})"),
            None => format!("{column} > {value}"),
        })
    });
    format!(
        "{}{} WHERE {} ORDER BY {} LIMIT {limit}",
        all_columns(layout),
        if is_primary {
            " FORCE INDEX (PRIMARY)"
        } else {
            ""
        },
        greater.as_deref().unwrap_or("TRUE"),
        key.join(", ")
    )
}

fn all_columns(layout: &Layout) -> String {
    let selected = |column: &ColumnWriter| match column.kind {
        // These sort by their numbers, which is also what the log has.
        Kind::Bit | Kind::Enum(_) | Kind::Set(_) => {
            format!("CAST({} AS UNSIGNED)", quote::name(&column.name))
        }
        _ => quote::name(&column.name),
    };
    let columns: Vec<_> = layout.columns.iter().map(selected).collect();
    format!(
        "SELECT {} FROM {}",
        columns.join(", "),
        layout.table.quoted()
    )
}

pub fn key_literals(layout: &Layout, row: &Row) -> Vec<String> {
    let literal = |position: &usize| match (&row[*position], &layout.columns[*position].kind) {
        (Sent::Bytes(text), Kind::Text(charset)) => {
            format!("_{} x'{}'", charset.name(), hex::encode(text))
        }
        (Sent::Bytes(digits), Kind::Decimal(_)) => String::from_utf8_lossy(digits).into_owned(),
        (Sent::Bytes(text), Kind::Address(_)) => quote::text(&String::from_utf8_lossy(text)),
        (Sent::Bytes(bytes), _) => format!("x'{}'", hex::encode(bytes)),
        (Sent::Float(number), _) => format!("{:e}", f64::from(*number)),
        (Sent::Double(number), _) => format!("{number:e}"),
        (sent, _) if let Some(clock) = clock(sent) => quote::text(&clock.text(6)),
        (sent, Kind::Date) if let Some(date) = datetime(sent) => quote::text(&date.date_text()),
        (sent, _) if let Some(time) = datetime(sent) => quote::text(&time.text(6)),
        (number, _) => number.as_sql(false),
    };
    layout.key().iter().map(literal).collect()
}

/// Appends the row's payload. None if a value is not of its column's kind.
#[inline]
pub fn write_row(
    layout: &Layout,
    row: &Row,
    out: &mut Vec<u8>,
    scratch: &mut Vec<u8>,
) -> Option<()> {
    out.push(Operation::Read as u8);
    for (position, column) in layout.columns.iter().enumerate() {
        scratch.clear();
        match (row.as_ref(position)?, &column.kind) {
            (Sent::NULL, _) => Value::Null.write(out),
            (sent, Kind::Enum(_) | Kind::Set(_)) => {
                column.spell_labels(mysql_async::from_value_opt(sent.clone()).ok()?, scratch)?;
                Value::Text(scratch).write(out);
            }
            (Sent::Int(number), _) => Value::Int(*number).write(out),
            (Sent::UInt(number), _) => column.write_unsigned(*number, out),
            (Sent::Float(number), _) => Value::Float(*number).write(out),
            (Sent::Double(number), _) => Value::Double(*number).write(out),
            (Sent::Bytes(digits), Kind::Decimal(_)) => {
                // ZEROFILL pads them.
                let padding = digits
                    .array_windows()
                    .take_while(|[first, next]| *first == b'0' && *next != b'.');
                Value::Text(&digits[padding.count()..]).write(out);
            }
            (Sent::Bytes(text), Kind::Json | Kind::Address(_)) => Value::Text(text).write(out),
            (Sent::Bytes(stored), _) => column.write_stored_string(stored, out, scratch)?,
            (sent, Kind::Time(digits)) => clock(sent)?.write(*digits, out),
            (sent, _) => column.write_datetime(datetime(sent)?, out),
        }
    }
    Some(())
}

fn clock(sent: &Sent) -> Option<Clock> {
    let &Sent::Time(is_negative, days, hour, minute, second, micros) = sent else {
        return None;
    };
    let hour = days.checked_mul(24)?.checked_add(hour.into())?;
    Some(Clock {
        is_negative,
        hour,
        minute,
        second,
        micros,
    })
}

#[inline]
fn datetime(sent: &Sent) -> Option<DateTime> {
    let &Sent::Date(year, month, day, hour, minute, second, micros) = sent else {
        return None;
    };
    let clock = Clock {
        is_negative: false,
        hour: hour.into(),
        minute,
        second,
        micros,
    };
    Some(DateTime {
        year,
        month,
        day,
        clock,
    })
}
