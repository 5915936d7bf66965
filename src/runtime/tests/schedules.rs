//! Random records, sinks and rebalances, judged only by what the sinks have written.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;

use super::fake_sink::{Behaviour, FakeSink};
use super::simulation::{BAD_PAYLOAD, Setup, Simulation, payload, rows_of, simulate};
use crate::delivery::Checkpoint;
use crate::runtime::RunError;
use crate::sink::{Buffering, Guarantee, Sink};

const SEEDS: u64 = 240;
const PARTITIONS: i32 = 4;
const RECORDS: i64 = 150;

/// How many rows a record has, or None if it cannot be decoded. The log is the same for every owner.
fn rows_at(partition: i32, offset: i64) -> Option<usize> {
    let mut rng = Rng::with_seed((offset * 7 + i64::from(partition)) as u64);
    match rng.u8(..100) {
        0..2 if offset > 40 => None,
        2..5 => Some(rng.usize(..60)),
        _ => Some(rng.usize(..3)),
    }
}

fn is_refused(offset: i64) -> bool {
    offset % 61 == 60
}

fn is_bad(partition: i32, offset: i64) -> bool {
    rows_at(partition, offset).is_none_or(|rows| rows > 0 && is_refused(offset))
}

fn behaviour(rng: &mut Rng) -> Behaviour {
    Behaviour {
        buffering: Buffering {
            rows: [0, 10, 300][rng.usize(..3)],
            interval: rng.bool().then(|| Duration::from_millis(rng.u64(1..300))),
            max_retries: 0,
        },
        delay: Duration::from_millis([0, 20, 500][rng.usize(..3)]),
        failure_rate: [0.0, 0.3][rng.usize(..2)],
        capacity: [25, usize::MAX][rng.usize(..2)],
        ..Behaviour::default()
    }
}

fn setup(seed: u64, has_dead_letters: bool) -> Setup {
    let mut rng = Rng::with_seed(seed);
    let mut setup = Setup {
        seed,
        workers: rng.usize(1..4),
        // The smaller makes parts split, single records grow past a part's memory, and workers wait for the sinks.
        memory: [40 << 10, 64 << 20][rng.usize(..2)],
        sinks: [
            Behaviour {
                refuses: is_refused,
                ..behaviour(&mut rng)
            },
            behaviour(&mut rng),
        ],
        dead_letters: has_dead_letters.then(|| behaviour(&mut rng)),
        ..Setup::default()
    };
    let exactly_once: &[usize] = match seed % 6 {
        0 | 1 => &[],
        2 => &[1],
        3 => &[0, 1],
        _ => &[0],
    };
    for index in exactly_once {
        let sink = &mut setup.sinks[*index];
        sink.guarantee = Guarantee::ExactlyOnce;
        // A record's rows are never split, and a transaction is split only between batches.
        sink.capacity = if seed % 6 == 5 {
            usize::MAX
        } else {
            sink.capacity.max(60)
        };
    }
    setup.has_transaction = seed % 6 == 5;
    setup
}

/// Feeds all records, unless the run stops, and now and then loses a partition and gets it back.
async fn play(simulation: &mut Simulation, seed: u64) {
    let mut rng = Rng::with_seed(!seed);
    for partition in 0..PARTITIONS {
        simulation.assign(partition, Checkpoint::at(0));
    }
    let mut rebalances = rng.u8(..6);
    while !simulation.outcome.has_failed()
        && (0..PARTITIONS).any(|partition| simulation.position(partition) < RECORDS)
    {
        let partition = rng.i32(0..PARTITIONS);
        for _ in 0..rng.u8(..20) {
            let offset = simulation.position(partition);
            if offset < RECORDS && simulation.has_room() {
                simulation.push(
                    partition,
                    &rows_at(partition, offset).map_or(BAD_PAYLOAD.into(), payload),
                );
            }
        }
        match rng.u8(..30) {
            0 if rebalances > 0 => {
                rebalances -= 1;
                simulation.assign(partition, simulation.committable(partition));
            }
            1..8 => simulation.batcher.dispatch(),
            8..11 => assert_acknowledged_is_durable(simulation, seed),
            _ => {}
        }
        tokio::time::sleep(Duration::from_millis(rng.u64(..30))).await;
    }
    simulation.drain().await;
    assert_acknowledged_is_durable(simulation, seed);
    for sink in &simulation.sinks {
        assert_in_order(sink, seed);
        if sink.guarantee() == Guarantee::ExactlyOnce {
            assert_once(sink, seed);
        }
    }
    if seed % 6 == 5 {
        assert_once(&simulation.letters, seed);
    }
}

