use super::*;
use crate::schema::tokens::tokens;

/// Reads the tables of `shop` whose names start with a letter.
fn apply(catalog: &mut Catalog, sql: &str) -> Effects {
    let names = Names {
        database: "shop",
        are_folded: false,
    };
    let circumstances = Circumstances {
        takes: &|table| &*table.database == "shop" && !table.name.starts_with('_'),
        first_stage: Stage::Waiting,
        is_mariadb: false,
        is_strict: true,
        server_charset: "latin1",
    };
    catalog.apply(&Statement::parse(&tokens(sql), names), &circumstances)
}

fn after(statements: &[&str]) -> Catalog {
    let mut catalog = Catalog::default();
    for sql in ["CREATE DATABASE shop"].iter().chain(statements) {
        apply(&mut catalog, sql);
    }
    catalog
}

fn shown(catalog: &Catalog, table: &str) -> String {
    let Some(definition) = &catalog.tables[&TableId::new("shop", table)].definition else {
        return "unknown".into();
    };
    let column = |column: &ColumnDefinition| {
        let charset = column.charset.as_deref().unwrap_or_default();
        format!("{} {} {charset}", column.name, column.ty)
            .trim()
            .to_owned()
    };
    let columns: Vec<_> = definition.columns.iter().map(column).collect();
    format!("{}; {}", columns.join(", "), definition.key.join(" "))
}

#[test]
fn a_column_takes_its_character_set_from_itself_its_table_its_database_or_the_server() {
    let catalog = after(&[
        "CREATE TABLE a (x TEXT, y CHAR(2) COLLATE gbk_bin, z NCHAR(1), w CHAR(3) CHARSET binary)",
        "ALTER DATABASE CHARACTER SET = big5",
        "CREATE TABLE b (x TEXT)",
        "ALTER TABLE b DEFAULT CHARSET = ujis, RENAME COLUMN x TO byte, ADD y TEXT AFTER byte",
        "CREATE TABLE c LIKE b",
        "ALTER TABLE c CONVERT TO CHARACTER SET utf8mb4",
    ]);
    assert_eq!(
        shown(&catalog, "a"),
        "x TEXT latin1, y CHAR(2) gbk, z CHAR(1) utf8mb3, w BINARY(3); "
    );
    assert_eq!(shown(&catalog, "b"), "byte TEXT big5, y TEXT ujis; ");
    assert_eq!(shown(&catalog, "c"), "byte TEXT utf8mb4, y TEXT utf8mb4; ");
}

#[test]
fn an_alter_names_old_columns_to_change_them_and_new_ones_to_place_others() {
    let catalog = after(&[
        "CREATE TABLE t (a INT, b DATE, c BIT, d YEAR, CONSTRAINT k PRIMARY KEY USING BTREE (a, b DESC))",
        "ALTER TABLE shop.t CHANGE a b BIGINT, RENAME COLUMN b TO a, DROP c, ADD c TIME AFTER b, MODIFY d YEAR FIRST, \
         ADD (e JSON, INDEX (a)), ALGORITHM = COPY",
    ]);
    assert_eq!(
        shown(&catalog, "t"),
        "d YEAR, b BIGINT, c TIME(0), a DATE, e JSON; b a"
    );
}

#[test]
fn a_unique_index_without_nulls_stands_in_for_a_key_until_it_is_dropped() {
    let create = "CREATE TABLE t (a INT UNIQUE KEY, b INT NOT NULL, UNIQUE KEY one (b))";
    assert_eq!(
        shown(&after(&[create, "DROP INDEX a ON t"]), "t"),
        "a INT, b INT; b"
    );
    for change in [
        "DROP INDEX one ON t",
        "ALTER TABLE t DROP KEY one",
        "ALTER TABLE t MODIFY b INT",
    ] {
        assert_eq!(shown(&after(&[create, change]), "t"), "unknown");
    }
}

#[test]
fn rows_are_copied_again_only_if_the_statement_does_not_say_what_they_become() {
    for (clause, rewrites) in [
        ("ADD x INT NOT NULL DEFAULT -1", false),
        ("MODIFY v DECIMAL(9, 3)", false),
        ("ADD x DATETIME DEFAULT CURRENT_TIMESTAMP", true),
        ("ADD x INT AS (id + 1)", true),
        ("MODIFY v DECIMAL(9, 1)", true),
    ] {
        let mut catalog = after(&["CREATE TABLE t (id INT KEY, v DECIMAL(5, 2))"]);
        let effects = apply(&mut catalog, &format!("ALTER TABLE t {clause}"));
        assert_eq!(effects.rewritten.len(), usize::from(rewrites), "{clause}");
    }
}

#[test]
fn a_shadow_takes_over_its_table_and_a_stranger_waits_for_its_snapshot() {
    let catalog = after(&[
        "CREATE TABLE t (id INT KEY)",
        "CREATE TABLE _t_gho LIKE t",
        "ALTER TABLE _t_gho ADD x DATE FIRST",
        "RENAME TABLE t TO _t_del, _t_gho TO t, other.u TO u",
        "DROP /*!40005 TEMPORARY */ TABLE IF EXISTS t",
    ]);
    assert_eq!(shown(&catalog, "t"), "x DATE, id INT; id");
    let stages: Vec<_> = catalog.tables.values().map(|table| table.stage).collect();
    assert_eq!(stages, [Stage::Following, Stage::Waiting]);
    let stored = serde_json::to_string(&catalog).unwrap();
    assert_eq!(serde_json::from_str::<Catalog>(&stored).unwrap(), catalog);
}

#[test]
fn no_order_of_words_causes_a_panic() {
    let words: Vec<_> = "( ( ) ) , , t a a . int enum 'x' add drop change modify rename column to key primary unique \
                         constraint after first like default charset using if exists"
        .split(' ')
        .collect();
    let start = after(&["CREATE TABLE t (a INT KEY)"]);
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..5000 {
        let verb = random
            .choice([
                "ALTER TABLE t",
                "CREATE TABLE t (",
                "RENAME TABLE",
                "UPDATE",
                "DROP",
            ])
            .unwrap();
        let rest: Vec<_> = (0..random.usize(..9))
            .filter_map(|_| random.choice(&words).copied())
            .collect();
        apply(&mut start.clone(), &format!("{verb} {}", rest.join(" ")));
    }
}
