//! What holds for every function. Their answers are tested against Flink's, in `tests/cases`.

use super::*;
use crate::value::{Decimal, Field, Timestamp};

const CONTEXT: Context = Context {
    zone: Zone::Region(chrono_tz::America::New_York),
};

fn integer(value: i64, ty: Type) -> Expr {
    Expr::literal(Cell::Int(value), ty)
}

fn must(name: &str, args: Vec<Expr>) -> Expr {
    call(name, args, &CONTEXT).unwrap()
}

fn answer(expr: &Expr, row: &[Cell]) -> Result<String, RecordError> {
    let mut arena = Arena::default();
    let mut out = Vec::new();
    write_as_text(
        expr.eval(row, &mut arena)?,
        &expr.ty,
        CONTEXT.zone,
        &arena,
        &mut out,
    );
    Ok(String::from_utf8(out).unwrap())
}

/// Values at the edges of every type, and text that functions give a meaning to.
fn awkward_values() -> Vec<Expr> {
    let decimal = |unscaled, scale| {
        Expr::literal(
            Cell::Decimal(Decimal::new(unscaled, scale)),
            Type::Decimal {
                precision: 38,
                scale,
            },
        )
    };
    let nines = 10_i128.pow(38) - 1;
    let first = Timestamp::new(-719_162, 0);
    let last = Timestamp::new(2_932_896, 86_399_999_999_999);
    let texts = [
        "",
        " ",
        "é😀",
        "a,b=c",
        "%_\\",
        "(a)|\\",
        "[^",
        "$.a[-1]",
        "lax $..a[?(@.b > 1)]",
        "{\"a\":[1e999,\"\\ud800\"]}",
        "9999-12-31 24:00:00",
        "0001-01-01",
        "yyyyyyyyyyyy[SSSSSSSSSSSS",
        "http://[é",
        "UTF-16",
        "UTC",
        "YEAR",
        "WEEK",
        "MILLENNIUM",
        "SECOND",
        "NULL",
        "ERROR",
        "UNCONDITIONAL",
        "lax $.b[*]",
    ];
    let mut values: Vec<_> = texts.map(Expr::text).into();
    values.extend([i64::MIN, -1, 0, 3, i64::MAX].map(|value| integer(value, Type::BigInt)));
    values.extend(
        [f64::NAN, f64::INFINITY, -1e308, 5e-324, 9.9e36]
            .map(|value| Expr::literal(Cell::Double(value), Type::Double)),
    );
    values.extend([Type::Null, Type::STRING, Type::Int].map(|ty| Expr::literal(Cell::Null, ty)));
    values.extend([
        decimal(nines, 0),
        decimal(-nines, 38),
        decimal(1, 38),
        decimal(0, 10),
    ]);
    values.extend([
        integer(-128, Type::TinyInt),
        integer(i64::MIN, Type::IntervalMillis),
        integer(i64::MAX, Type::IntervalMonths),
        Expr::literal(Cell::Float(f32::MAX), Type::Float),
        Expr::literal(Cell::Bool(true), Type::Boolean),
        Expr::literal(Cell::Date(last.day()), Type::Date),
        Expr::literal(Cell::Time(last.nanos_of_day()), Type::Time(9)),
        Expr::literal(Cell::Timestamp(last), Type::Timestamp(9)),
        Expr::literal(Cell::Timestamp(first), Type::TimestampLtz(3)),
        convert(
            Expr::text("é"),
            &Type::Binary(1),
            Conversion::Cast,
            &CONTEXT,
        )
        .unwrap(),
        must("SPLIT", vec![Expr::text(""), Expr::text(",")]),
        must(
            "ARRAY",
            vec![
                Expr::literal(Cell::Double(f64::NAN), Type::Double),
                Expr::literal(Cell::Null, Type::Null),
            ],
        ),
        must(
            "MAP",
            vec![Expr::literal(Cell::Null, Type::STRING), decimal(nines, 0)],
        ),
        must("ROW", vec![integer(1, Type::Int)]),
    ]);
    values
}

