use super::{Script, limits};
use crate::expr::{Expr, Node};
use crate::plan::{Plan, Step};
use crate::settings::{ConfigError, Origin};
use crate::value::{Arena, Cell, Type, Zone};

const TABLES: &str = "
    CREATE TABLE src (id INT, s STRING, spare DATE, xs ARRAY<INT>, proc AS PROCTIME());
    CREATE TABLE dim (ID INT, KIND STRING, NAME STRING, SPARE DATE, PRIMARY KEY (ID) NOT ENFORCED);
    CREATE TABLE snk (s STRING);";

fn parameter(name: &str) -> Option<String> {
    let value = match name {
        "AWKWARD" => "it's `x` -- /* ${UNSET};\r\n",
        "TEST" => "id > 1 -- a remark",
        "EMPTY" => "",
        _ => return None,
    };
    Some(value.to_owned())
}

fn plan_of(text: &str) -> Result<Plan, ConfigError> {
    Script::parse(text, &parameter)?.plan(Zone::UTC)
}

fn plan(statements: &str) -> Plan {
    plan_of(&format!("{TABLES}{statements}")).unwrap()
}

fn refusal(statements: &str) -> String {
    plan_of(&format!("{TABLES}{statements}"))
        .map(drop)
        .unwrap_err()
        .message
}

fn settings(text: &str) -> Vec<String> {
    let script = Script::parse(text, &parameter).unwrap();
    script
        .settings
        .iter()
        .map(|setting| format!("{}={}", setting.key, setting.value))
        .collect()
}

#[test]
fn the_reference_job_is_one_join_and_one_projection_of_plain_columns() {
    let plan = plan_of(include_str!("../../config/reference-job.sql")).unwrap();
    let [Step::Join(join), Step::Project(values)] = &plan.sources[0].branches[0].steps[..] else {
        panic!("{plan:?}")
    };
    assert!(join.outer && join.condition.is_none());
    assert!(
        values
            .iter()
            .chain(&join.keys)
            .all(|value| matches!(value.node, Node::Column(_))),
        "{values:?}"
    );
    assert_eq!(
        (plan.sources[0].columns.len(), plan.lookups[0].columns.len()),
        (9, 12)
    );
}

#[test]
fn inserts_share_their_source_lookup_and_sink_and_read_only_what_one_of_them_needs() {
    let plan = plan(
        "CREATE TABLE idle (x INT);
        INSERT INTO snk SELECT NAME FROM src JOIN dim FOR SYSTEM_TIME AS OF proc ON id = ID AND s = KIND;
        INSERT INTO snk SELECT KIND FROM src LEFT JOIN dim FOR SYSTEM_TIME AS OF proc ON KIND = 'a' AND ID = 1",
    );
    assert_eq!(
        (plan.sources.len(), plan.lookups.len(), plan.sinks.len()),
        (1, 1, 1)
    );
    assert_eq!(plan.sources[0].columns, [0, 1]);
    assert_eq!(
        (&plan.lookups[0].keys[..], &plan.lookups[0].columns[..]),
        (&[0, 1][..], &[1, 2][..])
    );
    assert_eq!(
        plan.unused
            .iter()
            .map(|table| &table.name)
            .collect::<Vec<_>>(),
        ["idle"]
    );
}

#[test]
fn an_options_hint_makes_an_instance_of_its_own() {
    let plan = plan(
        "INSERT INTO snk SELECT s FROM src /*+ OPTIONS('topic' = 'a', -- why\n format = 'raw') */
        UNION ALL SELECT s FROM src UNION ALL SELECT s FROM src",
    );
    let shape = plan
        .sources
        .iter()
        .map(|source| (source.table.options.len(), source.branches.len()));
    assert_eq!(shape.collect::<Vec<_>>(), [(2, 1), (0, 2)]);
}

#[test]
fn a_sink_leaves_out_its_virtual_and_computed_columns() {
    let plan = plan(
        "CREATE TABLE t (o BIGINT METADATA FROM 'offset' VIRTUAL, c AS 1, k INT PRIMARY KEY NOT ENFORCED, m STRING METADATA);
        INSERT INTO t SELECT id, s FROM src",
    );
    let columns = plan.sinks[0]
        .columns
        .iter()
        .map(|column| (&*column.name, column.not_null, column.metadata.as_deref()));
    assert_eq!(
        columns.collect::<Vec<_>>(),
        [("k", true, None), ("m", false, Some("m"))]
    );
    assert_eq!(plan.sinks[0].primary_key, [0]);
}

#[test]
fn a_setting_may_be_quoted_or_bare() {
    let script = "SET 'a' = ' 1;'; set b.c-d=hdfs:///x y -- why\n; SET e = 'it''s'; SET gone=1; RESET 'gone'; SET 'f'=GMT+8";
    assert_eq!(
        settings(script),
        ["a= 1;", "b.c-d=hdfs:///x y", "e=it's", "f=GMT+8"]
    );
}

