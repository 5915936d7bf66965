//! Flow control: every partition moves, memory has its bound, and the sinks' options hold.

use std::time::Duration;

use tokio::time::sleep;

use super::fake_sink::Behaviour;
use super::simulation::{BAD_PAYLOAD, Setup, Simulation, payload, rows_of, simulate};
use crate::delivery::Checkpoint;
use crate::runtime::{BadRecord, RunError};
use crate::sink::Buffering;
use crate::value::RecordErrorKind;

fn first_sink(behaviour: Behaviour) -> [Behaviour; 2] {
    [behaviour, Behaviour::default()]
}

fn buffering(rows: usize) -> Buffering {
    Buffering {
        rows,
        interval: None,
        max_retries: 0,
    }
}

async fn feed_all(simulation: &mut Simulation, start: Checkpoint, count: usize, payload: &str) {
    simulation.assign(0, start);
    for _ in 0..count {
        simulation.feed(0, payload).await;
    }
    simulation.drain().await;
}

fn bad_record(simulation: &Simulation) -> BadRecord {
    match simulation.outcome.take() {
        Err(RunError::BadRecord(bad)) => bad,
        other => panic!("the run ended with {other:?}"),
    }
}

#[test]
fn a_quiet_partition_does_not_wait_for_the_backlog_of_another_worker() {
    let sinks = first_sink(Behaviour {
        delay: Duration::from_millis(20),
        ..Behaviour::default()
    });
    simulate(
        Setup {
            workers: 2,
            memory: 4 << 20,
            sinks,
            ..Setup::default()
        },
        async |simulation| {
            simulation.assign(0, Checkpoint::at(0));
            simulation.assign(1, Checkpoint::at(0));
            simulation.push(1, &payload(1));
            while simulation.committable(1).offset == 0 {
                assert!(
                    simulation.position(0) < 200_000,
                    "the quiet partition's record is still waiting"
                );
                simulation.feed(0, &payload(1)).await;
            }
        },
    );
}

#[test]
fn behind_a_stalled_sink_the_records_in_flight_stay_within_the_limit_with_any_number_of_workers() {
    const MEMORY: usize = 16 << 20;
    const ROW_BYTES: usize = 1000;
    for workers in [1, 16] {
        // It never has enough rows for a flush of its own, and fails each that is forced.
        let sinks = first_sink(Behaviour {
            buffering: buffering(usize::MAX),
            failure_rate: 1.0,
            row_bytes: ROW_BYTES,
            ..Behaviour::default()
        });
        simulate(
            Setup {
                workers,
                memory: MEMORY,
                sinks,
                ..Setup::default()
            },
            async |simulation| {
                let record = payload(10) + &" ".repeat(500);
                let mut pushed = 0;
                for partition in 0..32 {
                    simulation.assign(partition, Checkpoint::at(0));
                }
                for _ in 0..50 {
                    while simulation.has_room() {
                        simulation.push(pushed as i32 % 32, &record);
                        pushed += 1;
                    }
                    sleep(Duration::from_millis(100)).await;
                }
                // The second sink has a row for each record that has been encoded.
                let encoded = rows_of(&simulation.sinks[1]).len();
                let in_flight = pushed * record.len() + encoded * 10 * ROW_BYTES;
                assert!(
                    in_flight > MEMORY / 4,
                    "{workers} workers: only {in_flight} bytes"
                );
                // The open batches, one for each worker, are not counted until they are sent.
                assert!(in_flight < MEMORY, "{workers} workers: {in_flight} bytes");
            },
        );
    }
}

#[test]
fn a_backlog_does_not_force_a_flush() {
    let sinks = first_sink(Behaviour {
        buffering: buffering(10_000),
        ..Behaviour::default()
    });
    simulate(
        Setup {
            sinks,
            memory: 32 << 20,
            ..Setup::default()
        },
        async |simulation| {
            simulation.assign(0, Checkpoint::at(0));
            for _ in 0..40_000 {
                simulation.feed(0, &(payload(1) + &" ".repeat(200))).await;
            }
            simulation.batcher.dispatch();
            sleep(Duration::from_secs(1)).await;
            let writes = simulation.sinks[0].written.lock().unwrap().writes;
            assert!((3..=4).contains(&writes), "{writes} flushes");
        },
    );
}

