//! The marks' table and its statements. `docs/delivery.md` describes the format.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use mysql_async::prelude::FromRow;

use crate::connector::mysql::connection::{Connection, executor};
use crate::connector::mysql::error::{Error, OVERFLOW};
use crate::connector::mysql::quote::{self, TableName};
use crate::connector::mysql::sink::options::{MARKS_NAME, MARKS_TABLE, Settings};
use crate::connector::mysql::sink::session::Session;
use crate::connector::mysql::sink::table::{Keys, Migration, Schema, ServerInfo, Target};
use crate::delivery::{PartitionId, SourcePosition};
use crate::error::ServiceError;
use crate::schema::{Additions, Column};
use crate::settings::{ConfigError, Options};
use crate::sink::{MarkStore, Marks, PositionMark, PositionStore};
use crate::value::Type;

const COLUMNS: &str =
    "consumer_group, target, topic_id, partition_number, topic, next_offset, previous_offset";
const PLACE: &str = "log_position";
const SCHEMAS: &str = "log_schemas";
const SET: &str = "next_offset=VALUES(next_offset)";
/// The most characters of a group's name, and of a target's.
const MAX_NAME: usize = 255;
/// Stands in `previous_offset` for no mark.
const NO_OFFSET: i64 = -1;
/// The source waits for these statements, and must go on serving its group.
const STORE_TIMEOUT: Duration = Duration::from_secs(15);

/// One sink's rows in a table that any number of jobs and sinks may share.
#[derive(Clone)]
pub struct MarksTable {
    name: TableName,
    target: String,
    settings: Settings,
}

/// A mark's way in one transaction.
pub struct Advance<'a> {
    pub id: &'a PartitionId,
    /// The offset that the table must hold, or None if it must hold no mark.
    pub from: Option<i64>,
    pub to: i64,
    /// For a database's log, which is then the only partition: the place, and the schemas if they are new.
    pub position: Option<(&'a str, Option<&'a str>)>,
}

impl MarksTable {
    /// `written` is the sink's table, if it has only one.
    pub fn configure(
        options: &Options,
        settings: &Settings,
        database: Option<&str>,
        written: Option<&TableName>,
    ) -> Result<Self, ConfigError> {
        let table = options.get::<String>(&MARKS_TABLE)?;
        let name = TableName::parse(table.trim(), database).ok_or_else(|| {
            options
                .error(&MARKS_TABLE, "exactly-once needs a database for its marks")
                .help(format!("set `{}` to DATABASE.{table}", MARKS_TABLE.name))
        })?;
        // Most servers ignore the letter case of these names, so a job may come to spell them differently.
        let plain = |name: &TableName| format!("{}.{}", name.database, name.table).to_lowercase();
        if written.is_some_and(|written| plain(written) == plain(&name)) {
            return Err(options.error(
                &MARKS_TABLE,
                format!("{name} cannot hold both rows and marks"),
            ));
        }
        let target = match options.maybe::<String>(&MARKS_NAME)? {
            Some(target) => target,
            None => written.map_or("*".to_owned(), plain),
        };
        if target.chars().count() > MAX_NAME {
            let message = format!(
                "`{}` may have {MAX_NAME} characters at most",
                MARKS_NAME.name
            );
            return Err(options.error(&MARKS_NAME, message));
        }
        Ok(Self {
            name,
            target,
            settings: settings.for_own_table(),
        })
    }

    pub fn is(&self, table: &TableName) -> bool {
        self.name.to_string().to_lowercase() == table.to_string().to_lowercase()
    }

    fn schema(&self) -> Schema {
        let columns = [
            ("consumer_group", Type::Varchar(MAX_NAME as u32)),
            ("target", Type::Varchar(MAX_NAME as u32)),
            ("topic_id", Type::Varchar(64)),
            ("partition_number", Type::Int),
            ("topic", Type::Varchar(255)),
            ("next_offset", Type::BigInt),
            ("previous_offset", Type::BigInt),
        ];
        let column = |(name, ty)| Column {
            not_null: true,
            ..Column::new(name, ty)
        };
        let of_logs = [PLACE, SCHEMAS].map(|name| Column::new(name, Type::STRING));
        Schema {
            name: self.name.clone(),
            columns: columns.map(column).into_iter().chain(of_logs).collect(),
            key: vec![0, 1, 2, 3],
            comment: Some("How far enrichd has written. Move it with enrichd offsets.".into()),
            omitted: Vec::new(),
            fills: Vec::new(),
            watched: Vec::new(),
            renames: Vec::new(),
            additions: Additions::Any,
        }
    }

    /// Lines for `check`.
    pub fn describe(&self) -> Vec<String> {
        let mut lines = vec![format!(
            "keeps its marks as `{}` in {}, where it needs SELECT, INSERT and UPDATE",
            self.target, self.name
        )];
        let create = self.schema().create_statement(&ServerInfo::oceanbase());
        lines.extend(create.lines().map(String::from));
        lines
    }