fn assert_fits(cell: Cell, ty: &Type, arena: &Arena, name: &str) {
    let fits = match (cell, ty) {
        (Cell::Null, _)
        | (Cell::Bool(_), Type::Boolean)
        | (Cell::Float(_), Type::Float)
        | (Cell::Double(_), Type::Double) => true,
        (Cell::Int(value), _) => {
            typing::is_interval(ty)
                || ty
                    .integer_range()
                    .is_some_and(|range| range.contains(&value))
        }
        (Cell::Decimal(value), &Type::Decimal { precision, scale }) => {
            value.rescale(precision, scale) == Ok(value)
        }
        (Cell::Text(_), _) => ty.is_text(),
        (Cell::Bytes(_), _) => ty.is_binary(),
        (Cell::Date(day), Type::Date) => Timestamp::new(day, 0).checked().is_ok(),
        (Cell::Time(nanos), Type::Time(_)) => (0..86_400_000_000_000).contains(&nanos),
        (Cell::Timestamp(time), _) => typing::is_timestamp(ty) && time.checked().is_ok(),
        (Cell::List(items), _) => {
            arena
                .list(items)
                .iter()
                .enumerate()
                .for_each(|(index, item)| assert_fits(*item, cast::part(ty, index), arena, name));
            ty.is_nested()
        }
        _ => false,
    };
    assert!(fits, "{name} gives {cell:?} as {ty}");
}

fn assert_sound(expr: Result<Expr, ConfigError>, name: &str) {
    let mut arena = Arena::default();
    if let Ok(expr) = expr
        && let Ok(cell) = expr.eval(&[], &mut arena)
    {
        assert_fits(cell, &expr.ty, &arena, name);
        write_as_text(cell, &expr.ty, CONTEXT.zone, &arena, &mut Vec::new());
    }
}

#[test]
fn any_call_is_refused_or_fails_or_gives_a_value_of_its_type() {
    let values = awkward_values();
    let mut random = fastrand::Rng::with_seed(1);
    let rounds = std::env::var("PROPTEST_CASES").map_or(1000, |cases| cases.parse().unwrap());
    for (name, arity) in functions::signatures() {
        // Most calls are one argument away from the last that was accepted, since few random ones are.
        let mut accepted: Vec<Expr> = Vec::new();
        for _ in 0..rounds {
            let count = random.usize(*arity.start()..=(*arity.end()).min(arity.start() + 3));
            let mut args = if random.usize(..20) == 0 {
                Vec::new()
            } else {
                accepted.clone()
            };
            args.resize_with(count, || random.choice(&values).unwrap().clone());
            if count > 0 {
                args[random.usize(..count)] = random.choice(&values).unwrap().clone();
            }
            let expr = call(name, args.clone(), &CONTEXT);
            if expr.is_ok() {
                accepted = args;
            }
            assert_sound(expr, name);
        }
    }
}

#[test]
fn any_conversion_is_refused_or_fails_or_gives_a_value_of_its_type() {
    let values = awkward_values();
    for (value, target) in values
        .iter()
        .flat_map(|value| values.iter().map(move |target| (value, target)))
    {
        for conversion in [
            Conversion::Cast,
            Conversion::TryCast,
            Conversion::Assign,
            Conversion::Key,
        ] {
            assert_sound(
                convert(value.clone(), &target.ty, conversion, &CONTEXT),
                &format!("{conversion:?} of {}", value.ty),
            );
        }
    }
}

#[test]
fn a_key_that_the_column_cannot_hold_matches_nothing() {
    let key = |text: &str, from: Type, to: Type| {
        let value = convert(Expr::text(text), &from, Conversion::Cast, &CONTEXT).unwrap();
        answer(
            &convert(value, &to, Conversion::Key, &CONTEXT).unwrap(),
            &[],
        )
        .unwrap()
    };
    let money = Type::Decimal {
        precision: 10,
        scale: 2,
    };
    assert_eq!(key("7.00", money.clone(), Type::Int), "7");
    assert_eq!(key("7.50", money.clone(), Type::Int), "NULL");
    assert_eq!(key("7", Type::Int, money), "7.00");
    assert_eq!(key("3000000000", Type::BigInt, Type::Int), "NULL");
    assert_eq!(
        key(
            "2020-07-30 10:00:00.5",
            Type::Timestamp(3),
            Type::Timestamp(0)
        ),
        "NULL"
    );
    assert_eq!(key("longer", Type::STRING, Type::Char(2)), "longer");
    assert_eq!(key("7", Type::STRING, Type::Int), "7");
    assert_eq!(key("7.5", Type::STRING, Type::Int), "NULL");
    assert_eq!(key("seven", Type::STRING, Type::Int), "NULL");
}

