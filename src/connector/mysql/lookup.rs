//! OceanBase and MySQL as a lookup's driver. Prepared statements bring floating-point values in binary, and so whole.

use std::io::Write;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use mysql_async::prelude::Queryable;
use mysql_async::{Params, Value as Raw};
use tokio::runtime::Runtime;

use super::collation::Collation;
use super::connection::{self, Server, column_type, within};
use super::{error, quote};
use crate::connector::database::options::{TABLE_NAME, max_value_size};
use crate::connector::database::{
    Column, Connection, DatabaseType, Driver, Parameter, QueryError, SqlSyntax, TableName, Value,
    VisitRow,
};
use crate::error::ServiceError;
use crate::lookup::{Comparison, LookupError, Weights};
use crate::schema::MySqlType;
use crate::settings::{ConfigError, Options};

#[derive(Clone)]
pub struct MySql {
    server: Server,
    table: String,
    timeout: Duration,
    max_value_size: usize,
    /// Those of each [`Collation`], once a connection has asked for them.
    weights: Arc<[OnceLock<Option<Arc<Weights>>>; 2]>,
}

impl MySql {
    /// `timeout` is the watchdog's.
    pub fn configure(options: &Options, timeout: Duration) -> Result<Self, ConfigError> {
        let server = Server::configure(options)?;
        let name = TableName::read(options)?;
        let table = match (name.spelled(&syntax(), str::to_owned), &server.url.database) {
            (table, _) if name.has_schema() => table,
            (table, Some(database)) => format!("{}.{table}", quote::name(database)),
            _ => {
                return Err(options.error(
                    &TABLE_NAME,
                    "neither the URL, `schema` nor `table-name` names a database",
                ));
            }
        };
        // It ends a thread that the watchdog has left behind, so it comes a little later.
        let timeout = server
            .url
            .socket_timeout
            .unwrap_or(timeout + Duration::from_secs(1));
        Ok(Self {
            server,
            table,
            timeout,
            max_value_size: max_value_size(options)?,
            weights: Arc::default(),
        })
    }
}

fn syntax() -> SqlSyntax {
    SqlSyntax {
        quote: '`',
        folds_to_upper: false,
        suffix: String::new(),
    }
}

impl Driver for MySql {
    fn describe(&self) -> String {
        self.server.describe()
    }

    fn syntax(&self) -> SqlSyntax {
        syntax()
    }

    fn table(&self) -> String {
        self.table.clone()
    }

    fn connect(&self) -> Result<Box<dyn Connection>, LookupError> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build();
        let runtime = runtime
            .map_err(|error| ServiceError::Outage(format!("cannot start a connection: {error}")))?;
        let refusals = self.server.refusals();
        let mut connection = match runtime.block_on(self.server.connect()) {
            Err(ServiceError::Outage(cause)) if self.server.refusals() > refusals => {
                return Err(LookupError::LoginUnchecked(cause));
            }
            connected => connected?,
        };
        connection.timeout = self.timeout;
        if connection.is_oceanbase {
            // The default of 10 seconds covers a whole scan, however well it gets on.
            runtime
                .block_on(connection.execute("SET ob_query_timeout = 86400000000"))
                .map_err(ServiceError::from)?;
        }
        Ok(Box::new(MySqlConnection {
            connection,
            runtime,
            settings: self.clone(),
        }))
    }
}

struct MySqlConnection {
    connection: connection::Connection,
    runtime: Runtime,
    settings: MySql,
}

impl MySqlConnection {
    fn weights(&mut self, collation: Collation) -> Result<Option<Arc<Weights>>, QueryError> {
        let known = &self.settings.weights[collation as usize];
        if let Some(weights) = known.get() {
            return Ok(weights.clone());
        }
        let weights = self
            .runtime
            .block_on(collation.weights(&mut self.connection))?;
        Ok(known.get_or_init(|| weights.map(Arc::new)).clone())
    }
}

impl Connection for MySqlConnection {
    fn spellings(&self) -> Vec<String> {
        vec![self.settings.table.clone()]
    }

