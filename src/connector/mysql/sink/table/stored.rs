//! The table as the server has it.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use mysql_async::Row;
use regex::Regex;

use super::Schema;
use crate::connector::mysql::connection::Connection;
use crate::connector::mysql::error::Error;
use crate::connector::mysql::quote::{self, TableName};
use crate::schema::MySqlType;
use crate::value::name::alike;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StoredTable {
    pub columns: Vec<StoredColumn>,
    /// The primary key and the unique indexes, by name.
    pub unique: BTreeMap<String, Vec<KeyPart>>,
    /// An engine that cannot roll back, such as MyISAM, or `VIEW`, which hides its engine.
    pub unsafe_engine: Option<String>,
    /// Read before the rest, so that any change which the rest has missed shows here.
    definition: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredColumn {
    pub name: String,
    /// The type in the server's words.
    pub sql_type: String,
    pub kind: MySqlType,
    pub collation: Option<String>,
    pub nullable: bool,
    pub has_default: bool,
    pub is_auto_increment: bool,
    pub is_generated: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyPart {
    /// Empty for an expression.
    pub column: String,
    /// Whether only the value's beginning is indexed.
    pub is_prefix: bool,
}

impl StoredTable {
    /// None if there is no such table.
    pub async fn find(
        connection: &mut Connection,
        name: &TableName,
    ) -> Result<Option<Self>, Error> {
        match Self::read(connection, name).await {
            Err(error) if error.is_missing_table() => Ok(None),
            found => found.map(Some),
        }
    }

    pub async fn read(connection: &mut Connection, name: &TableName) -> Result<Self, Error> {
        let text = |row: &Row, field: &str| {
            row.get_opt::<Option<String>, _>(field)
                .and_then(Result::ok)
                .flatten()
        };
        let definition = match read_definition(connection, name).await {
            // MySQL shows it to no login that has privileges only on columns.
            Err(Error {
                code: Some(1142), ..
            }) => None,
            definition => definition?,
        };
        let mut stored = Self {
            definition,
            ..Self::default()
        };
        for row in connection
            .query::<Row>(&format!("SHOW FULL COLUMNS FROM {name}"))
            .await?
        {
            let word = |field| text(&row, field).unwrap_or_default().to_lowercase();
            stored.columns.push(StoredColumn {
                name: text(&row, "Field").unwrap_or_default(),
                kind: MySqlType::parse(&text(&row, "Type").unwrap_or_default()),
                sql_type: text(&row, "Type").unwrap_or_default(),
                collation: text(&row, "Collation"),
                nullable: word("Null") == "yes",
                has_default: text(&row, "Default").is_some(),
                is_auto_increment: word("Extra").contains("auto_increment"),
                is_generated: word("Extra").contains(" generated"),
            });
        }
        for row in connection
            .query::<Row>(&format!("SHOW INDEX FROM {name}"))
            .await?
        {
            if text(&row, "Non_unique").as_deref() == Some("0") {
                let column = text(&row, "Column_name").unwrap_or_default();
                let parts = stored
                    .unique
                    .entry(text(&row, "Key_name").unwrap_or_default())
                    .or_default();
                parts.push(KeyPart {
                    column,
                    is_prefix: text(&row, "Sub_part").is_some(),
                });
            }
        }
        if !connection.is_oceanbase {
            stored.unsafe_engine = read_unsafe_engine(connection, name).await?;
        }
        Ok(stored)
    }

    /// Whether the table is still as it was read. It costs one short statement.
    pub async fn is_current(
        &self,
        connection: &mut Connection,
        name: &TableName,
    ) -> Result<bool, Error> {
        match self.definition {
            Some(_) => Ok(read_definition(connection, name).await? == self.definition),
            None => Ok(Self::read(connection, name).await? == *self),
        }
    }

    pub fn column(&self, name: &str) -> Option<&StoredColumn> {
        self.columns.iter().find(|column| alike(&column.name, name))
    }

    /// Those that the schema writes, in its order.
    pub fn columns_of(&self, schema: &Schema) -> Vec<&StoredColumn> {
        let names = schema.columns.iter().map(|column| &column.name);
        names.filter_map(|name| self.column(name)).collect()
    }

    /// The unique keys in which two of the schema's rows can meet.
    pub fn clashing_keys(
        &self,
        schema: &Schema,
    ) -> impl Iterator<Item = (&String, &Vec<KeyPart>)> + Clone {
        // A counter that the job leaves alone is new in every row, so an index with it never clashes.
        let is_counter = move |part: &KeyPart| {
            !schema.has_column(&part.column)
                && self
                    .column(&part.column)
                    .is_some_and(|column| column.is_auto_increment)
        };
        self.unique
            .iter()
            .filter(move |(_, parts)| !parts.iter().any(is_counter))
    }

    /// The name of a unique index that lacks a part of the schema's key.
    pub fn other_key(&self, schema: &Schema) -> Option<&str> {
        let other = self
            .unique
            .iter()
            .find(|(_, parts)| !has_whole_key(parts, schema));
        other.map(|(name, _)| name.as_str())
    }

    /// Gives a column another type, or lets it be NULL, and keeps all else of its definition.
    pub fn modify_statement(
        &self,
        table: &TableName,
        column: &StoredColumn,
        ty: &MySqlType,
        nullable: bool,
    ) -> String {
        static TYPE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^\w+(\(('([^'\\]|\\.)*'|[^)'])*\))?( unsigned)?( zerofill)?")
                .expect("the pattern is fixed")
        });
        static CHARSET: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^( CHARACTER SET \w+)?( COLLATE \w+)?").expect("the pattern is fixed")
        });
        let name = quote::name(&column.name);
        let mut lines = self
            .definition
            .iter()
            .flat_map(|definition| definition.lines());
        let line = lines.find_map(|line| line.trim().strip_prefix(&name)?.strip_prefix(' '));
        let mut rest = match line {
            Some(line) => TYPE.replace(line.trim_end_matches(','), "").into_owned(),
            None if column.nullable => " NULL".into(),
            None => " NOT NULL".into(),
        };
        if !ty.is_text() {
            rest = CHARSET.replace(&rest, "").into_owned();
        }
        if nullable && !column.nullable {
            rest = rest.replacen(" NOT NULL", " NULL", 1);
        }
        let ty = match ty {
            _ if *ty == column.kind => column.sql_type.clone(),
            _ if ty.is_text() && !column.kind.is_text() => format!("{ty} CHARACTER SET utf8mb4"),
            _ => ty.to_string(),
        };
        format!("ALTER TABLE {table} MODIFY {name} {ty}{rest}")
    }

    pub fn rename(&mut self, old: &str, new: &str) {
        let names = self.columns.iter_mut().map(|column| &mut column.name);
        let indexed = self
            .unique
            .values_mut()
            .flatten()
            .map(|part| &mut part.column);
        names
            .chain(indexed)
            .filter(|name| alike(name, old))
            .for_each(|name| *name = new.to_owned());
    }
}

