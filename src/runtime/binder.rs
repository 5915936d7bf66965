//! Binds a source's branches to their sinks, once for each schema, and passes schema changes on.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::encode::BoundSink;
use super::program::Program;
use crate::delivery::Batch;
use crate::error::ServiceError;
use crate::format::{DiscoveredSchema, Run};
use crate::plan::{TableTransform, TransformRule};
use crate::schema::{
    Behavior, ChangeKind, Destination, Effect, EventOrigin, Evolution, SchemaChange, SourceTable,
    Statement, TableChange,
};
use crate::settings::ConfigError;
use crate::sink::Binding;
use crate::value::RecordError;
use crate::{sql, telemetry};

/// What is done with the rows of one schema.
pub struct BoundSchema {
    /// A pipeline's rule for their table. It takes the place of the steps that a script's branch has.
    pub transform: Option<TableTransform>,
    /// For each of the source's branches, a sink for each of its destinations.
    pub branches: Vec<Vec<BoundSink>>,
}

#[derive(Clone)]
pub enum Bound {
    Ready(Rc<BoundSchema>),
    Wait(SchemaWait),
    Refused(RecordError),
}

/// Why rows cannot be bound yet, and for how long they may wait.
#[derive(Clone)]
pub struct SchemaWait {
    pub reason: String,
    pub timeout: Duration,
    /// Whether the DDL may be behind the rows, in their own partition.
    pub ddl_may_follow: bool,
}

type KnownSchema = (Option<Weak<DiscoveredSchema>>, Bound);

/// One worker's.
pub struct Binder<'a> {
    program: &'a Program,
    /// By source and by the address of the discovered schema, which the weak pointer keeps from being used again.
    known: RefCell<HashMap<(usize, usize), KnownSchema>>,
}

impl<'a> Binder<'a> {
    pub fn new(program: &'a Program) -> Self {
        Self {
            program,
            known: RefCell::default(),
        }
    }

    /// `run` has rows of the plan's source `source`, from `batch`.
    pub async fn bind(
        &self,
        source: usize,
        run: &Run,
        batch: &Batch,
    ) -> Result<Bound, ServiceError> {
        let address = run
            .discovered
            .as_ref()
            .map_or(0, |schema| Arc::as_ptr(schema).addr());
        if let Some((_, bound)) = self.known.borrow().get(&(source, address)) {
            return Ok(bound.clone());
        }
        let bound = Box::pin(self.ask_sinks(source, run, batch)).await?;
        if !matches!(bound, Bound::Wait(_)) {
            let mut known = self.known.borrow_mut();
            // The decoder forgets its schemas when there are too many.
            known.retain(|_, (schema, _)| {
                schema
                    .as_ref()
                    .is_none_or(|schema| schema.strong_count() > 0)
            });
            known.insert(
                (source, address),
                (run.discovered.as_ref().map(Arc::downgrade), bound.clone()),
            );
        }
        Ok(bound)
    }

    async fn ask_sinks(
        &self,
        source: usize,
        run: &Run,
        batch: &Batch,
    ) -> Result<Bound, ServiceError> {
        let Program { plan, sinks, .. } = self.program;
        let record = run.first_record().unwrap_or_default();
        let discovered = run.discovered.as_deref();
        let origin = discovered.map(|found| {
            self.origin(
                &found.table,
                found.ddl_topic.as_deref(),
                run.time_of(0),
                batch,
                record,
            )
        });
        let destinations = discovered.map_or_else(
            || vec![Destination::default()],
            |found| self.destinations(source, &found.table),
        );
        let transform = match discovered {
            Some(found) => self.compile(source, found)?,
            None => None,
        };
        let found_schema = (transform.as_ref().map(|transform| &transform.schema))
            .or(discovered.map(|found| &found.schema));
        let mut branches = Vec::new();
        for branch in &plan.sources[source].branches {
            let sink = &sinks[branch.sink];
            let schema =
                found_schema.map_or_else(|| plan.sinks[branch.sink].schema(), Clone::clone);
            let mut bound = Vec::new();
            for to in &destinations {
                match self
                    .program
                    .bind_retry
                    .run(|| sink.bind(to, &schema, origin.as_ref()))
                    .await?
                {
                    Binding::Ready(encoder) => {
                        let table = discovered.map_or_else(
                            || plan.sinks[branch.sink].name.clone(),
                            |found| found.table.to_string(),
                        );
                        let mut to = BoundSink::new(table, &schema, sink.changes(), encoder);
                        to.finds_by_values =
                            transform.as_ref().is_none_or(TableTransform::is_repeatable);
                        bound.push(to);
                    }
                    Binding::Refused(error) => return Ok(Bound::Refused(error)),
                    Binding::Wait(reason) => {
                        let discovery = plan.sources[source].discovery.as_ref();
                        return Ok(Bound::Wait(SchemaWait {
                            reason,
                            timeout: discovery.map_or(Duration::ZERO, |discovery| {
                                discovery.schema_change_timeout
                            }),
                            ddl_may_follow: self.program.decoders[source]
                                .carries_ddl(&batch.lease(record).partition),
                        }));
                    }
                }
            }
            branches.push(bound);
        }
        Ok(Bound::Ready(Rc::new(BoundSchema {
            transform,
            branches,
        })))
    }