#[test]
fn a_parameter_in_quotes_stays_text_and_one_in_a_comment_is_left_alone() {
    let script = "-- it's ${UNSET}\n/* ${UNSET} */ SET 'a' = '<${AWKWARD}>'; SET b = x${EMPTY}${UNSET:-y}${EMPTY:-z}; SET c = '$${d}$1'";
    assert_eq!(
        settings(script),
        [
            &format!("a=<{}>", parameter("AWKWARD").unwrap()),
            "b=xyz",
            "c=${d}$1"
        ]
    );
}

#[test]
fn places_point_into_the_text_as_it_was_saved() {
    let text = "\u{feff}-- 订单\r\nSET 'a' = '${AWKWARD}';\r\nSET 'b' = '${UNSET}'";
    let unset = Script::parse(text, &parameter).unwrap_err();
    assert_eq!(&text[unset.span.unwrap()], "${UNSET}");
    let Origin::Job(span) = Script::parse(text, &|_| Some("'".into()))
        .unwrap()
        .settings
        .remove(1)
        .origin
    else {
        panic!()
    };
    assert_eq!(&text[span], "'b'");
}

/// Runs on a test's own stack, which is as small as a worker's.
fn value_of(expression: &str) -> Cell {
    let plan = plan(&format!("SELECT {expression} FROM src"));
    let [Step::Project(values)] = &plan.sources[0].branches[0].steps[..] else {
        panic!()
    };
    values[0]
        .eval(&[Cell::Int(499)], &mut Arena::default())
        .unwrap()
}

fn series(count: usize, separator: &str, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(separator)
}

#[test]
fn long_lists_and_chains_are_within_the_limits() {
    let tests = [
        format!("id IN ({})", series(10_000, ", ", |n| n.to_string())),
        format!(
            "CASE id {} END = -499",
            series(500, " ", |n| format!("WHEN {n} THEN -{n}"))
        ),
        series(5_000, " OR ", |n| format!("id = {n}")),
        format!(
            "{} LIKE '499%'",
            series(500, " || ", |_| "CAST(id AS STRING)".into())
        ),
        format!(
            "{} > 0",
            series(limits::EXPRESSION_DEPTH - 2, " + ", |_| "id".into())
        ),
        format!("{}id{} = 499", "COALESCE(".repeat(190), ", 0)".repeat(190)),
    ];
    for test in tests {
        assert!(matches!(value_of(&test), Cell::Bool(true)), "{test:.60}");
    }
}

#[test]
fn endless_nesting_is_refused() {
    let openings = [
        "(",
        "NOT ",
        "- ",
        "f(",
        "CASE WHEN ",
        "ARRAY[",
        "xs[",
        "1 IN (",
        "id + ",
        "id.",
        "id IS NULL AND (",
    ];
    for opening in openings {
        assert!(
            refusal(&format!("SELECT {} id FROM src", opening.repeat(50_000))).contains("deep"),
            "{opening}"
        );
    }
    for opening in ["(", "(SELECT * FROM ", "(WITH w AS "] {
        assert!(
            refusal(&format!("SELECT * FROM {}", opening.repeat(50_000))).contains("deep"),
            "{opening}"
        );
    }
    for ty in [
        "ARRAY<".repeat(50_000),
        "ROW<a ".repeat(50_000),
        format!("INT{}", " ARRAY".repeat(50_000)),
    ] {
        assert!(
            refusal(&format!("CREATE TABLE t (a {ty})")).contains("deep"),
            "{ty:.20}"
        );
    }
    assert!(refusal(&" ".repeat(limits::SCRIPT_BYTES)).contains("larger than"));
}

fn views(count: usize, query: &str) -> String {
    let view = |n: usize| {
        format!(
            "CREATE VIEW v{} AS {};",
            n + 1,
            query.replace("@", &format!("v{n}"))
        )
    };
    format!(
        "CREATE VIEW v0 AS SELECT id FROM src; {} SELECT * FROM v{count}",
        series(count, "\n", view)
    )
}

#[test]
fn views_that_each_use_a_column_twice_still_plan() {
    let plan = plan(&views(60, "SELECT id - id + 1 AS id FROM @"));
    assert!(plan.sources[0].branches[0].steps.len() < 10);
    check(&plan);
}

#[test]
fn a_job_that_doubles_with_each_step_is_refused() {
    assert!(refusal(&views(60, "SELECT * FROM @ UNION ALL SELECT * FROM @")).contains("branches"));
    assert!(refusal(&views(60, "SELECT *, * FROM @")).contains("columns"));
    assert!(refusal(&views(60, "SELECT ROW(id, id) AS id FROM @")).contains("terms"));
    let subjects = format!(
        "SELECT {}id{} FROM src",
        "CASE ".repeat(60),
        " WHEN 1 THEN 2 WHEN 2 THEN 1 END".repeat(60)
    );
    assert!(refusal(&subjects).contains("terms"));
}