fn assert_acknowledged_is_durable(simulation: &Simulation, seed: u64) {
    let [elements, records, letters] = [
        &simulation.sinks[0],
        &simulation.sinks[1],
        &simulation.letters,
    ]
    .map(|sink| BTreeSet::from_iter(rows_of(sink)));
    for partition in 0..PARTITIONS {
        for offset in 0..simulation.committable(partition).offset {
            let is_durable = match rows_at(partition, offset) {
                Some(rows) if !is_bad(partition, offset) => {
                    records.contains(&(partition, offset, 0))
                        && (0..rows as i64)
                            .all(|number| elements.contains(&(partition, offset, number)))
                }
                _ => letters.contains(&(partition, offset, 0)),
            };
            assert!(
                is_durable,
                "seed {seed}: t[{partition}] offset {offset} is acknowledged and not durable"
            );
        }
    }
    // What a mark has passed never comes again, so its dead letter must be durable already.
    for (partition, mark) in &simulation.sinks[0].written.lock().unwrap().marks {
        for offset in (0..*mark).filter(|offset| is_bad(*partition, *offset)) {
            assert!(
                letters.contains(&(*partition, offset, 0)),
                "seed {seed}: the mark of t[{partition}] has passed offset {offset}, which has no letter"
            );
        }
    }
    assert!(
        letters
            .iter()
            .all(|(partition, offset, _)| is_bad(*partition, *offset)),
        "seed {seed}: a good record is a dead letter"
    );
    assert!(
        elements
            .iter()
            .all(|(partition, offset, _)| !is_bad(*partition, *offset)),
        "seed {seed}: a bad record has rows"
    );
}

fn assert_once(sink: &FakeSink, seed: u64) {
    let rows = rows_of(sink);
    let distinct = BTreeSet::from_iter(&rows);
    assert_eq!(
        rows.len(),
        distinct.len(),
        "seed {seed}: rows are written twice"
    );
}

/// A replay goes back, but no row is written for the first time after a later one.
fn assert_in_order(sink: &FakeSink, seed: u64) {
    let mut seen = BTreeSet::new();
    let mut latest = BTreeMap::new();
    for row in rows_of(sink) {
        if seen.insert(row) {
            let before = latest.insert(row.0, row);
            assert!(
                before < Some(row),
                "seed {seed}: {row:?} is written after {before:?}"
            );
        }
    }
}

#[test]
fn with_dead_letters_every_record_is_acknowledged_once_it_is_durable_and_no_sooner() {
    for seed in 0..SEEDS {
        simulate(setup(seed, true), async |simulation| {
            play(simulation, seed).await;
            assert!(simulation.outcome.take().is_ok(), "seed {seed}");
            for partition in 0..PARTITIONS {
                assert_eq!(
                    simulation.committable(partition).offset,
                    RECORDS,
                    "seed {seed}"
                );
            }
        });
    }
}

#[test]
fn without_dead_letters_the_run_stops_at_a_bad_record_and_commits_nothing_past_one() {
    let mut exact = 0;
    for seed in 0..SEEDS {
        simulate(setup(seed, false), async |simulation| {
            play(simulation, seed).await;
            let Err(RunError::BadRecord(bad)) = simulation.outcome.take() else {
                panic!("seed {seed}: no bad record stopped the run");
            };
            assert!(is_bad(bad.partition.number, bad.offset), "seed {seed}");
            exact += u64::from(simulation.committable(bad.partition.number).offset == bad.offset);
        });
    }
    // A refusal in another partition, or a rebalance, may hold the offset back further.
    assert!(
        exact > SEEDS / 2,
        "only {exact} runs committed up to their bad record"
    );
}
