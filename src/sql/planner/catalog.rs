//! The tables and views that a script declares.

use std::collections::HashSet;
use std::rc::Rc;

use super::relation::{Relation, TableUse, UnionArm, Value};
use super::scope::{Scope, find, labels, numbered};
use super::{Planner, check_count, like};
use crate::expr::Expr;
use crate::plan::Table;
use crate::settings::{ConfigError, Setting};
use crate::sql::limits;
use crate::sql::syntax::tree::{
    ColumnDefinition, CreateHeader, Name, Query, Schema, TableDefinition,
};

#[derive(Default)]
pub struct Catalog {
    /// Dropped ones stay, so an index always means the same entry.
    entries: Vec<Entry>,
    /// The entries that were read since the last CREATE VIEW began.
    reads: Vec<usize>,
}

struct Entry {
    name: String,
    temporary: bool,
    dropped: bool,
    /// The name of a dropped entry that this view reads.
    lost: Option<String>,
    object: Object,
}

enum Object {
    Table(DeclaredTable),
    View { rows: Relation, reads: Vec<usize> },
}

pub struct DeclaredTable {
    pub schema: Schema,
    pub table: Rc<Table>,
    /// One for each of the schema's columns.
    values: Vec<Value>,
}

impl Catalog {
    /// A temporary entry hides a permanent one of its name.
    fn visible(&self) -> impl Iterator<Item = (&str, usize)> + Clone {
        let live = || {
            self.entries
                .iter()
                .zip(0..)
                .filter(|(entry, _)| !entry.dropped)
        };
        let temporary: HashSet<_> = live()
            .filter(|(entry, _)| entry.temporary)
            .map(|(entry, _)| &entry.name)
            .collect();
        live()
            .filter(move |(entry, _)| entry.temporary || !temporary.contains(&entry.name))
            .map(|(entry, index)| (entry.name.as_str(), index))
    }

    /// Whether the statement goes ahead.
    fn admits(&self, header: &CreateHeader) -> Result<bool, ConfigError> {
        let CreateHeader {
            name,
            temporary,
            if_not_exists,
        } = header;
        check_count(
            self.entries.len() + 1,
            limits::DECLARATIONS,
            "tables and views",
            &name.span,
        )?;
        let is_same = |entry: &Entry| {
            !entry.dropped && entry.name == name.text && entry.temporary == *temporary
        };
        let exists = self.entries.iter().any(is_same);
        if exists && !if_not_exists {
            return Err(
                ConfigError::new(format!("`{}` is declared already", name.text))
                    .at(name.span.clone()),
            );
        }
        Ok(!exists)
    }

    fn add(&mut self, header: &CreateHeader, object: Object) {
        let name = header.name.text.clone();
        self.entries.push(Entry {
            name,
            temporary: header.temporary,
            dropped: false,
            lost: None,
            object,
        });
    }

    pub fn remove(&mut self, name: &Name, if_exists: bool) -> Result<(), ConfigError> {
        // Only the exact name: a DROP IF EXISTS must not take a table that Flink would keep.
        if if_exists && !self.visible().any(|(known, _)| known == name.text) {
            return Ok(());
        }
        let index = find("table", name, self.visible())?;
        self.entries[index].dropped = true;
        for later in index..self.entries.len() {
            if let Object::View { reads, .. } = &self.entries[later].object
                && reads
                    .iter()
                    .any(|read| *read == index || self.entries[*read].lost.is_some())
            {
                self.entries[later]
                    .lost
                    .get_or_insert_with(|| name.text.clone());
            }
        }
        Ok(())
    }

    pub fn table(&self, name: &Name) -> Result<&DeclaredTable, ConfigError> {
        match &self.entries[find("table", name, self.visible())?].object {
            Object::Table(declared) => Ok(declared),
            Object::View { .. } => Err(not_a_table(name)),
        }
    }

    pub fn has_exactly(&self, name: &str) -> bool {
        self.visible().any(|(known, _)| known == name)
    }

    /// The rows of a table or view. `hint` holds the settings of an OPTIONS hint.
    pub fn read(&mut self, name: &Name, hint: &[Setting]) -> Result<Relation, ConfigError> {
        let index = find("table", name, self.visible())?;
        self.reads.push(index);
        match &self.entries[index] {
            Entry {
                lost: Some(lost), ..
            } => {
                let error = ConfigError::new(format!(
                    "the view `{}` reads `{lost}`, which was dropped",
                    name.text
                ));
                Err(error
                    .help("drop the view too, and create it again")
                    .at(name.span.clone()))
            }
            Entry {
                object: Object::View { .. },
                ..
            } if !hint.is_empty() => Err(not_a_table(name)),
            Entry {
                object: Object::View { rows, .. },
                ..
            } => Ok(rows.clone()),
            Entry {
                object:
                    Object::Table(DeclaredTable {
                        schema,
                        table,
                        values,
                    }),
                ..
            } => Ok(Relation {
                names: schema
                    .columns
                    .iter()
                    .map(|column| column.name().to_owned())
                    .collect(),
                arms: vec![UnionArm::new(
                    TableUse {
                        table: table.clone(),
                        hint: hint.to_vec(),
                    },
                    values.clone(),
                )],
            }),
        }
    }