#[test]
fn a_sink_that_holds_all_the_memory_is_flushed_before_its_buffer_is_full() {
    let sinks = first_sink(Behaviour {
        buffering: buffering(usize::MAX),
        row_bytes: 1000,
        ..Behaviour::default()
    });
    simulate(
        Setup {
            sinks,
            memory: 2 << 20,
            ..Setup::default()
        },
        async |simulation| {
            simulation.assign(0, Checkpoint::at(0));
            for _ in 0..10_000 {
                simulation.feed(0, &payload(1)).await;
            }
            sleep(Duration::from_secs(1)).await;
            assert!(simulation.committable(0).offset > 5000);
        },
    );
}

#[test]
fn a_chunk_that_is_too_slow_for_one_write_is_split_and_so_is_a_single_record() {
    for (records, rows) in [(1000, 1), (1, 1000)] {
        let sinks = first_sink(Behaviour {
            capacity: 30,
            ..Behaviour::default()
        });
        simulate(
            Setup {
                sinks,
                ..Setup::default()
            },
            async |simulation| {
                feed_all(simulation, Checkpoint::at(0), records, &payload(rows)).await;
                assert_eq!(simulation.committable(0).offset, records as i64);
                assert_eq!(rows_of(&simulation.sinks[0]).len(), 1000);
            },
        );
    }
}

#[test]
fn a_record_whose_rows_are_past_the_memory_limit_is_bad_and_a_smaller_one_is_not() {
    simulate(
        Setup {
            memory: 1 << 20,
            ..Setup::default()
        },
        async |simulation| {
            simulation.assign(0, Checkpoint::at(0));
            simulation.feed(0, &payload(3000)).await;
            simulation.feed(0, &payload(30_000)).await;
            simulation.drain().await;
            let bad = bad_record(simulation);
            assert_eq!(
                (bad.offset, bad.error.kind()),
                (1, RecordErrorKind::TooLarge)
            );
            assert_eq!(rows_of(&simulation.sinks[0]).len(), 3000);
            assert_eq!(simulation.committable(0).offset, 1);
        },
    );
}

fn slow_letters_up_to(limit: u64) -> Setup {
    Setup {
        dead_letters: Some(Behaviour {
            delay: Duration::from_secs(5),
            ..Behaviour::default()
        }),
        max_bad_in_a_row: limit,
        ..Setup::default()
    }
}

#[test]
fn at_the_limit_of_bad_records_the_letters_in_flight_are_awaited_and_a_restart_goes_on_counting() {
    let saved = simulate(slow_letters_up_to(60), async |simulation| {
        feed_all(simulation, Checkpoint::at(0), 5000, BAD_PAYLOAD).await;
        assert_eq!(bad_record(simulation).offset, 60);
        assert_eq!(rows_of(&simulation.letters).len(), 60);
        simulation.committable(0)
    });
    assert_eq!(
        saved,
        Checkpoint {
            offset: 60,
            bad_in_a_row: 60
        }
    );
    simulate(slow_letters_up_to(60), async |simulation| {
        feed_all(simulation, saved, 100, BAD_PAYLOAD).await;
        assert_eq!(bad_record(simulation).offset, 60);
        assert_eq!(simulation.committable(0), saved);
    });
}

#[test]
fn bad_records_in_a_row_are_counted_for_each_partition() {
    simulate(slow_letters_up_to(10), async |simulation| {
        for partition in 0..3 {
            simulation.assign(partition, Checkpoint::at(0));
        }
        // Good records of a third partition come between them, and renew nothing.
        for _ in 0..10 {
            simulation.push(0, BAD_PAYLOAD);
            simulation.push(1, BAD_PAYLOAD);
            simulation.push(2, &payload(1));
        }
        simulation.push(1, &payload(1));
        simulation.push(1, BAD_PAYLOAD);
        simulation.push(0, BAD_PAYLOAD);
        simulation.drain().await;
        let bad = bad_record(simulation);
        assert_eq!((bad.partition.number, bad.offset), (0, 10));
        assert_eq!(
            simulation.committable(1),
            Checkpoint {
                offset: 12,
                bad_in_a_row: 1
            }
        );
    });
}
