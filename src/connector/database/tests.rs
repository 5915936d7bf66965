//! What only a real Db2 does: it fails a whole query for a key that has too many bytes for its column.

use super::*;
use crate::error::ServiceError;
use crate::lookup::Comparison;
use crate::value::{Arena, Cell, RowKind, RowTag, Rows, Type};

/// A VARCHAR of 4 bytes that has every key which fits, and a view that fails on the key `view`.
struct FourBytes;

impl Driver for FourBytes {
    fn describe(&self) -> String {
        String::new()
    }

    fn syntax(&self) -> SqlSyntax {
        SqlSyntax {
            quote: '"',
            folds_to_upper: true,
            suffix: String::new(),
        }
    }

    fn table(&self) -> String {
        "T".into()
    }

    fn connect(&self) -> Result<Box<dyn Connection>, LookupError> {
        Ok(Box::new(Self))
    }
}

impl Connection for FourBytes {
    fn spellings(&self) -> Vec<String> {
        vec![self.table()]
    }

    fn syntax(&self) -> SqlSyntax {
        Driver::syntax(self)
    }

    fn columns(&mut self, _: &str) -> Result<Vec<Column>, QueryError> {
        Ok(vec![Column {
            name: "K".into(),
            unix_time: None,
            db_type: DatabaseType::Text {
                length: Some(4),
                padded: false,
            },
        }])
    }

    fn comparison(&mut self, _: &str, _: &str, _: DatabaseType) -> Result<Comparison, QueryError> {
        Ok(Comparison::Unpadded)
    }

    fn indexed_columns(&mut self, _: &str) -> Option<Vec<String>> {
        None
    }

    fn can_change_collation(&self) -> bool {
        false
    }

    fn query(
        &mut self,
        _: &str,
        parameters: &[Parameter],
        visit: &mut VisitRow,
    ) -> Result<Vec<DatabaseType>, QueryError> {
        let mut keys: Vec<_> = parameters
            .iter()
            .map(|key| {
                if let Parameter::Text(key) = key {
                    key
                } else {
                    ""
                }
            })
            .collect();
        keys.dedup();
        if keys.iter().any(|key| key.len() > 4 || *key == "view") {
            return Err(QueryError::Text("SQLSTATE 22001".into()));
        }
        for key in keys {
            visit(&[Value::Text(key.as_bytes())])?;
        }
        Ok(Vec::new())
    }
}

fn found(asked: &[&str]) -> Result<Vec<String>, LookupError> {
    let mut keys = Rows::with_capacity(1, 0);
    let mut arena = Arena::default();
    let mut found = Vec::new();
    for key in asked {
        keys.push(
            RowTag {
                record: 0,
                kind: RowKind::Insert,
            },
            &[arena.add_text(key)],
        );
    }
    let declared = Projection {
        version: None,
        compares_exactly: false,
        keys: vec![Field::new("K", Type::STRING)],
        columns: Vec::new(),
    };
    DatabaseSession::open(&FourBytes, Arc::new(declared))?.fetch(&keys, &arena, &mut |row| {
        let [Cell::Text(key)] = row.key else {
            return Err(ServiceError::Fatal("no key".into()));
        };
        found.push(row.arena.text(*key).to_owned());
        Ok(())
    })?;
    Ok(found)
}

#[test]
fn a_key_that_the_database_refuses_is_a_miss_and_spares_its_neighbours() {
    assert_eq!(
        found(&["a", "阿道", "阿", "abcde", "b", "道夫", "c"]).unwrap(),
        ["a", "阿", "b", "c"]
    );
}

#[test]
fn the_same_error_for_a_key_that_fits_is_never_a_miss() {
    assert!(matches!(
        found(&["阿道", "view"]),
        Err(LookupError::Unreadable(_))
    ));
}
