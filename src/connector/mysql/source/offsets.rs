//! Shows and moves the stored position, for `enrichd offsets`.

use super::MySqlSource;
use super::binlog::{Coordinates, Event, Gtids};
use super::catalog::{Stage, Statement, Table, TableId};
use super::monitor::Margin;
use super::options::Start;
use super::server::SourceServer;
use super::start::locate;
use super::state::State;
use crate::connector::mysql::connection::executor;
use crate::error::ServiceError;
use crate::schema::tokens::tokens;

#[derive(Clone, Debug)]
pub enum Move {
    /// The tables keep their stages. [`Start::Initial`] has all of them copied anew.
    To(Start),
    /// Past one transaction.
    Next,
    Copy(TableId),
}

impl Move {
    /// `time` is what the text says as a time, in milliseconds since 1970.
    pub fn parse(text: &str, time: Option<i64>) -> Option<Self> {
        let start = match (text.to_ascii_lowercase().as_str(), text.split_once(':')) {
            _ if let Some(time) = time => Start::Time(time),
            ("next", _) => return Some(Self::Next),
            ("initial", _) => Start::Initial,
            ("earliest", _) => Start::Earliest,
            ("latest", _) => Start::Latest,
            (_, Some(("initial", table))) => {
                return table.to_owned().try_into().ok().map(Self::Copy);
            }
            (_, Some((file, offset))) if file.contains('.') => Start::At(Coordinates {
                file: file.into(),
                offset: offset.parse().ok()?,
            }),
            _ => Start::After(Gtids::parse(text).filter(|gtids| !gtids.is_empty())?),
        };
        Some(Self::To(start))
    }

    pub fn is_gtids(&self) -> bool {
        matches!(self, Self::To(Start::After(_)))
    }
}

impl MySqlSource {
    /// Makes the moves in their order, and returns lines that show the result.
    pub fn offsets(&self, moves: &[Move], takes_over: bool) -> Result<Vec<String>, ServiceError> {
        executor()?.block_on(async {
            let mut server = SourceServer::connect(&self.config).await?;
            let Some(stored) = self.keeper.read()? else {
                let line = format!(
                    "{}: none is stored, so scan.startup.mode applies",
                    self.keeper.describe()
                );
                return if moves.is_empty() {
                    Ok(vec![line])
                } else {
                    Err(ServiceError::Misconfigured(line))
                };
            };
            let mut state = State::from_stored(&stored.position)?;
            if takes_over || !moves.is_empty() {
                if !server.lock(&self.keeper.lock_name()).await? {
                    return Err(ServiceError::Misconfigured(
                        "the job is running; stop all its copies first".into(),
                    ));
                }
                if takes_over {
                    self.take_over(&server, &mut state, moves)?;
                } else {
                    self.check_owner(&mut server, &mut state).await?;
                }
                for wanted in moves {
                    self.make_move(&mut server, &mut state, wanted).await?;
                }
                self.keeper
                    .claim(Some(&stored), &state)?
                    .ok_or_else(|| self.keeper.taken_over())?;
            }
            self.show(&mut server, &state).await
        })
    }

    fn take_over(
        &self,
        server: &SourceServer<'_>,
        state: &mut State,
        moves: &[Move],
    ) -> Result<(), ServiceError> {
        let is_portable = state.progress.log.gtids.is_some() && server.has_gtids();
        let moves_away = moves.iter().any(|wanted| matches!(wanted, Move::To(_)));
        if state.registry.server != server.identity() && !is_portable && !moves_away {
            return Err(ServiceError::Misconfigured(
                "without GTIDs, one server's position means nothing on another; say where to go on with --to".into(),
            ));
        }
        let registry = state.registry.edit();
        registry.owner = self.owner.clone();
        registry.server = server.identity();
        Ok(())
    }

    async fn make_move(
        &self,
        server: &mut SourceServer<'_>,
        state: &mut State,
        wanted: &Move,
    ) -> Result<(), ServiceError> {
        match wanted {
            Move::To(Start::Initial) => {
                let clock = state.progress.clock;
                *state = self.first_state(server, &Start::Initial).await?;
                state.progress.clock = clock;
                let waiting = server
                    .tables()
                    .await?
                    .into_iter()
                    .map(|id| (id, Table::undefined(Stage::Waiting)));
                state.edit_catalog().tables.extend(waiting);
            }
            Move::To(start) => {
                state.progress.log = locate(server, start).await?;
                state.progress.rows_read.clear();
                state.progress.prepared = Default::default();
                for table in state.edit_catalog().tables.values_mut() {
                    table.definition = None;
                }
            }
            Move::Next => pass_transaction(server, state).await?,
            Move::Copy(table) if self.config.takes(table) => {
                state.progress.set_cursor(table, None);
                state
                    .edit_catalog()
                    .tables
                    .insert(table.clone(), Table::undefined(Stage::Waiting));
            }
            Move::Copy(table) => {
                return Err(ServiceError::Misconfigured(format!(
                    "the job does not read {table}"
                )));
            }
        }
        Ok(())
    }

    async fn show(
        &self,
        server: &mut SourceServer<'_>,
        state: &State,
    ) -> Result<Vec<String>, ServiceError> {
        let log = &state.progress.log;
        let files = server.files().await?;
        let mut lines = vec![
            self.keeper.describe(),
            format!("stored  {log}"),
            format!("latest  {}", server.latest().await?),
        ];
        match Margin::of(log, &files, server.retention()) {
            Some(Margin {
                lag_bytes,
                older_files,
                time_left,
            }) => {
                let expiry = time_left.map_or("never expires".to_owned(), |left| {
                    format!("expires in {} h at the soonest", left.as_secs() / 3600)
                });
                lines.push(format!("lag     {lag_bytes} bytes"));
                lines.push(format!(
                    "purge   its file {expiry}; older files: {older_files}"
                ));
            }
            None if log.at.file.is_empty() => {}
            None => lines.push("purge   the server has no such file".to_owned()),
        }
        for (label, stage) in [
            ("copied ", Stage::Following),
            ("copying", Stage::Copying),
            ("waiting", Stage::Waiting),
        ] {
            let tables = state
                .catalog()
                .tables
                .iter()
                .filter(|(_, table)| table.stage == stage);
            let names: Vec<_> = tables.map(|(id, _)| id.to_string()).collect();
            lines.extend((!names.is_empty()).then(|| format!("{label} {}", names.join(", "))));
        }
        if !self.owner.is_same_job(&state.registry.owner) {
            lines.push(format!(
                "It belongs to a different job ({}).",
                state.registry.owner
            ));
        }
        Ok(lines)
    }
}

async fn pass_transaction(
    server: &SourceServer<'_>,
    state: &mut State,
) -> Result<(), ServiceError> {
    let mut stream = server.stream(None, &state.progress.log).await?;
    while let Some(step) = stream.next().await? {
        if let Event::Query(query) = step.event()? {
            let tokens = tokens(&String::from_utf8_lossy(&query.sql));
            let database = String::from_utf8_lossy(query.database);
            let statement = Statement::parse(&tokens, server.names(&database));
            let concerned = state
                .edit_catalog()
                .tables
                .iter_mut()
                .filter(|(id, _)| statement.concerns(id));
            concerned.for_each(|(_, table)| table.definition = None);
        }
        if let Some(end) = step.end.filter(|_| step.transaction.is_some()) {
            state.progress.log = end;
            state.progress.rows_read.clear();
            return Ok(());
        }
    }
    Err(ServiceError::Misconfigured(
        "the log has no transaction after the stored position".into(),
    ))
}