    /// Every table that was not dropped.
    pub fn tables(&self) -> impl Iterator<Item = &Rc<Table>> {
        self.entries.iter().filter_map(|entry| match &entry.object {
            Object::Table(declared) if !entry.dropped => Some(&declared.table),
            _ => None,
        })
    }
}

pub fn not_a_table(name: &Name) -> ConfigError {
    ConfigError::new(format!(
        "`{}` is a view, and a table is needed here",
        name.text
    ))
    .at(name.span.clone())
}

impl Planner {
    pub fn create_table(
        &mut self,
        header: &CreateHeader,
        definition: &TableDefinition,
    ) -> Result<(), ConfigError> {
        if !self.catalog.admits(header)? {
            return Ok(());
        }
        let name = &header.name;
        let mut schema = match &definition.like {
            Some(clause) => like::merge(
                &self.catalog.table(&clause.base)?.schema,
                &definition.schema,
                &clause.rules,
            )?,
            None => definition.schema.clone(),
        };
        let rows = definition
            .query
            .as_ref()
            .map(|query| self.query(query, &[]))
            .transpose()?;
        if let Some(rows) = &rows {
            let columns = super::insert::columns_for(rows, &name.span).into_iter();
            schema.columns = columns
                .map(|column| ColumnDefinition::Stored {
                    column,
                    is_virtual: false,
                })
                .collect();
        }
        let table = Table {
            comment: definition.comment.clone(),
            ..stored_table(name, &schema)?
        };
        let values = self.column_values(&schema, &table)?;
        self.spend(values.len() + schema.options.len(), &name.span)?;
        self.catalog.add(
            header,
            Object::Table(DeclaredTable {
                schema,
                table: Rc::new(table),
                values,
            }),
        );
        rows.map_or(Ok(()), |rows| self.write(rows, name, &[], &[]))
    }

    fn column_values(&self, schema: &Schema, table: &Table) -> Result<Vec<Value>, ConfigError> {
        let labels = labels(None, table.columns.iter().map(|column| column.name.clone()));
        let stored = table
            .columns
            .iter()
            .enumerate()
            .map(|(index, column)| Expr::column(index, column.ty.clone()));
        let values: Vec<Value> = stored.map(Value::from).collect();
        let scope = Scope {
            planner: self,
            labels: &labels,
            values: &values,
        };
        let mut stored = values.iter().cloned().map(Ok);
        let value = |column: &ColumnDefinition| match column {
            ColumnDefinition::Stored { .. } => stored.next(),
            ColumnDefinition::Computed(_, term) => Some(scope.value(term)),
        };
        schema.columns.iter().filter_map(value).collect()
    }

    pub fn create_view(
        &mut self,
        header: &CreateHeader,
        columns: &[Name],
        query: &Query,
    ) -> Result<(), ConfigError> {
        if self.catalog.admits(header)? {
            self.catalog.reads.clear();
            let rows = self.query(query, &[])?.renamed(&header.name, columns)?;
            let reads = std::mem::take(&mut self.catalog.reads);
            self.catalog.add(header, Object::View { rows, reads });
        }
        Ok(())
    }
}

/// The table without its computed columns.
fn stored_table(name: &Name, schema: &Schema) -> Result<Table, ConfigError> {
    check_count(schema.columns.len(), limits::COLUMNS, "columns", &name.span)?;
    let mut table = Table {
        name: name.text.clone(),
        span: name.span.clone(),
        ..Table::default()
    };
    table.options.clone_from(&schema.options);
    let mut names = HashSet::new();
    for definition in &schema.columns {
        if !names.insert(definition.name()) {
            let message = format!("the table has a column `{}` already", definition.name());
            return Err(ConfigError::new(message).at(definition.span()));
        }
        if let ColumnDefinition::Stored { column, .. } = definition {
            table.columns.push(column.clone());
        }
    }
    if table.columns.is_empty() {
        return Err(
            ConfigError::new(format!("the table `{}` has no stored column", name.text))
                .at(name.span.clone()),
        );
    }
    let position = |name| {
        find(
            "column",
            name,
            numbered(schema.columns.iter().map(ColumnDefinition::name)),
        )
    };
    schema.watermark.as_ref().map(position).transpose()?;
    for key in &schema.primary_key {
        let spelling = schema.columns[position(key)?].name();
        let index = table
            .columns
            .iter()
            .position(|column| column.name == spelling && column.metadata.is_none());
        let Some(index) = index.filter(|index| !table.primary_key.contains(index)) else {
            return Err(
                ConfigError::new("a primary key holds physical columns only, each once")
                    .at(key.span.clone()),
            );
        };
        table.columns[index].not_null = true;
        table.primary_key.push(index);
    }
    Ok(table)
}
