//! Where Flink CDC's expressions differ from Flink SQL's. It runs them as Java, and so they have Java's meanings.

use crate::expr::{self, Context, Conversion, Expr, Node};
use crate::settings::ConfigError;
use crate::sql::syntax::tree::{Expression, ExpressionKind};
use crate::value::{Cell, Type, Zone};

type Built = Result<Expr, ConfigError>;

/// The functions that Flink SQL lacks, or has with fewer arguments.
const OWN_FUNCTIONS: [(&str, [usize; 2]); 4] = [
    ("DATE_ADD", [2, 2]),
    ("DATE_FORMAT_TZ", [2, 3]),
    ("TIMESTAMP_DIFF", [3, 3]),
    ("TO_TIMESTAMP_LTZ", [1, 3]),
];

/// Refuses a term that no table's columns could make right, or that could mean two things.
pub fn check(term: &Expression) -> Result<(), ConfigError> {
    let (name, args) = match &*term.form {
        ExpressionKind::Literal(value) => return literal(value).map(drop),
        ExpressionKind::Call(name, args) => (name.as_str(), args),
        _ => return Ok(()),
    };
    if let ("LIKE", [_, pattern]) = (name, &args[..])
        && let ExpressionKind::Literal(pattern) = &*pattern.form
    {
        return check_like(literal(pattern)?);
    }
    match OWN_FUNCTIONS.iter().find(|(own, _)| *own == name) {
        Some((_, [least, most])) => expr::check_arity(name, &(*least..=*most), args.len()),
        None if name.ends_with("PARSE_JSON") => Err(ConfigError::new(format!(
            "`{name}` is not supported, since there is no type VARIANT"
        ))
        .help("read JSON text with JSON_VALUE or JSON_QUERY")),
        None => expr::check_call(name, args.len()),
    }
}

/// Most who write `%` or `_` mean SQL's wildcards, and Flink CDC takes them as plain characters.
fn check_like(pattern: Expr) -> Result<(), ConfigError> {
    let text = pattern.constant_text().unwrap_or_default();
    let is_regex = text.contains(['^', '$', '*', '+', '?', '[', '(', '|', '\\']);
    let doubtful = match text.replace("[%]", "") {
        rest if rest.contains('%') => '%',
        rest if rest.contains('_') && !is_regex => '_',
        _ => {
            let context = Context { zone: Zone::UTC };
            return expr::call("REGEXP", vec![Expr::text(""), pattern], &context).map(drop);
        }
    };
    Err(ConfigError::new(format!(
        "in a transform, LIKE looks for a regular expression, in which `{doubtful}` is no wildcard"
    ))
    .help(format!(
        "for SQL's wildcards add ESCAPE '!', and for the character itself write [{doubtful}]"
    )))
}

/// Text has Java's escapes. One that Java lacks, such as a regular expression's `\d`, stays as it is written.
pub fn literal(value: &Expr) -> Built {
    let Some(written) = value.constant_text().filter(|text| text.contains('\\')) else {
        return Ok(value.clone());
    };
    let mut text = String::new();
    let mut characters = written.chars();
    while let Some(next) = characters.next() {
        if next != '\\' {
            text.push(next);
            continue;
        }
        match characters.next() {
            Some(plain @ ('\\' | '"')) => text.push(plain),
            Some('n') => text.push('\n'),
            Some('r') => text.push('\r'),
            Some('t') => text.push('\t'),
            Some(doubtful @ ('b' | 'f' | 'u' | '0'..='7')) => {
                let message = format!("`\\{doubtful}` could be Java's escape, or two characters");
                return Err(ConfigError::new(message).help("write a backslash as `\\\\`"));
            }
            other => text.extend(['\\'].into_iter().chain(other)),
        }
    }
    Ok(Expr::text(&text))
}

