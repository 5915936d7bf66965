//! The runtime on its real threads, with a hand-built plan and connectors that misbehave on cue.

use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use enrichd::delivery::{
    Batcher, Checkpoint, MemoryLimits, Partition, Record, Shutdown, TablesOfTopic,
};
use enrichd::error::ServiceError;
use enrichd::expr::Expr;
use enrichd::format::{RecordDecoder, SOURCE_OPTIONS};
use enrichd::lookup::{
    self, Comparison, Lookup, LookupError, Mode, Policy, Session, TableInfo, TableRow, Visit,
};
use enrichd::plan::{self, Branch, Join, Plan, Step, Table};
use enrichd::runtime::{self, RunError, Runtime};
use enrichd::schema::{Column, Destination, EventOrigin, TableSchema};
use enrichd::settings::{OptionSet, Options, Origin, Setting};
use enrichd::sink::{
    Binding, Buffering, Changes, Chunk, Encoder, Outcome, Output, Refusal, Sink, Writer,
};
use enrichd::source::Source;
use enrichd::value::{Arena, Cell, RecordError, Row, Rows, Type, Zone};
use futures_util::future::LocalBoxFuture;

const PATIENCE: Duration = Duration::from_secs(60);

/// What has happened so far, in order.
#[derive(Clone, Default)]
struct Events(Arc<(Mutex<Vec<String>>, Condvar)>);

impl Events {
    fn add(&self, event: String) {
        self.0.0.lock().unwrap().push(event);
        self.0.1.notify_all();
    }

    fn wait_for(&self, event: &str) {
        let missing = |events: &mut Vec<String>| !events.iter().any(|seen| seen == event);
        let (_events, waited) = self
            .0
            .1
            .wait_timeout_while(self.0.0.lock().unwrap(), PATIENCE, missing)
            .unwrap();
        assert!(!waited.timed_out(), "no `{event}`");
    }

    fn starting(&self, prefix: &str) -> Vec<String> {
        self.0
            .0
            .lock()
            .unwrap()
            .iter()
            .filter_map(|event| Some(event.strip_prefix(prefix)?.to_owned()))
            .collect()
    }
}

/// Sends each batch once the lookup of the one before has begun. Offsets count in tens, so they have gaps.
struct Script(Vec<Vec<String>>, Events);

impl Source for Script {
    fn name(&self) -> &str {
        "script"
    }

    fn tables_of_topic(&self) -> TablesOfTopic {
        Arc::new(|_| vec![0])
    }

    fn run(self: Box<Self>, mut batcher: Batcher) -> Result<(), ServiceError> {
        let (Self(batches, events), mut offsets) = (*self, (0..).step_by(10));
        let slot = batcher.assign(
            Partition {
                topic: "t".into(),
                number: 0,
            },
            Checkpoint::at(0),
        );
        for batch in batches {
            for (payload, offset) in batch.iter().zip(&mut offsets) {
                batcher.push(
                    slot,
                    &Record {
                        offset,
                        payload: Some(payload.as_bytes()),
                        ..Record::default()
                    },
                );
            }
            batcher.dispatch();
            events.wait_for("asked 1");
        }
        assert!(batcher.drain(Instant::now() + PATIENCE));
        batcher
            .ledger()
            .lock()
            .unwrap()
            .committable()
            .for_each(|(_, checkpoint)| events.add(format!("commit {}", checkpoint.offset)));
        Ok(())
    }
}

/// Key `n` has the rows `10n` and `10n + 1`. The query for key 1 answers only after the one for key 3.
#[derive(Clone)]
struct Tags(TableInfo, Events);

impl lookup::Table for Tags {
    fn describe(&self, _: Mode) -> Vec<String> {
        Vec::new()
    }

    fn connect(&self) -> Result<Box<dyn Session>, LookupError> {
        Ok(Box::new(self.clone()))
    }
}

impl Session for Tags {
    fn info(&self) -> &TableInfo {
        &self.0
    }

