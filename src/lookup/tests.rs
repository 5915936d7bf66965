//! The caches, over a table in memory that records what it is asked.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::error::ServiceError;
use crate::expr::Expr;
use crate::plan;
use crate::plan::{Environment, Join, RetryOnMiss};
use crate::schema::Column;
use crate::settings::{OptionSet, Options, Origin, Setting};
use crate::value::{
    Arena, BatchContext, Cell, Decimal, RowKind, RowTag, Rows, Timestamp, Type, Zone,
};

type Key = [Option<String>; 2];

#[derive(Clone, Default)]
struct Fake(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    rows: Vec<(Key, i64)>,
    /// How many keys each fetch had.
    fetches: Vec<usize>,
    logins: usize,
    refuses_logins: bool,
    outages: usize,
}

struct FakeSession(Fake, TableInfo);

impl Fake {
    fn with(rows: &[(&str, i64)]) -> Self {
        let fake = Self::default();
        fake.state().rows = rows
            .iter()
            .map(|(name, value)| (key(name), *value))
            .collect();
        fake
    }

    fn state(&self) -> std::sync::MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    async fn open(&self, options: &[(&str, &str)]) -> Result<Arc<Cache>, ServiceError> {
        Lookup::new(&planned(), self.clone(), policy(options))
            .open()
            .await
    }
}

fn planned() -> plan::Lookup {
    let table = plan::Table {
        columns: vec![Column::new("v", Type::BigInt)],
        ..plan::Table::default()
    };
    plan::Lookup {
        table,
        keys: Vec::new(),
        columns: vec![0],
        scans_once: false,
    }
}

async fn join_rows(
    cache: &Cache,
    join: &Join,
    rows: &Rows,
    work: &mut BatchContext,
) -> Result<Rows, ServiceError> {
    match cache.join(join, rows, work, false).await? {
        Joined::Rows(rows) => Ok(rows),
        Joined::Missed(_) => panic!("misses were not asked for"),
    }
}

impl Table for Fake {
    fn describe(&self, _: Mode) -> Vec<String> {
        Vec::new()
    }

    fn connect(&self) -> Result<Box<dyn Session>, LookupError> {
        self.state().logins += 1;
        if self.state().refuses_logins {
            return Err(ServiceError::Misconfigured("wrong password".into()).into());
        }
        let info = TableInfo {
            comparisons: vec![Comparison::Unpadded, Comparison::Exact],
            ..TableInfo::default()
        };
        Ok(Box::new(FakeSession(self.clone(), info)))
    }
}

impl Session for FakeSession {
    fn info(&self) -> &TableInfo {
        &self.1
    }

    fn scan(&mut self, visit: &mut Visit) -> Result<(), LookupError> {
        let mut state = self.0.state();
        let mut arena = Arena::default();
        for (key, value) in &state.rows {
            visit(TableRow {
                key: &cells(key, &mut arena),
                cells: Ok(&[Cell::Int(*value)]),
                arena: &arena,
            })?;
        }
        let Some(left) = state.outages.checked_sub(1) else {
            return Ok(());
        };
        state.outages = left;
        Err(ServiceError::Outage("cut after some rows".into()).into())
    }

    fn fetch(&mut self, keys: &Rows, _: &Arena, visit: &mut Visit) -> Result<(), LookupError> {
        self.0.state().fetches.push(keys.len());
        self.scan(visit)
    }

    fn try_fetch(&mut self) -> Result<(), LookupError> {
        Ok(())
    }
}

fn policy(options: &[(&str, &str)]) -> Policy {
    let option_set = OptionSet {
        options: &[&[super::options::CACHE_TYPE], super::options::OPTIONS],
        no_effect: &[],
    };
    let setting = |(key, value): &(&str, &str)| Setting {
        key: format!("lookup.{key}"),
        value: (*value).into(),
        origin: Origin::CommandLine,
    };
    let (options, unknown) =
        Options::resolve(String::new(), None, option_set, options.iter().map(setting)).unwrap();
    assert_eq!(unknown, []);
    let environment = Environment {
        zone: Zone::UTC,
        outage_timeout: None,
        has_dead_letters: false,
        prints_json: false,
        session_timeout: Duration::MAX,
    };
    Policy::read(&planned(), &options, &environment).unwrap()
}

fn key(name: &str) -> Key {
    [Some(name.to_owned()), Some(String::new())]
}

fn cells(key: &Key, arena: &mut Arena) -> [Cell; 2] {
    key.each_ref().map(|part| {
        part.as_ref()
            .map_or(Cell::Null, |text| arena.add_text(text))
    })
}

fn inner_join() -> Join {
    let keys = vec![Expr::column(0, Type::STRING), Expr::column(1, Type::STRING)];
    Join {
        lookup: 0,
        keys,
        condition: None,
        outer: false,
        retry_on_miss: None,
    }
}

fn batch(keys: &[Key], kind: RowKind) -> (Rows, BatchContext) {
    let mut rows = Rows::with_capacity(2, 0);
    let mut work = BatchContext::new(Arena::with_limit(0, 1 << 20));
    for (record, key) in (0..).zip(keys) {
        rows.push(RowTag { record, kind }, &cells(key, &mut work.arena));
    }
    (rows, work)
}