#[test]
fn a_sink_column_takes_wider_values_only_with_a_cast() {
    let assign = |from, to| convert(Expr::column(0, from), &to, Conversion::Assign, &CONTEXT);
    assert!(assign(Type::Int, Type::Double).is_ok());
    assert!(
        assign(
            Type::Row(vec![Field::new("a", Type::Int)]),
            Type::Row(vec![Field::new("b", Type::BigInt)])
        )
        .is_ok()
    );
    assert_eq!(
        assign(Type::BigInt, Type::Int).unwrap_err().help.unwrap(),
        "write CAST(… AS INT)"
    );
    assert!(assign(Type::Int, Type::STRING).is_err());
}

#[test]
fn constants_are_folded_but_not_the_clock_nor_one_that_fails() {
    let divided = |divisor| {
        must(
            "/",
            vec![integer(6, Type::Int), integer(divisor, Type::Int)],
        )
    };
    assert_eq!(divided(2).constant_integer(), Some(3));
    assert!(
        must("UPPER", vec![must("UUID", vec![])])
            .constant()
            .is_none()
    );

    let guarded = must(
        "IF",
        vec![Expr::column(0, Type::Boolean), divided(0), divided(1)],
    );
    assert_eq!(answer(&guarded, &[Cell::Bool(false)]).unwrap(), "6");
    assert!(
        answer(&guarded, &[Cell::Bool(true)])
            .unwrap_err()
            .to_string()
            .contains("division by zero")
    );
}

#[test]
fn a_value_past_the_size_limit_is_an_error() {
    let text = Expr::text("ab");
    let huge = integer(i32::MAX.into(), Type::Int);
    let long = must("REPEAT", vec![text.clone(), integer(10_000, Type::Int)]);
    for expr in [
        must("REPEAT", vec![text.clone(), huge.clone()]),
        must("LPAD", vec![text.clone(), huge, text.clone()]),
        must("REPLACE", vec![long.clone(), text.clone(), long.clone()]),
        must("REGEXP_REPLACE", vec![long.clone(), text.clone(), long]),
        convert(text, &Type::Char(1 << 30), Conversion::Cast, &CONTEXT).unwrap(),
    ] {
        assert!(
            answer(&expr, &[])
                .unwrap_err()
                .to_string()
                .contains("limit of 64 MiB")
        );
    }
}

#[test]
fn an_absent_function_is_refused_by_name_with_a_way_out() {
    let refusal = |name| call(name, vec![], &CONTEXT).unwrap_err();
    assert_eq!(refusal("SUBSTRNG").message, "unknown function `SUBSTRNG`");
    assert_eq!(
        refusal("SUBSTRNG").help.unwrap(),
        "did you mean `SUBSTRING`?"
    );
    assert_eq!(refusal("NVL").help.unwrap(), "in Flink SQL, write COALESCE");
    assert!(
        refusal("SUM")
            .message
            .contains("an aggregate function, which is out of scope")
    );
    assert_eq!(refusal("UPPER").message, "`UPPER` takes 1 argument, not 0");
}

#[test]
fn the_manual_lists_every_function() {
    let manual =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/functions.md")).unwrap();
    let code: Vec<_> = manual
        .split('`')
        .skip(1)
        .step_by(2)
        .flat_map(|code| code.split([' ', '(', '[', ',', ')']))
        .collect();
    let listed = |name: &str| {
        name == "ITEM"
            || name
                .split(' ')
                .all(|word| code.contains(&&*word.replace('|', "\\|")))
    };
    assert_eq!(
        functions::signatures()
            .map(|(name, _)| name)
            .filter(|name| !listed(name))
            .collect::<Vec<_>>(),
        [""; 0]
    );
}