    fn scan(&mut self, _: &mut Visit) -> Result<(), LookupError> {
        unreachable!("nothing is cached")
    }

    fn fetch(&mut self, keys: &Rows, arena: &Arena, visit: &mut Visit) -> Result<(), LookupError> {
        for key in keys.iter().map(|row| row.cells) {
            let &[Cell::Int(id)] = key else {
                unreachable!()
            };
            self.1.add(format!("asked {id}"));
            if id == 1 {
                self.1.wait_for("answered 3");
            }
            for tag in [id * 10, id * 10 + 1] {
                visit(TableRow {
                    key,
                    cells: Ok(&[Cell::Int(tag)]),
                    arena,
                })?;
            }
            self.1.add(format!("answered {id}"));
        }
        Ok(())
    }

    fn try_fetch(&mut self) -> Result<(), LookupError> {
        Ok(())
    }
}

/// Flushes only when forced to, and refuses the row `refuses`.
#[derive(Clone)]
struct Recorder {
    name: &'static str,
    refuses: &'static str,
    events: Events,
}

impl Output for Recorder {
    fn describe(&self) -> Vec<String> {
        Vec::new()
    }

    fn buffering(&self) -> Buffering {
        Buffering {
            rows: usize::MAX,
            interval: None,
            max_retries: 0,
        }
    }

    fn open(&self) -> LocalBoxFuture<'_, Result<Box<dyn Writer>, ServiceError>> {
        Box::pin(async { Ok(Box::new(self.clone()) as Box<dyn Writer>) })
    }
}

impl Sink for Recorder {
    fn changes(&self) -> Changes {
        Changes::Shown
    }

    fn bind<'a>(
        &'a self,
        _: &'a Destination,
        _: &'a TableSchema,
        _: Option<&'a EventOrigin>,
    ) -> LocalBoxFuture<'a, Result<Binding, ServiceError>> {
        Box::pin(async { Ok(Binding::Ready(Box::new(self.clone()))) })
    }
}

impl Encoder for Recorder {
    fn encode(&self, row: Row<'_>, _: &Arena, out: &mut Vec<u8>) -> Result<usize, RecordError> {
        out.extend(
            format!("{:?} {:?}", row.tag.kind, row.cells)
                .replace("Int(", "")
                .replace(')', "")
                .bytes(),
        );
        Ok(0)
    }
}

impl Writer for Recorder {
    fn write<'a>(
        &'a mut self,
        chunks: &'a [Chunk],
    ) -> LocalBoxFuture<'a, Result<Outcome, ServiceError>> {
        let rows = || {
            chunks
                .iter()
                .enumerate()
                .flat_map(|(index, chunk)| chunk.rows().map(move |row| (index, row)))
        };
        let outcome = match rows().find(|(_, row)| row.body == self.refuses.as_bytes()) {
            Some((chunk, row)) => Outcome::RolledBack(vec![Refusal {
                chunk,
                record: row.tag.record,
                error: RecordError::new("refused"),
            }]),
            None => {
                rows().for_each(|(_, row)| {
                    self.events.add(format!(
                        "{} {}",
                        self.name,
                        String::from_utf8_lossy(row.body)
                    ))
                });
                Outcome::Durable(Vec::new())
            }
        };
        Box::pin(std::future::ready(Ok(outcome)))
    }
}

fn table(name: &str, columns: &[&str]) -> Table {
    Table {
        name: name.into(),
        columns: columns
            .iter()
            .map(|name| Column::new(*name, Type::Int))
            .collect(),
        ..Table::default()
    }
}