    /// Finds all that [`Self::open`] would refuse, changes nothing, and returns lines for `check --connect`.
    pub async fn verify(&self, session: &mut Session) -> Result<Vec<String>, ServiceError> {
        let Session {
            connection,
            server_info,
            ..
        } = session;
        let schema = self.schema();
        let verified = async {
            let migration =
                Migration::plan(connection, server_info, &schema, &self.settings).await?;
            if migration.statements.is_empty() {
                self.check(connection, server_info, migration).await?;
                return Ok(vec![format!("{} can hold the marks", self.name)]);
            }
            migration
                .rehearse(connection, server_info, &schema, &self.settings)
                .await?;
            let line = |statement| format!("at start it will run: {statement}");
            Ok(migration.statements.iter().map(line).collect())
        };
        verified.await.map_err(|error| self.explain(error))
    }

    /// Creates the table if it is missing.
    pub async fn open(&self, session: &mut Session) -> Result<(), ServiceError> {
        let Session {
            connection,
            server_info,
            ..
        } = session;
        let migration =
            Migration::apply(connection, server_info, &self.schema(), &self.settings).await?;
        self.check(connection, server_info, migration).await
    }

    async fn check(
        &self,
        connection: &mut Connection,
        server_info: &ServerInfo,
        migration: Migration,
    ) -> Result<(), ServiceError> {
        let schema = self.schema();
        let target = Target::open(
            connection,
            server_info,
            &schema,
            migration.stored,
            &self.settings,
        )
        .await?;
        if target.keys != Keys::Exact {
            return Err(ServiceError::Misconfigured(format!(
                "the key of {} takes different names for equal; create it as: {}",
                self.name,
                schema.create_statement(server_info)
            )));
        }
        let read_nothing = format!("SELECT {COLUMNS} FROM {} LIMIT 0", self.name);
        Ok(connection.execute(read_nothing).await?)
    }

    /// A login without privileges on the table cannot even learn that it is missing.
    fn explain(&self, error: ServiceError) -> ServiceError {
        match error {
            ServiceError::Misconfigured(cause) if cause.ends_with("(error 1142)") => {
                ServiceError::Misconfigured(format!(
                    "{cause}; exactly-once needs SELECT, INSERT and UPDATE on {}, whose DDL `enrichd check` shows",
                    self.name
                ))
            }
            other => other,
        }
    }

    /// The marks that these partitions have. It waits for any transaction that is moving one, such as a commit whose
    /// answer was lost, and no replica answers it.
    pub async fn select_settled(
        &self,
        connection: &mut Connection,
        partitions: &[PartitionId],
    ) -> Result<Marks, Error> {
        self.select(connection, partitions, " FOR UPDATE").await
    }

    async fn select(
        &self,
        connection: &mut Connection,
        partitions: &[PartitionId],
        locking: &str,
    ) -> Result<Marks, Error> {
        let mut marks = Marks::new();
        let topics: BTreeSet<_> = partitions
            .iter()
            .map(|id| (&id.group, &id.topic_id))
            .collect();
        for (group, topic_id) in topics {
            if group.chars().count() > MAX_NAME {
                let cause = format!("`properties.group.id` may have {MAX_NAME} characters at most");
                return Err(ServiceError::Misconfigured(cause).into());
            }
            let wanted: Vec<_> = partitions
                .iter()
                .filter(|id| (&id.group, &id.topic_id) == (group, topic_id))
                .collect();
            let numbers: Vec<_> = wanted
                .iter()
                .map(|id| id.partition.number.to_string())
                .collect();
            let select = format!(
                "SELECT partition_number, next_offset FROM {} WHERE consumer_group = {} \
                 AND target = {} AND topic_id = {} AND partition_number IN ({}){locking}",
                self.name,
                quote::text(group),
                quote::text(&self.target),
                quote::text(topic_id),
                numbers.join(",")
            );
            let rows = connection.query::<(i32, i64)>(&select).await?;
            let offsets = BTreeMap::from_iter(rows);
            for id in wanted {
                marks.extend(
                    offsets
                        .get(&id.partition.number)
                        .map(|offset| (id.clone(), *offset)),
                );
            }
        }
        Ok(marks)
    }