async fn read_unsafe_engine(
    connection: &mut Connection,
    name: &TableName,
) -> Result<Option<String>, Error> {
    let select = format!(
        "SELECT IFNULL(ENGINE, 'VIEW') FROM information_schema.TABLES WHERE TABLE_SCHEMA = {} AND TABLE_NAME = {} \
         AND IFNULL(ENGINE, '') NOT IN (SELECT ENGINE FROM information_schema.ENGINES WHERE TRANSACTIONS = 'YES')",
        quote::text(&name.database),
        quote::text(&name.table)
    );
    match connection.query(&select).await {
        // A server that only speaks MySQL's protocol may lack these tables, and can still be written at least once.
        Err(error) if error.code.is_some() && !error.is_outage() => Ok(Some("(unknown)".into())),
        engines => Ok(engines?.pop()),
    }
}

pub fn has_whole_key(parts: &[KeyPart], schema: &Schema) -> bool {
    let has = |name: &str| (parts.iter()).any(|part| !part.is_prefix && alike(&part.column, name));
    schema
        .key
        .iter()
        .all(|&index| has(&schema.columns[index].name))
}

/// The table's CREATE statement, without the counter that moves with its rows.
async fn read_definition(
    connection: &mut Connection,
    name: &TableName,
) -> Result<Option<String>, Error> {
    static COUNTER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r" AUTO_INCREMENT ?= ?\d+").expect("the pattern is fixed"));
    let rows = connection
        .query::<Row>(&format!("SHOW CREATE TABLE {name}"))
        .await?;
    let statement = rows
        .first()
        .and_then(|row| row.get_opt::<Vec<u8>, _>(1)?.ok());
    Ok(statement.map(|statement| {
        COUNTER
            .replace_all(&String::from_utf8_lossy(&statement), "")
            .into_owned()
    }))
}

impl StoredColumn {
    /// A column as DDL that has not run yet will make it.
    pub fn planned(name: &str, sql_type: &str) -> Self {
        let (sql_type, collation) = match sql_type.split_once(" COLLATE ") {
            Some((sql_type, collation)) => (sql_type, Some(collation.to_owned())),
            None => (sql_type, None),
        };
        Self {
            name: name.to_owned(),
            sql_type: sql_type.to_owned(),
            kind: MySqlType::parse(sql_type),
            collation,
            nullable: true,
            has_default: false,
            is_auto_increment: false,
            is_generated: false,
        }
    }

    /// Whether a new row must have a value for it.
    pub fn is_required(&self) -> bool {
        !(self.nullable || self.has_default || self.is_auto_increment || self.is_generated)
    }

    /// Whether the type is CHAR or BINARY, which fill a shorter value up.
    pub fn is_padded(&self) -> bool {
        matches!(self.kind, MySqlType::Char(_) | MySqlType::Binary(_))
    }

    /// Whether two values are equal to the server only if their bytes are.
    pub fn compares_exactly(&self) -> bool {
        let is_exact = |collation: &str| {
            matches!(
                collation,
                "binary" | "utf8mb4_0900_bin" | "utf8mb4_nopad_bin"
            )
        };
        !self.is_padded()
            && (!self.kind.is_text() || self.collation.as_deref().is_some_and(is_exact))
    }
}