/// Each joined row's record and value.
async fn joined(cache: &Cache, join: &Join, keys: &[Key]) -> Result<Vec<(u32, i64)>, ServiceError> {
    let (rows, mut work) = batch(keys, RowKind::Insert);
    let value = |cell| {
        if let Cell::Int(value) = cell {
            value
        } else {
            panic!("{cell:?}")
        }
    };
    Ok(join_rows(cache, join, &rows, &mut work)
        .await?
        .iter()
        .map(|row| (row.tag.record, value(row.cells[2])))
        .collect())
}

async fn ask(cache: &Cache, names: &str) -> Vec<i64> {
    let keys: Vec<_> = names.split(' ').map(key).collect();
    joined(cache, &inner_join(), &keys)
        .await
        .unwrap()
        .into_iter()
        .map(|(_, value)| value)
        .collect()
}

fn any_key() -> impl Strategy<Value = Key> {
    prop::array::uniform2(prop::option::weighted(0.9, "[a_ ]{0,2}"))
}

fn add_cell(seed: &(u8, i128, String), arena: &mut Arena) -> Cell {
    let kind = seed.0;
    let wide = seed.1 >> (seed.0 / 2);
    let text = &seed.2;
    match kind % 12 {
        0 => Cell::Null,
        1 => Cell::Bool(wide < 0),
        2 => Cell::Int(wide as i64),
        3 => Cell::Float(wide as f32),
        4 => Cell::Double(wide as f64),
        5 => Cell::Decimal(Decimal::new(wide, kind % 39)),
        6 => arena.add_text(text),
        7 => arena.add_bytes(text.as_bytes()),
        8 => Cell::Date(wide as i32),
        9 => Cell::Time(i64::from(wide as u16) * if kind < 128 { 1_000_000_000 } else { 1 }),
        10 => Cell::Timestamp(Timestamp {
            seconds: wide as i64,
            nanos: wide as u32,
        }),
        _ => {
            let items =
                [kind / 2, kind / 3, 6].map(|kind| add_cell(&(kind, wide, text.clone()), arena));
            arena.add_list(items)
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_cell_comes_back_as_it_was_packed(seeds in prop::collection::vec(any::<(u8, i128, String)>(), 0..60)) {
        let mut arena = Arena::default();
let mut bytes = Vec::new();
        let cells: Vec<_> = seeds.iter().map(|seed| add_cell(seed, &mut arena)).collect();
        packed::pack(Ok(&cells), &arena, &mut bytes);
        let mut read = vec![Cell::Null; cells.len()];
        packed::unpack(&bytes, &mut read, &mut arena).unwrap();
        prop_assert!(cells.iter().zip(read).all(|(packed, read)| arena.equal(*packed, read)));
        prop_assert!(packed::rest(&bytes).is_empty());
    }

    #[test]
    fn the_three_modes_give_what_a_nested_loop_gives(
        table in prop::collection::vec(any_key(), 0..200),
        batches in prop::collection::vec(prop::collection::vec(any_key(), 0..60), 1..4),
    ) {
        let fake = Fake::default();
        fake.state().rows = table.iter().cloned().zip(0..).collect();
        let comparable = |key: &Key| Some((key[0].as_ref()?.trim_end().to_owned(), key[1].clone()?));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        for mode in ["NONE", "LRU", "ALL"] {
            let cache = runtime.block_on(fake.open(&[("cache-type", mode), ("cache.max-rows", "20")])).unwrap();
            for keys in &batches {
                let pairs = (0..).zip(keys).flat_map(|(record, key)| (0..).zip(&table).map(move |(value, row)| (record, key, value, row)));
                let equal = pairs.filter(|(_, key, _, row)| comparable(key).is_some() && comparable(key) == comparable(row));
                let expected: Vec<_> = equal.map(|(record, _, value, _)| (record, value)).collect();
                prop_assert_eq!(runtime.block_on(joined(&cache, &inner_join(), keys)).unwrap(), expected, "{}", mode);
            }
        }
    }
}

#[tokio::test]
async fn a_key_that_is_in_flight_or_remembered_is_not_asked_for_again() {
    let fake = Fake::with(&[("a", 1), ("b", 2)]);
    let cache = fake
        .open(&[("cache-type", "LRU"), ("parallelism", "1")])
        .await
        .unwrap();
    assert_eq!(
        tokio::join!(ask(&cache, "a x a"), ask(&cache, "x a b")),
        (vec![1, 1], vec![1, 2])
    );
    assert_eq!(ask(&cache, "b x a").await, [2, 1]);
    assert_eq!(fake.state().fetches, [2, 1]);
}

#[tokio::test]
async fn the_least_recently_used_key_is_forgotten_first() {
    let fake = Fake::default();
    let cache = fake.open(&[("cache.max-rows", "2")]).await.unwrap();
    for names in ["a", "b", "a", "c", "a", "a b c"] {
        ask(&cache, names).await;
    }
    assert_eq!(fake.state().fetches, [1, 1, 1, 1]);
}

#[tokio::test]
async fn misses_can_be_left_out_of_the_cache() {
    for option in [
        ("cache.miss-ttl", "0"),
        ("partial-cache.cache-missing-key", "false"),
    ] {
        let fake = Fake::with(&[("a", 1)]);
        let cache = fake.open(&[("cache", "PARTIAL"), option]).await.unwrap();
        ask(&cache, "a x").await;
        ask(&cache, "a x").await;
        assert_eq!(fake.state().fetches, [2, 1]);
    }
}

#[tokio::test]
async fn a_retry_asks_again_only_for_the_misses_and_past_the_cache() {
    let fake = Fake::with(&[("a", 1)]);
    let cache = fake.open(&[("cache-type", "LRU")]).await.unwrap();
    ask(&cache, "late").await;
    fake.state().rows.push((key("late"), 2));
    let join = Join {
        retry_on_miss: Some(RetryOnMiss {
            delay: Duration::ZERO,
            max_attempts: 2,
        }),
        ..inner_join()
    };
    let keys = [key("never"), key("late"), [None, None], key("a")];
    let (rows, mut work) = batch(&keys, RowKind::Insert);
    let Ok(Joined::Missed(missing)) = cache.join(&join, &rows, &mut work, true).await else {
        panic!("one key has no row");
    };
    assert!(cache.retry(&join, missing).await.unwrap().is_some());
    assert_eq!(
        joined(&cache, &join, &keys).await.unwrap(),
        [(1, 2), (3, 1)]
    );
    assert_eq!(fake.state().fetches, [1, 3, 1, 1]);
}

#[tokio::test]
async fn rows_of_a_query_that_was_cut_are_not_kept() {
    for mode in ["LRU", "ALL"] {
        let fake = Fake::with(&[("a", 1)]);
        fake.state().outages = 1;
        assert_eq!(
            ask(&fake.open(&[("cache-type", mode)]).await.unwrap(), "a").await,
            [1]
        );
    }
}

#[tokio::test]
async fn a_password_that_has_changed_is_sent_once_however_many_queries_wait() {
    let fake = Fake::default();
    let cache = fake.open(&[]).await.unwrap();
    *fake.state() = State {
        refuses_logins: true,
        outages: 9,
        ..State::default()
    };
    let keys: Vec<_> = (0..3000).map(|number| key(&number.to_string())).collect();
    assert!(matches!(
        joined(&cache, &inner_join(), &keys).await,
        Err(ServiceError::Misconfigured(_))
    ));
    assert_eq!(fake.state().logins, 1);
}

#[tokio::test]
async fn a_retraction_is_kept_by_an_inner_join_without_a_query() {
    let (fake, (rows, mut work)) = (Fake::with(&[("a", 1)]), batch(&[key("a")], RowKind::Delete));
    let kept = join_rows(
        &fake.open(&[]).await.unwrap(),
        &inner_join(),
        &rows,
        &mut work,
    )
    .await
    .unwrap();
    assert!(kept.len() == 1 && kept.get(0).cells[2].is_null() && fake.state().fetches.is_empty());
}

#[tokio::test]
async fn a_join_that_fans_out_stops_at_the_batchs_limit() {
    let (fake, (rows, mut work)) = (
        Fake::with(&[("a", 1); 50_000]),
        batch(&[key("a")], RowKind::Insert),
    );
    let cache = fake.open(&[("cache-type", "ALL")]).await.unwrap();
    assert!(
        join_rows(&cache, &inner_join(), &rows, &mut work)
            .await
            .unwrap()
            .len()
            < 20_000
            && work.arena.is_overfull()
    );
}

#[tokio::test]
async fn a_table_beyond_the_memory_limit_is_refused() {
    let opened = Fake::with(&[("a", 1); 100])
        .open(&[("cache-type", "ALL"), ("cache.max-memory", "1kb")])
        .await;
    assert!(
        matches!(opened, Err(ServiceError::Misconfigured(cause)) if cause.contains("lookup.cache.max-memory"))
    );
}

#[test]
fn flinks_options_ask_for_the_same_caches() {
    assert_eq!(policy(&[]).mode, Mode::None);
    assert_eq!(policy(&[("cache", "full")]).mode, Mode::All);
    assert_eq!(
        policy(&[("cache.max-rows", "-1"), ("cache.ttl", "10s")]).mode,
        Mode::None
    );
    assert_eq!(
        policy(&[("partial-cache.max-rows", "5")]).unused,
        ["lookup.partial-cache.max-rows"].into()
    );
    let Policy {
        mode,
        max_keys,
        ttl,
        ..
    } = policy(&[
        ("cache", "PARTIAL"),
        ("partial-cache.max-rows", "5"),
        ("partial-cache.expire-after-write", "1min"),
    ]);
    assert_eq!(
        (mode, max_keys, ttl),
        (Mode::Lru, 5, Duration::from_secs(60))
    );
}