    /// Compares and sets in one statement, which locks the marks until the transaction ends.
    /// False, with none of them moved, if one is not where it was thought to be.
    pub async fn advance(
        &self,
        connection: &mut Connection,
        advances: &[Advance<'_>],
    ) -> Result<bool, Error> {
        // An expression has no other way to raise an error than an overflow.
        let compare = "previous_offset=IF(~0+(next_offset<>VALUES(previous_offset)),VALUES(previous_offset),NULL)";
        match connection
            .execute(self.upsert(advances, &format!("{compare},{SET}")))
            .await
        {
            Err(error) if error.code == Some(OVERFLOW) => Ok(false),
            moved => moved.map(|()| true),
        }
    }

    fn upsert(&self, advances: &[Advance<'_>], assignments: &str) -> String {
        let mut columns = COLUMNS.to_owned();
        let mut values = String::new();
        let mut assignments = assignments.to_owned();
        if let [
            Advance {
                position: Some((place, schemas)),
                ..
            },
        ] = advances
        {
            for (column, text) in [(PLACE, place)]
                .into_iter()
                .chain(schemas.iter().map(|text| (SCHEMAS, text)))
            {
                columns += &format!(", {column}");
                values += &format!(",{}", quote::text(text));
                assignments += &format!(",{column}=VALUES({column})");
            }
        }
        let row = |Advance { id, from, to, .. }: &Advance<'_>| {
            format!(
                "({},{},{},{},{},{to},{}{values})",
                quote::text(&id.group),
                quote::text(&self.target),
                quote::text(&id.topic_id),
                id.partition.number,
                quote::text(&id.partition.topic),
                from.unwrap_or(NO_OFFSET),
            )
        };
        let rows: Vec<_> = advances.iter().map(row).collect();
        format!(
            "INSERT INTO {} ({columns}) VALUES {} ON DUPLICATE KEY UPDATE {assignments}",
            self.name,
            rows.join(",")
        )
    }

    fn store(&self, marks: &Marks, assignments: &str) -> Result<(), ServiceError> {
        if marks.is_empty() {
            return Ok(());
        }
        let advance = |(id, mark): (_, &i64)| Advance {
            id,
            from: None,
            to: *mark,
            position: None,
        };
        let advances: Vec<_> = marks.iter().map(advance).collect();
        let statement = self.upsert(&advances, assignments);
        self.with_connection(async |connection| connection.execute(statement).await)
    }

    /// Of the marks of logs. `condition` starts with AND.
    fn select_logs<T: FromRow>(
        &self,
        columns: &str,
        condition: &str,
    ) -> Result<Vec<T>, ServiceError> {
        let select = format!(
            "SELECT {columns} FROM {} WHERE target = {} AND topic_id = '{}'{condition}",
            self.name,
            quote::text(&self.target),
            PartitionId::LOG
        );
        self.with_connection(async |connection| match connection.query(&select).await {
            Err(error) if error.is_missing_table() => Ok(Vec::new()),
            rows => rows,
        })
    }

    fn with_connection<T>(
        &self,
        work: impl AsyncFnOnce(&mut Connection) -> Result<T, Error>,
    ) -> Result<T, ServiceError> {
        executor()?.block_on(async {
            let mut connection = self.settings.server.connect().await?;
            connection.timeout = connection.timeout.min(STORE_TIMEOUT);
            let done = work(&mut connection).await;
            let answer = done.map_err(|error| self.explain(error.in_service()))?;
            // MySQL counts a connection that only closes as aborted.
            let _ = connection.raw.disconnect().await;
            Ok(answer)
        })
    }
}

impl MarkStore for MarksTable {
    fn name(&self) -> String {
        format!(
            "`{}` in {}",
            self.target,
            self.name.to_string().to_lowercase()
        )
    }

    fn read(&self, partitions: &[PartitionId]) -> Result<Marks, ServiceError> {
        if partitions.is_empty() {
            return Ok(Marks::new());
        }
        self.with_connection(async |connection| {
            match self.select(connection, partitions, "").await {
                Err(error) if error.is_missing_table() => Ok(Marks::new()),
                marks => marks,
            }
        })
    }

    fn add(&self, marks: &Marks) -> Result<(), ServiceError> {
        self.store(marks, "next_offset=next_offset")
    }

    fn replace(&self, marks: &Marks) -> Result<(), ServiceError> {
        self.store(marks, &format!("previous_offset=next_offset,{SET}"))
    }
}

impl PositionStore for MarksTable {
    fn location(&self) -> String {
        let hosts = self.settings.server.url.hosts.iter();
        let hosts: Vec<_> = hosts.map(|(host, port)| format!("{host}:{port}")).collect();
        let table = self.name.to_string().to_lowercase();
        format!("{table} at {}, for `{}`", hosts.join(","), self.target)
    }

    fn read(&self, name: &str) -> Result<Option<PositionMark>, ServiceError> {
        let columns = format!("next_offset, {PLACE}, {SCHEMAS}");
        let rows = self.select_logs(
            &columns,
            &format!(" AND consumer_group = {}", quote::text(name)),
        )?;
        let mark = |(offset, place, schemas): (_, _, String)| PositionMark {
            offset,
            position: SourcePosition {
                place,
                schemas: schemas.into(),
            },
        };
        Ok(rows.into_iter().next().map(mark))
    }

    fn offset(&self, name: &str) -> Result<Option<i64>, ServiceError> {
        Ok(MarkStore::read(self, &[PartitionId::of_log(name)])?
            .into_values()
            .next())
    }

    fn names(&self) -> Result<Vec<String>, ServiceError> {
        self.select_logs("consumer_group", "")
    }

    fn swap(&self, name: &str, from: Option<i64>, to: &PositionMark) -> Result<bool, ServiceError> {
        let advance = Advance {
            id: &PartitionId::of_log(name),
            from,
            to: to.offset,
            position: Some((&to.position.place, Some(&to.position.schemas))),
        };
        self.with_connection(async |connection| self.advance(connection, &[advance]).await)
    }
}
