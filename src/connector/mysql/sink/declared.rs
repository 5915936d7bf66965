//! The table that a script declares, which is checked, created and altered at start.

use super::direct;
use super::options::{OnDuplicate, Settings};
use super::session::Session;
use super::table::{Migration, Schema, ServerInfo, Target};
use crate::error::ServiceError;

pub struct DeclaredTable<'a> {
    pub schema: &'a Schema,
    pub settings: &'a Settings,
}

impl DeclaredTable<'_> {
    pub fn describe(&self) -> Vec<String> {
        let Self { schema, settings } = self;
        let mut lines = vec![format!(
            "writes {} at {}",
            schema.name,
            settings.server.describe()
        )];
        lines.push(
            match settings.on_duplicate() {
                _ if schema.key.is_empty() && settings.is_exactly_once => {
                    "has no key: every row is inserted"
                }
                _ if schema.key.is_empty() => {
                    "has no key: every row is inserted, so a replay after a crash can repeat rows; \
                 to upsert, declare a PRIMARY KEY or set the option `primary-key`"
                }
                OnDuplicate::Overwrite => "upserts by its key",
                OnDuplicate::OverwriteUnlessNull => {
                    "upserts by its key; a NULL keeps the stored value (sink.all-replace)"
                }
                OnDuplicate::Ignore => "keeps the first row of each key",
                OnDuplicate::Refuse => "makes a dead letter of a row whose key is stored already",
            }
            .into(),
        );
        let timer = settings
            .buffering
            .interval
            .map(|interval| format!(", or after {interval:?}"))
            .unwrap_or_default();
        let route = if settings.direct.is_some() {
            " by direct load"
        } else {
            ""
        };
        lines.push(format!(
            "flushes{route} at {} rows{timer}",
            settings.buffering.rows
        ));
        lines.extend(
            schema
                .renames
                .iter()
                .map(|rename| format!("renames `{}` to `{}`", rename.old, rename.new)),
        );
        lines.extend(
            schema
                .create_statement(&ServerInfo::oceanbase())
                .lines()
                .map(String::from),
        );
        lines
    }

    /// Changes nothing, and returns lines for `check --connect`.
    pub async fn verify(&self, session: &mut Session) -> Result<Vec<String>, ServiceError> {
        let migration = self.rehearse(session).await?;
        let mut found = migration.notices.clone();
        if migration.statements.is_empty() {
            found.push(format!("{} fits the job", self.schema.name));
            found.extend(self.target(session, migration).await?.notices);
        } else {
            let statements = migration.statements.iter();
            found.extend(statements.map(|statement| format!("at start it will run: {statement}")));
        }
        Ok(found)
    }

    pub async fn open(&self, session: &mut Session) -> Result<Target, ServiceError> {
        let mut migration = self.rehearse(session).await?;
        if !migration.statements.is_empty() {
            migration = Migration::apply(
                &mut session.connection,
                &session.server_info,
                self.schema,
                self.settings,
            )
            .await?;
        }
        self.target(session, migration).await
    }

    /// Plans the DDL, and makes every check that can be made before it runs.
    async fn rehearse(&self, session: &mut Session) -> Result<Migration, ServiceError> {
        let Self { schema, settings } = self;
        let Session {
            connection,
            server_info,
            ..
        } = session;
        let migration = Migration::plan(connection, server_info, schema, settings).await?;
        if migration.statements.is_empty() {
            return Ok(migration);
        }
        if let Some(direct) = &settings.direct {
            let mut connection = direct.server.connect().await?;
            direct::check_server(&connection, &schema.name)?;
            if !migration.creates_table {
                direct::check_table(&mut connection, &schema.name, &migration.stored).await?;
            }
        }
        Target::new(
            server_info,
            schema,
            migration.stored.clone(),
            None,
            settings,
        )?;
        migration
            .rehearse(connection, server_info, schema, settings)
            .await?;
        Ok(migration)
    }

    /// For a table that needs no DDL.
    async fn target(
        &self,
        session: &mut Session,
        migration: Migration,
    ) -> Result<Target, ServiceError> {
        let Self { schema, settings } = self;
        let Session {
            connection,
            server_info,
            ..
        } = session;
        let target =
            Target::open(connection, server_info, schema, migration.stored, settings).await?;
        if let Some(direct) = &settings.direct {
            direct::probe(&mut direct.server.connect().await?, &target, direct).await?;
        }
        Ok(target)
    }
}