    fn compile(
        &self,
        source: usize,
        found: &DiscoveredSchema,
    ) -> Result<Option<TableTransform>, ServiceError> {
        let rule = self.transform_of(source, &found.table);
        let compiled = rule.map(|rule| sql::compile_transform(rule, &found.table, &found.schema));
        (compiled.transpose()).map_err(|error| misfit(&found.table, error))
    }

    /// What the statement does to each table that is written, in turn.
    fn effects(&self, source: usize, change: &SchemaChange) -> Result<Vec<Effect>, ServiceError> {
        let Some(discovery) = &self.program.plan.sources[source].discovery else {
            return Ok(Vec::new());
        };
        let mut effects = change.effects(&discovery.tables, &discovery.routes);
        for Effect { table, change, .. } in &mut effects {
            if let Some(rule) = discovery.transform_of(table)
                && let TableChange::Alter(changes) | TableChange::AlterShadow(changes) = change
            {
                *changes =
                    sql::project_changes(rule, changes).map_err(|error| misfit(table, error))?;
            }
        }
        Ok(effects)
    }

    fn evolution(&self) -> &Evolution {
        &self.program.plan.sinks[0].evolution
    }

    /// Applies a change that `record` holds, and reports what is withheld of it.
    /// Returns each sink that passes it on, with the row that stands for it there.
    pub async fn follow(
        &self,
        source: usize,
        change: &SchemaChange,
        time: i64,
        batch: &Batch,
        record: u32,
    ) -> Result<Vec<(usize, Vec<u8>)>, ServiceError> {
        self.alter(source, change, time, batch, record).await?;
        let effects = self.effects(source, change)?;
        let statements = self.encode_statements(source, change, &effects, time);
        if !statements.is_empty() {
            return Ok(statements);
        }
        let withhold = |table: &SourceTable, statement: &str| {
            tracing::warn!(%table, "the source's {statement} on {table} is not applied");
            telemetry::counter(
                "schema_changes_withheld",
                "Schema changes that were not applied",
                &[],
            )
            .inc();
        };
        if let Statement::Withheld(statement) = change.statement {
            withhold(&change.table, statement);
        }
        for Effect { table, change, .. } in effects {
            for (_, statement) in change
                .kinds()
                .iter()
                .filter(|(kind, _)| !self.evolution().applies(*kind))
            {
                withhold(&table, statement);
            }
        }
        Ok(statements)
    }

    fn encode_statements(
        &self,
        source: usize,
        change: &SchemaChange,
        effects: &[Effect],
        time: i64,
    ) -> Vec<(usize, Vec<u8>)> {
        let mut statements = Vec::new();
        let Some(change) = &change.as_projected(effects) else {
            return statements;
        };
        for branch in &self.program.plan.sources[source].branches {
            for to in &self.destinations(source, &change.table) {
                let body = self.program.sinks[branch.sink].encode_statement(to, change, time);
                statements.extend(body.map(|body| (branch.sink, body)));
            }
        }
        statements
    }

    /// Gives a statement to the sinks. Doing so again changes nothing.
    pub async fn alter(
        &self,
        source: usize,
        change: &SchemaChange,
        time: i64,
        batch: &Batch,
        record: u32,
    ) -> Result<(), ServiceError> {
        for (number, effect) in self.effects(source, change)?.iter().enumerate() {
            let table = &effect.table;
            let is_change = |(kind, _): &(ChangeKind, String)| *kind != ChangeKind::CreateTable;
            match (
                self.evolution().behavior,
                effect.change.kinds().into_iter().find(is_change),
            ) {
                (Behavior::Exception, Some((_, statement))) => {
                    return Err(ServiceError::Misconfigured(format!(
                        "the source has run {statement} on {table}, and `schema.change.behavior` is exception"
                    )));
                }
                (Behavior::Exception | Behavior::Ignore, _) => continue,
                _ => {}
            }
            let origin = self.origin(table, None, time, batch, record);
            let id = change.id(number, &origin);
            for branch in &self.program.plan.sources[source].branches {
                let sink = &self.program.sinks[branch.sink];
                let alter = || sink.alter(&effect.to, &effect.change, &id, &origin);
                self.program.bind_retry.run(alter).await?;
            }
        }
        Ok(())
    }

    fn destinations(&self, source: usize, table: &SourceTable) -> Vec<Destination> {
        let discovery = self.program.plan.sources[source].discovery.as_ref();
        discovery.map_or_else(Vec::new, |discovery| discovery.routes.destinations(table))
    }

    fn transform_of(&self, source: usize, table: &SourceTable) -> Option<&TransformRule> {
        let discovery = self.program.plan.sources[source].discovery.as_ref();
        discovery?.transform_of(table)
    }

    fn origin(
        &self,
        table: &SourceTable,
        ddl_topic: Option<&str>,
        time: i64,
        batch: &Batch,
        record: u32,
    ) -> EventOrigin {
        EventOrigin {
            source: table.to_string(),
            partition: batch.lease(record).partition.to_string(),
            offset: batch.record(record).offset,
            time,
            has_ddl_topic: ddl_topic.is_some(),
            sends_ddl: ddl_topic
                .is_none_or(|topic| !topic.is_empty() && self.program.reads_topic(topic)),
        }
    }
}

/// A transform that does not fit a table is a fault of the job, and never of a record.
fn misfit(table: &SourceTable, error: ConfigError) -> ServiceError {
    let help = error
        .help
        .map(|help| format!("; {help}"))
        .unwrap_or_default();
    ServiceError::Misconfigured(format!("the transform of {table}: {}{help}", error.message))
}