    fn syntax(&self) -> SqlSyntax {
        syntax()
    }

    fn columns(&mut self, sql: &str) -> Result<Vec<Column>, QueryError> {
        let connection = &mut self.connection;
        Ok(self.runtime.block_on(within(connection.timeout, async {
            let result = connection.raw.query_iter(sql).await?;
            let column = |column: &mysql_async::Column| Column {
                name: column.name_str().into_owned(),
                db_type: db_type(column),
                unix_time: self.settings.unix_time(column),
            };
            let columns = result.columns_ref().iter().map(column).collect();
            result.drop_result().await.map(|()| columns)
        }))?)
    }

    fn comparison(
        &mut self,
        table: &str,
        column: &str,
        db_type: DatabaseType,
    ) -> Result<Comparison, QueryError> {
        if let DatabaseType::Bytes { .. } = db_type {
            return Ok(Comparison::Exact);
        }
        let sql = format!("SELECT COLLATION(MAX({column})) FROM {table} WHERE 1 = 0");
        let collation = self
            .runtime
            .block_on(self.connection.query::<String>(&sql))?
            .concat();
        let opaque = || Comparison::Opaque(format!("{column} has the collation {collation}"));
        Ok(match collation.as_str() {
            name if name.ends_with("_0900_bin") || name.ends_with("_nopad_bin") => {
                Comparison::Exact
            }
            name if name.ends_with("_bin") => Comparison::Unpadded,
            name if let Some(known) = Collation::named(name) => self
                .weights(known)?
                .map_or_else(opaque, Comparison::Weighted),
            _ => opaque(),
        })
    }

    fn indexed_columns(&mut self, table: &str) -> Option<Vec<String>> {
        let mut rows = |sql: String| {
            self.runtime
                .block_on(self.connection.query::<mysql_async::Row>(&sql))
                .ok()
        };
        // A view has no index of its own, and answers with more columns.
        if rows(format!("SHOW CREATE TABLE {table}"))?.first()?.len() != 2 {
            return None;
        }
        let parts = rows(format!("SHOW INDEX FROM {table}"))?;
        let text = |row: &mysql_async::Row, name: &str| row.get_opt::<String, _>(name)?.ok();
        let first = parts
            .iter()
            .filter(|part| text(part, "Seq_in_index").as_deref() == Some("1"));
        Some(first.filter_map(|part| text(part, "Column_name")).collect())
    }

    fn can_change_collation(&self) -> bool {
        true
    }

    fn query(
        &mut self,
        sql: &str,
        parameters: &[Parameter],
        visit: &mut VisitRow,
    ) -> Result<Vec<DatabaseType>, QueryError> {
        let Self {
            connection,
            runtime,
            settings,
        } = self;
        let parameters = parameters.iter().map(|parameter| match parameter.clone() {
            Parameter::Int(value) => Raw::Int(value),
            Parameter::Float(value) => Raw::Double(value.into()),
            Parameter::Double(value) => Raw::Double(value),
            Parameter::Text(text) => Raw::Bytes(text.into_bytes()),
            Parameter::Bytes(bytes) => Raw::Bytes(bytes),
        });
        let parameters = Params::from(parameters.collect::<Vec<_>>());
        runtime.block_on(async {
            let mut result =
                within(settings.timeout, connection.raw.exec_iter(sql, parameters)).await?;
            let columns: Vec<_> = result.columns_ref().iter().map(db_type).collect();
            let mut texts = vec![Vec::new(); columns.len()];
            while let Some(row) = within(settings.timeout, result.next()).await? {
                let values = texts.iter_mut().zip(&columns).enumerate();
                let values = values.map(|(index, (text, column))| {
                    settings.value(row.as_ref(index).unwrap_or(&Raw::NULL), *column, text)
                });
                visit(&values.collect::<Vec<_>>())?;
            }
            Ok(columns)
        })
    }
}