/// Runs six changes in two batches into the sinks `joined` and `plain`. The fifth is a bad record.
fn run(joined_refuses: &'static str) -> (RunError, Events) {
    let events = Events::default();
    let join = Join {
        lookup: 0,
        keys: vec![Expr::column(0, Type::Int)],
        condition: None,
        outer: false,
        retry_on_miss: None,
    };
    let branches = vec![
        Branch {
            steps: vec![Step::Join(join)],
            sink: 0,
        },
        Branch {
            steps: Vec::new(),
            sink: 1,
        },
    ];
    let plan = Plan {
        sources: vec![plan::Source {
            table: table("changes", &["id"]),
            columns: vec![0],
            discovery: None,
            branches,
        }],
        lookups: vec![plan::Lookup {
            scans_once: false,
            table: table("tags", &["id", "tag"]),
            keys: vec![0],
            columns: vec![1],
        }],
        sinks: vec![table("joined", &["id", "tag"]), table("plain", &["id"])],
        ..Plan::default()
    };
    let format = Setting {
        key: "format".into(),
        value: "debezium-json".into(),
        origin: Origin::CommandLine,
    };
    let (options, _) = Options::resolve(
        String::new(),
        None,
        OptionSet {
            options: &[SOURCE_OPTIONS],
            no_effect: &[],
        },
        [format],
    )
    .unwrap();
    let insert = |id: &str| format!(r#"{{"op":"c","after":{{"id":{id}}}}}"#);
    let delete = r#"{"op":"d","before":{"id":1}}"#.to_owned();
    let batches = vec![
        vec![insert("1"), insert("2")],
        vec![insert("3"), delete, insert("4.5"), insert("6")],
    ];
    let tags = Tags(
        TableInfo {
            comparisons: vec![Comparison::Exact],
            ..TableInfo::default()
        },
        events.clone(),
    );
    let policy = Policy {
        mode: Mode::None,
        connections: 2,
        max_keys: 0,
        ttl: Duration::ZERO,
        miss_ttl: Duration::ZERO,
        ..Policy::load_once()
    };
    let sink = |name, refuses| {
        Box::new(Recorder {
            name,
            refuses,
            events: events.clone(),
        }) as Box<dyn Sink>
    };
    let job = Runtime {
        sources: vec![Box::new(Script(batches, events.clone()))],
        decoders: vec![RecordDecoder::configure(&plan.sources[0], &options, Zone::UTC).unwrap()],
        lookups: vec![Lookup::new(&plan.lookups[0], tags, policy)],
        sinks: vec![sink("joined", joined_refuses), sink("plain", "")],
        plan,
        dead_letters: None,
        transaction: None,
        workers: 1,
        memory: MemoryLimits::new(64 << 20, 1),
        outage_timeout: None,
        drops_null_rows: false,
    };
    let ended = runtime::executor()
        .unwrap()
        .block_on(job.run(Shutdown::new(PATIENCE), &Default::default()));
    (ended.unwrap_err(), events)
}

#[test]
fn rows_keep_their_order_and_exactly_the_prefix_before_a_bad_record_is_committed() {
    let (halt, events) = run("");
    assert!(
        halt.to_string()
            .starts_with("t[0] offset 40: column `id` INT cannot hold 9.9"),
        "{halt}"
    );
    assert_eq!(events.starting("answered ")[0], "3");
    let joined = [
        "[1, 10]", "[1, 11]", "[2, 20]", "[2, 21]", "[3, 30]", "[3, 31]",
    ]
    .map(|cells| format!("Insert {cells}"));
    assert_eq!(
        events.starting("joined "),
        [&joined[..], &["Delete [1, Null]".to_owned()]].concat()
    );
    assert_eq!(
        events.starting("plain "),
        ["Insert [1]", "Insert [2]", "Insert [3]", "Delete [1]"]
    );
    assert_eq!(events.starting("commit "), ["31"]);
}

#[test]
fn a_row_that_one_sink_refuses_holds_the_commit_back_whatever_the_other_wrote() {
    let (halt, events) = run("Insert [2, 21]");
    assert_eq!(halt.to_string(), "t[0] offset 10: refused");
    assert_eq!(
        events.starting("joined "),
        ["Insert [1, 10]", "Insert [1, 11]"]
    );
    assert_eq!(events.starting("commit "), ["1"]);
}