/// What the pipeline relies on: every position is in the row and has a type of the kind that its reader expects.
fn check(plan: &Plan) {
    fn reads(expr: &Expr, row: &[Type]) {
        match &expr.node {
            Node::Column(position) => {
                assert!(
                    row[*position] == Type::Null
                        || crate::expr::common_type([&row[*position], &expr.ty]).is_some()
                );
            }
            Node::Call(_, args) => args.iter().for_each(|arg| reads(arg, row)),
            Node::Literal(..) => {}
        }
    }
    for (source, branch) in plan
        .sources
        .iter()
        .flat_map(|source| source.branches.iter().map(move |one| (source, one)))
    {
        let mut row: Vec<_> = source
            .columns
            .iter()
            .map(|index| source.table.columns[*index].ty.clone())
            .collect();
        for step in &branch.steps {
            match step {
                Step::Filter(test) => reads(test, &row),
                Step::Project(values) => {
                    values.iter().for_each(|value| reads(value, &row));
                    row = values.iter().map(|value| value.ty.clone()).collect();
                }
                Step::Unnest(unnest) => {
                    reads(&unnest.collection, &row);
                    let fields = super::planner::element_fields(&unnest.collection.ty, "").unwrap();
                    row.extend(fields.into_iter().map(|field| field.ty));
                    unnest.condition.iter().for_each(|test| reads(test, &row));
                }
                Step::Join(join) => {
                    let lookup = &plan.lookups[join.lookup];
                    let ty = |index: &usize| lookup.table.columns[*index].ty.clone();
                    assert!(
                        !join.keys.is_empty()
                            && join
                                .keys
                                .iter()
                                .map(|key| key.ty.clone())
                                .eq(lookup.keys.iter().map(ty))
                    );
                    join.keys.iter().for_each(|key| reads(key, &row));
                    row.extend(lookup.columns.iter().map(ty));
                    join.condition.iter().for_each(|test| reads(test, &row));
                }
            }
        }
        assert!(
            row.iter().eq(plan.sinks[branch.sink]
                .columns
                .iter()
                .map(|column| &column.ty))
        );
    }
}

/// `FUZZ_ROUNDS` makes it run longer.
#[test]
fn a_mutated_script_gives_a_sound_plan_or_an_error_with_a_place_in_it() {
    const ODD: [&str; 16] = [
        "${AWKWARD}",
        "${TEST}",
        "${",
        "'",
        "`",
        "/*+",
        "*/",
        "--",
        "\r\n",
        "é",
        "1e999",
        "99999999999999999999",
        "SET",
        ".*",
        "NULL",
        "",
    ];
    let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases")).unwrap();
    let mut paths: Vec<_> = folder.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    let cases: Vec<_> = paths
        .iter()
        .map(|path| std::fs::read_to_string(path).unwrap())
        .collect();
    let pieces = regex::Regex::new(r"(?:'[^']*'|\w+|\S)\s*").unwrap();
    let scripts: Vec<Vec<_>> = (cases.iter().filter_map(|case| case.split_once("\n----\n")))
        .map(|(script, _)| {
            pieces
                .find_iter(script)
                .map(|piece| piece.as_str())
                .collect()
        })
        .collect();
    let rounds = std::env::var("FUZZ_ROUNDS").map_or(2_000, |rounds| rounds.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(rounds);
    let mut planned = 0;
    for _ in 0..rounds {
        let mut script = random.choice(&scripts).unwrap().clone();
        for _ in 0..random.usize(1..3) {
            let at = random
                .usize(..script.len())
                .max(random.usize(..script.len()));
            let donor = if random.bool() {
                &script[at / 2..]
            } else {
                random.choice(&scripts).unwrap()
            };
            let from = random.usize(..donor.len());
            let new = match random.u8(..4) {
                0 => vec![random.choice(ODD).unwrap()],
                1 => donor[from..]
                    .iter()
                    .take(random.usize(..12))
                    .copied()
                    .collect(),
                _ => vec![donor[from]],
            };
            script.splice(at..at + random.usize(..2), new);
        }
        let text = script.concat();
        let outcome = std::panic::catch_unwind(|| match plan_of(&text) {
            Ok(plan) => {
                check(&plan);
                1
            }
            Err(error) => {
                assert!(
                    error
                        .span
                        .map_or(error.message.contains("nothing to run"), |at| text
                            .get(at)
                            .is_some())
                );
                0
            }
        });
        planned += outcome.unwrap_or_else(|_| panic!("on this script:\n{text}"));
    }
    assert!(
        planned > rounds / 50,
        "only {planned} mutants reached a plan"
    );
}
