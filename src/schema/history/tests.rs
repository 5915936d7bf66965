use super::*;
use crate::schema::Column;
use crate::value::Type;

fn names(text: &str) -> Vec<String> {
    text.split_whitespace().map(String::from).collect()
}

fn columns(names: &[String]) -> Layout {
    Layout::of(&Vec::from_iter(
        names.iter().map(|name| Column::new(name, Type::Int)),
    ))
}

fn layout(text: &str) -> Layout {
    columns(&names(text))
}

fn at(time: i64) -> EventOrigin {
    EventOrigin {
        time,
        partition: "rows".into(),
        ..EventOrigin::default()
    }
}

/// From a statement such as `-a,b>a,+c`, or the name of a column that is seen.
fn clauses(statement: &str, time: i64) -> Vec<Entry> {
    let origin = EventOrigin {
        time,
        ..EventOrigin::default()
    };
    let entry = |clause: &str| {
        let (kind, names) = match (clause.split_at(1), clause.split_once('>')) {
            (_, Some((old, new))) => (Kind::Rename, [old, new]),
            (("+", name), _) => (Kind::Add, [name, ""]),
            (("-", name), _) => (Kind::Drop, [name, ""]),
            _ => (Kind::Seen, [clause, ""]),
        };
        Entry::of_statement(kind, names, &time.to_string(), &origin)
    };
    statement.split(',').map(entry).collect()
}

/// The statements' times count from 1.
fn history(statements: &str) -> History {
    let timed = statements.split_whitespace().zip(1..);
    History(
        timed
            .flat_map(|(statement, time)| clauses(statement, time))
            .collect(),
    )
}

#[test]
fn a_row_of_unknown_time_is_read_by_its_names_or_is_in_doubt() {
    for (statements, row, expected) in [
        ("a>b b>c", "id A", Some("id c")),
        ("a>b b>a", "a", Some("a")),
        ("a>b +a", "a", Some("b")),
        ("a>b +a", "b a", Some("b a")),
        ("a>b c>a", "a c", Some("b a")),
        ("a>b +a a>e", "b a", Some("b e")),
        ("a>c b>c", "a", Some("c")),
        ("a>b +c", "a c", Some("b c")),
        ("a>b +a -b", "a", None),
        ("a>b,b>a", "a b", None),
    ] {
        let reading = history(statements).read(&layout(row), &at(0));
        let found =
            (!reading.is_doubtful).then(|| Vec::from_iter(reading.names.into_iter().flatten()));
        assert_eq!(found, expected.map(names), "{row} after {statements}");
    }
}

/// A column is a name with a number that stays with it.
#[test]
fn after_any_statements_each_value_of_a_row_from_any_time_goes_into_its_own_column() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut source: Vec<_> = names("a b c").into_iter().zip(0..).collect();
        let mut stored = source.clone();
        let mut versions = vec![source.clone()];
        let mut history = History::default();
        for time in 1..8 {
            let mut free = names("a b c d e f");
            random.shuffle(&mut free);
            let mut statement = Vec::new();
            source.retain(|(name, _)| {
                random.u8(..6) > 0 || {
                    statement.push(format!("-{name}"));
                    false
                }
            });
            let is_renamed: Vec<_> = source.iter().map(|_| random.bool()).collect();
            free.retain(|name| {
                !source
                    .iter()
                    .zip(&is_renamed)
                    .any(|((own, _), moves)| own == name && !moves)
            });
            for ((name, _), _) in source
                .iter_mut()
                .zip(is_renamed)
                .filter(|(_, moves)| *moves)
            {
                let old = std::mem::replace(name, free.remove(0));
                statement.extend((old != *name).then(|| format!("{old}>{name}")));
            }
            let added = free.pop().filter(|_| statement.is_empty() || random.bool());
            statement.extend(added.iter().map(|name| format!("+{name}")));
            if !statement.is_empty() {
                let mut clauses = clauses(&statement.join(","), time * 10);
                history.mark_repeats(&mut clauses);
                let before: Vec<_> = stored.iter().map(|(name, _)| name.clone()).collect();
                for (old, new) in history.steps(&clauses, &before).unwrap() {
                    assert!(stored.iter().all(|(name, _)| *name != new), "seed {seed}");
                    stored.iter_mut().find(|(name, _)| *name == old).unwrap().0 = new;
                }
                history.0.extend(clauses);
            }
            source.extend(added.clone().map(|name| (name, time + 10)));
            stored.extend(added.map(|name| (name, time + 10)));
            versions.push(source.clone());
        }
        for (columns_then, time) in versions.iter().zip(0..) {
            let (names, numbers): (Vec<_>, Vec<_>) = columns_then.iter().cloned().unzip();
            let expected = numbers.iter().map(|number| {
                let (name, _) = stored.iter().find(|(_, own)| own == number)?;
                Some(name.clone()).filter(|name| !is_set_aside(name))
            });
            let reading = history.read(&columns(&names), &at(time * 10 + 5));
            assert_eq!(reading.names, Vec::from_iter(expected), "seed {seed}");
        }
    }
}

#[test]
fn a_column_is_added_only_if_it_cannot_be_a_stored_one_under_another_name() {
    let origin = EventOrigin {
        sends_ddl: true,
        time: 9,
        ..EventOrigin::default()
    };
    let gap = |steps, shape, stored| {
        history(steps)
            .fit(&layout(shape), &names(shape), &names(stored), &origin)
            .err()
    };
    assert_eq!(gap("id a", "id a b", "id a"), None);
    assert_eq!(gap("id a", "id", "id a"), None);
    assert_eq!(gap("id a -a", "id b", "id a"), None);
    assert_eq!(
        gap("id a +b", "id b", "id a"),
        Some(Gap::Exchange {
            older: "a".into(),
            newer: "b".into()
        })
    );
    assert_eq!(gap("id a", "id b a", "id a"), Some(Gap::Doubt("b".into())));
    assert_eq!(gap("id a +b", "id b a", "id a"), None);
}

#[test]
fn without_ddl_a_later_row_shows_that_a_column_was_dropped() {
    let absent = |time| {
        let entries = history("id a").fit(
            &layout("id"),
            &names("id"),
            &names("id a"),
            &EventOrigin {
                time,
                ..EventOrigin::default()
            },
        );
        entries
            .unwrap()
            .iter()
            .any(|entry| entry.kind == Kind::Absent)
    };
    assert!(absent(3) && !absent(2));
}
