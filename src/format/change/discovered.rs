//! The tables of a stream that nothing declares, known by the types and keys that their events state.

use std::sync::Arc;

use super::event::{Action, Event, Producer, is_present, text};
use super::layout::RowLayout;
use super::memo::Memo;
use super::{column_types, columns};
use crate::format::decoded::DiscoveredSchema;
use crate::format::json::{JsonReader, Leniency, scan};
use crate::schema::{ColumnChange, SchemaChange, Statement, TableFilter, TableSchema};
use crate::value::RecordError;
use crate::value::name;

#[derive(Debug)]
pub struct DiscoveredTables {
    producer: Producer,
    filter: TableFilter,
    /// None for a table that is left out.
    layouts: Memo<Option<Arc<RowLayout>>>,
}

impl DiscoveredTables {
    pub fn new(producer: Producer, filter: TableFilter) -> Self {
        Self {
            producer,
            filter,
            layouts: Memo::new(),
        }
    }

    /// None if the event's table is left out.
    pub fn layout(
        &self,
        event: &Event<'_>,
        record_key: Option<&[u8]>,
    ) -> Result<Option<Arc<RowLayout>>, RecordError> {
        let key = self
            .key_names(event, record_key)
            .map_err(|error| error.within("its key"))?;
        let identity = [
            event.database,
            event.namespace,
            event.table,
            event.types,
            event.column_types,
            &key,
        ];
        self.layouts.get(&identity, || {
            let table = event.source_table()?;
            if !self.filter.takes(&table) {
                if self.filter.matches(&table) {
                    tracing::warn!(%table, "it is left out, as an online schema change's table; to read it, name it in `tables`");
                }
                return Ok(None);
            }
            let layout = self
                .discover(event, &key)
                .map_err(|error| error.within(format_args!("table {table}")))?;
            Ok(Some(Arc::new(layout)))
        })
    }

    /// What an event without rows did. None if its table is left out.
    pub fn schema_change(&self, event: &Event<'_>) -> Result<Option<SchemaChange>, RecordError> {
        let mut table = event.source_table()?;
        let sql = text(event.sql)?.into_owned();
        let mut statement = match event.action {
            Action::Truncate => Statement::Truncate,
            // Debezium starts a snapshot by dropping and creating each table, which the source has not done.
            _ if event.is_of_snapshot() => Statement::Other,
            _ => Statement::parse(&sql),
        };
        // A pipeline that writes Canal's format states its own types, and keeps a TIMESTAMP's zone.
        if self.producer == Producer::Canal && !is_present(event.column_types) {
            for change in statement.column_changes() {
                if let ColumnChange::Add { ty, .. } | ColumnChange::Modify { ty, .. } = change {
                    *ty = ty.clone().on_wall_clock();
                }
            }
        }
        // A server that folds names has them in lower case in its rows, and as they were typed in its statements.
        if !self.filter.matches(&table) && self.filter.shadow(&table).is_none() {
            table.name = table.name.to_lowercase();
        }
        let altered = self.filter.shadow(&table).map(|shadow| shadow.of);
        let is_taken = match statement {
            Statement::Rename(..) => true,
            Statement::Withheld(_) if table.name.is_empty() => true,
            _ => self.filter.takes(altered.as_ref().unwrap_or(&table)),
        };
        Ok(is_taken.then_some(SchemaChange {
            table,
            statement,
            sql,
        }))
    }

    /// The key's columns, each followed by NUL, which no name holds.
    fn key_names(
        &self,
        event: &Event<'_>,
        record_key: Option<&[u8]>,
    ) -> Result<String, RecordError> {
        let mut names = String::new();
        let mut add = |name: &str| names.extend([name, "\0"]);
        match (self.producer, record_key) {
            _ if is_present(event.key_names) => {
                scan::elements(event.key_names, |name| text(name).map(|name| add(&name)))?;
            }
            (Producer::Debezium, Some(key)) if is_present(JsonReader::text(key)?) => {
                let key = JsonReader::text(key)?;
                if !key.starts_with('{') {
                    return Err(RecordError::malformed(
                        "it is not a JSON object; set key.converter=org.apache.kafka.connect.json.JsonConverter",
                    ));
                }
                let [schema, payload] = scan::pick(key, ["schema", "payload"])?;
                let has_schema = !schema.is_empty() && payload.starts_with('{');
                scan::members(if has_schema { payload } else { key }, |name, _| {
                    // A topic that tables share has this in its keys, to keep them apart.
                    if name != "__dbz__physicalTableIdentifier" {
                        add(name);
                    }
                    Ok(())
                })?;
            }
            _ => {}
        }
        Ok(names)
    }

    fn discover(&self, event: &Event<'_>, key_names: &str) -> Result<RowLayout, RecordError> {
        let found = match (self.producer, is_present(event.types)) {
            _ if is_present(event.column_types) => column_types::read(event.column_types)?,
            (Producer::Canal, true) => columns::of_canal(event.types)?,
            (Producer::Debezium, true) => columns::of_debezium(event.types)?,
            (Producer::Canal, false) => {
                return Err(untyped("`mysqlType`", "use Canal's own flat messages"));
            }
            (Producer::Debezium, false) => {
                return Err(untyped("schema", "set value.converter.schemas.enable=true"));
            }
        };
        let table = event.source_table()?;
        if table.name.is_empty() || found.is_empty() {
            return Err(RecordError::malformed("it names no table, or no column"));
        }
        let fields: Vec<_> = found.iter().map(|column| column.column.field()).collect();
        let position =
            |name: &str| name::position(name, fields.iter().map(|field| field.name.as_str()));
        let key_column = |name| {
            position(name)
                .ok_or_else(|| RecordError::malformed(format!("its key `{name}` is not a column")))
        };
        let schema = TableSchema {
            columns: found.iter().map(|found| found.column.clone()).collect(),
            primary_key: key_names
                .split_terminator('\0')
                .map(key_column)
                .collect::<Result<_, _>>()?,
            comment: None,
        };
        let reader = JsonReader::new(&fields, Leniency::default())
            .encoded(|name, _| found[position(name)?].encoding);
        let labelled = found.into_iter().enumerate();
        Ok(RowLayout {
            discovered: Some(Arc::new(DiscoveredSchema {
                table,
                schema,
                ddl_topic: event.ddl_topic(),
            })),
            reader,
            labels: labelled
                .filter_map(|(position, column)| Some((position, column.labels?)))
                .collect(),
        })
    }
}

fn untyped(what: &str, remedy: &str) -> RecordError {
    RecordError::malformed(format!(
        "it has no {what}, from which a pipeline takes a table's types; {remedy}, or declare the table in a script"
    ))
}