impl MySql {
    /// A TIMESTAMP is an instant, which the server would otherwise send as the session's wall clock.
    fn unix_time(&self, column: &mysql_async::Column) -> Option<String> {
        if !matches!(column_type(column), MySqlType::Timestamp(_)) {
            return None;
        }
        let seconds = format!("UNIX_TIMESTAMP({})", quote::name(&column.name_str()));
        Some(if self.server.url.zero_dates_are_null {
            format!("NULLIF({seconds}, 0)")
        } else {
            seconds
        })
    }

    /// `text` is where a date or time is written.
    fn value<'a>(&self, raw: &'a Raw, db_type: DatabaseType, text: &'a mut Vec<u8>) -> Value<'a> {
        text.clear();
        let micros = match *raw {
            Raw::NULL => return Value::Null,
            Raw::Int(value) => return Value::Int(value),
            Raw::Float(value) => return Value::Float(value),
            Raw::Double(value) => return Value::Double(value),
            Raw::Bytes(ref bytes) if bytes.len() > self.max_value_size => {
                return Value::TooLong(self.max_value_size);
            }
            Raw::Bytes(ref bytes)
                if matches!(db_type, DatabaseType::Bytes { .. } | DatabaseType::Bits(_)) =>
            {
                return Value::Bytes(bytes);
            }
            Raw::Bytes(ref bytes) => return Value::Text(bytes),
            Raw::UInt(value) => {
                let _ = write!(text, "{value}");
                0
            }
            Raw::Date(0, 0, 0, ..) if self.server.url.zero_dates_are_null => return Value::Null,
            Raw::Date(year, month, day, hour, minute, second, micros) => {
                let _ = write!(text, "{year:04}-{month:02}-{day:02}");
                if db_type != DatabaseType::Date {
                    let _ = write!(text, " {hour:02}:{minute:02}:{second:02}");
                }
                micros
            }
            Raw::Time(is_negative, days, hours, minute, second, micros) => {
                let sign = if is_negative { "-" } else { "" };
                let hours = u64::from(days) * 24 + u64::from(hours);
                let _ = write!(text, "{sign}{hours:02}:{minute:02}:{second:02}");
                micros
            }
        };
        if let DatabaseType::Time(digits @ 1..) | DatabaseType::Timestamp(digits @ 1..) = db_type {
            let _ = write!(
                text,
                ".{:0width$}",
                micros / 10_u32.pow(6 - u32::from(digits)),
                width = digits.into()
            );
        }
        Value::Text(text)
    }
}

fn db_type(column: &mysql_async::Column) -> DatabaseType {
    match column_type(column) {
        MySqlType::Bit(bits) => DatabaseType::Bits(bits),
        MySqlType::Year => DatabaseType::Year,
        MySqlType::Integer {
            bits: 64,
            unsigned: true,
        } => DatabaseType::Decimal {
            precision: 20,
            scale: 0,
        },
        MySqlType::Integer { bits, unsigned } => DatabaseType::Integer {
            bits: bits + u8::from(unsigned),
        },
        MySqlType::Decimal { precision, scale } => DatabaseType::Decimal { precision, scale },
        MySqlType::Float => DatabaseType::Real,
        MySqlType::Double => DatabaseType::Double,
        MySqlType::Date => DatabaseType::Date,
        MySqlType::Time(digits) => DatabaseType::Time(digits),
        MySqlType::DateTime(digits) | MySqlType::Timestamp(digits) => {
            DatabaseType::Timestamp(digits)
        }
        MySqlType::Json => DatabaseType::Other,
        MySqlType::Blob(_) => DatabaseType::Bytes { length: None },
        _ => DatabaseType::Text {
            length: None,
            padded: false,
        },
    }
}

impl From<error::Error> for QueryError {
    fn from(error: error::Error) -> Self {
        match (error.code, error.cause) {
            // Text that the column's character set lacks.
            (Some(1267 | 1270 | 1271 | 1300 | 1366 | 3854 | 3988), error) => {
                Self::Text(error.cause().to_owned())
            }
            (Some(_), ServiceError::Misconfigured(cause) | ServiceError::Fatal(cause)) => {
                Self::Other(LookupError::Unreadable(cause))
            }
            (_, error) => error.into(),
        }
    }
}