pub fn call(name: &str, mut args: Vec<Expr>, context: Context) -> Built {
    let sql = |name: &str, args: Vec<Expr>| expr::call(name, args, &context);
    let is_true = |name: &str, args| sql("IS TRUE", vec![sql(name, args)?]);
    match (name, &args[..]) {
        ("=" | "<" | "<=" | ">" | ">=" | "IN" | "BETWEEN", _) => is_true(name, args),
        ("<>", _) => sql("NOT", vec![is_true("=", args)?]),
        ("LIKE", [_, pattern]) if pattern.constant_text() == Some("") => {
            is_true("LIKE", vec![args.remove(0), Expr::text("%")])
        }
        ("LIKE", [_, _]) => is_true("REGEXP", args),
        ("||" | "CONCAT", _) if args.iter().all(|arg| arg.ty.is_text()) => {
            let spelled = |arg| sql("COALESCE", vec![arg, Expr::text("null")]);
            sql(
                name,
                args.into_iter().map(spelled).collect::<Result<_, _>>()?,
            )
        }
        ("TRIM", [side, characters, _])
            if side.constant_text() == Some("BOTH") && characters.constant_text() == Some(" ") =>
        {
            args[1] = Expr::text(&String::from_iter('\0'..=' '));
            sql(name, args)
        }
        ("TIMESTAMP_DIFF", _) => sql("TIMESTAMPDIFF", args),
        ("TO_DATE", [time]) if !time.ty.is_text() => convert(time, &Type::Date, Zone::UTC),
        // Flink SQL's gives NULL for text that does not fit. The cast fails on it, as Flink CDC does.
        ("TO_TIMESTAMP", [text, ..]) => {
            let strict = convert(text, &Type::Timestamp(3), context.zone)?;
            sql("COALESCE", vec![sql(name, args)?, strict])
        }
        ("TO_TIMESTAMP_LTZ", [text, rest @ ..]) if text.ty.is_text() => {
            let zone = rest.get(1).map_or(Ok(Zone::UTC), zone_named)?;
            args.truncate(2);
            let wall_clock = call("TO_TIMESTAMP", args, context)?;
            convert(&wall_clock, &Type::TimestampLtz(3), zone)
        }
        ("TO_TIMESTAMP_LTZ", [_]) => {
            args.push(Expr::literal(Cell::Int(3), Type::Int));
            sql(name, args)
        }
        ("DATE_ADD", [time, days]) => {
            let time = convert(time, &Type::Timestamp(3), context.zone)?;
            let later = sql("TIMESTAMPADD", vec![Expr::text("DAY"), days.clone(), time])?;
            sql("DATE_FORMAT", vec![later, Expr::text("yyyy-MM-dd")])
        }
        ("DATE_FORMAT_TZ", [time, pattern @ .., zone]) => {
            let usual = Expr::text("yyyy-MM-dd HH:mm:ss");
            let args = vec![time.clone(), pattern.first().cloned().unwrap_or(usual)];
            let zone = zone_named(zone)?;
            expr::call("DATE_FORMAT", args, &Context { zone })
        }
        _ => sql(name, args),
    }
}

pub fn cast(value: Expr, to: &Type, conversion: Conversion, context: Context) -> Built {
    let sql = |name: &str, args: Vec<Expr>| expr::call(name, args, &context);
    let cast = |value, to: &Type| expr::convert(value, to, conversion, &context);
    match (&value.ty, to) {
        (Type::Timestamp(_) | Type::TimestampLtz(_) | Type::Time(_), _) if to.is_text() => {
            Err(ConfigError::new(
                "a time that is cast to text has one form in Flink CDC, and another in SQL",
            )
            .help("state the form with DATE_FORMAT"))
        }
        // Text is neither cut nor padded. The type only says what the sink is to create.
        (from, Type::Char(length) | Type::Varchar(length)) => {
            let is_flag = *from == Type::Boolean;
            let text = cast(value, &Type::STRING)?;
            let text = match (is_flag, &text.node) {
                (true, _) => sql("LOWER", vec![text])?,
                // A plain copy would keep the source column's type.
                (false, Node::Column(_)) => sql("CONCAT", vec![text])?,
                (false, _) => text,
            };
            let ty = Type::Varchar(*length);
            Ok(Expr { ty, ..text })
        }
        (from, Type::Boolean) if from.is_text() => {
            sql("=", vec![sql("LOWER", vec![value])?, Expr::text("true")])
        }
        // Text that is no number gives NULL. A number that does not fit still fails.
        (from, _) if from.is_text() && to.is_numeric() => {
            let number =
                expr::convert(value.clone(), &Type::Double, Conversion::TryCast, &context)?;
            let null = Expr::literal(Cell::Null, to.clone());
            sql(
                "CASE",
                vec![sql("IS NULL", vec![number])?, null, cast(value, to)?],
            )
        }
        (from, Type::Timestamp(_) | Type::TimestampLtz(_)) if from.is_text() => cast(
            sql("REPLACE", vec![value, Expr::text("T"), Expr::text(" ")])?,
            to,
        ),
        _ => cast(value, to),
    }
}

fn convert(value: &Expr, to: &Type, zone: Zone) -> Built {
    expr::convert(value.clone(), to, Conversion::Cast, &Context { zone })
}

fn zone_named(name: &Expr) -> Result<Zone, ConfigError> {
    let zone = name.constant_text().and_then(|name| name.parse().ok());
    zone.ok_or_else(|| {
        ConfigError::new("a time zone must be its name in quotes, as 'Asia/Shanghai'")
    })
}
