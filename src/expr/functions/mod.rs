//! The built-in functions and operators, a file per family.

mod arithmetic;
mod array;
mod calendar;
mod clock;
mod codec;
mod comparison;
mod json_build;
mod json_query;
mod logic;
mod map;
mod math;
mod nested;
mod operator;
mod regexp;
mod rounding;
mod search;
mod string;
mod time_arithmetic;
mod time_text;
mod url;

use std::ops::RangeInclusive;

use super::call::{Call, ExprResult};
use super::{Context, Expr};
use crate::settings::ConfigError;

/// A name, how many arguments it takes, and what makes an expression of them.
type Definition = (&'static str, RangeInclusive<usize>, fn(Call) -> ExprResult);

const MANY: usize = usize::MAX;

const FAMILIES: &[&[Definition]] = &[
    arithmetic::FUNCTIONS,
    array::FUNCTIONS,
    calendar::FUNCTIONS,
    clock::FUNCTIONS,
    codec::FUNCTIONS,
    comparison::FUNCTIONS,
    json_build::FUNCTIONS,
    json_query::FUNCTIONS,
    logic::FUNCTIONS,
    map::FUNCTIONS,
    math::FUNCTIONS,
    nested::FUNCTIONS,
    regexp::FUNCTIONS,
    rounding::FUNCTIONS,
    search::FUNCTIONS,
    string::FUNCTIONS,
    time_arithmetic::FUNCTIONS,
    time_text::FUNCTIONS,
    url::FUNCTIONS,
];

/// Flink's functions that are out of scope: what they are, the way out, and their names.
const OUT_OF_SCOPE: &[(&str, &str, &str)] = &[
    (
        "an aggregate function",
        "write the enriched rows to a database and aggregate there, or keep this query on Flink",
        "COUNT SUM SUM0 AVG MIN MAX STDDEV STDDEV_POP STDDEV_SAMP VAR_POP VAR_SAMP VARIANCE COLLECT LISTAGG ARRAY_AGG \
         FIRST_VALUE LAST_VALUE JSON_OBJECTAGG JSON_ARRAYAGG APPROX_COUNT_DISTINCT GROUPING GROUPING_ID GROUP_ID",
    ),
    (
        "a window function",
        "write the enriched rows to a database and query them there, or keep this query on Flink",
        "ROW_NUMBER RANK DENSE_RANK PERCENT_RANK CUME_DIST NTILE LEAD LAG CUMULATE CURRENT_WATERMARK \
         TUMBLE TUMBLE_START TUMBLE_END TUMBLE_ROWTIME TUMBLE_PROCTIME HOP HOP_START HOP_END HOP_ROWTIME HOP_PROCTIME \
         SESSION SESSION_START SESSION_END SESSION_ROWTIME SESSION_PROCTIME",
    ),
    (
        "a table function",
        "write CROSS JOIN UNNEST(array), with SPLIT to make an array of text",
        "EXPLODE STRING_SPLIT",
    ),
];

/// Habits from other databases whose nearest name would mislead.
const OTHER_DIALECTS: &[(&str, &str)] = &[
    ("NVL", "COALESCE"),
    ("ISNULL", "COALESCE or IS NULL"),
    ("LENGTH", "CHAR_LENGTH"),
    ("SIZE", "CARDINALITY"),
    ("TO_CHAR", "DATE_FORMAT or CAST"),
    ("DATEDIFF", "TIMESTAMPDIFF(DAY, earlier, later)"),
    ("DATE_ADD", "TIMESTAMPADD(DAY, count, date)"),
    ("DATE_SUB", "TIMESTAMPADD(DAY, -count, date)"),
    ("DATE_TRUNC", "FLOOR(time TO unit)"),
    ("GET_JSON_OBJECT", "JSON_VALUE or JSON_QUERY"),
    ("JSON_EXTRACT", "JSON_VALUE or JSON_QUERY"),
];

fn definitions() -> impl Iterator<Item = &'static Definition> {
    FAMILIES.iter().copied().flatten()
}

/// Every function and operator, with how many arguments it takes.
pub fn signatures() -> impl Iterator<Item = (&'static str, &'static RangeInclusive<usize>)> {
    definitions().map(|(name, arity, _)| (*name, arity))
}

pub fn resolve(name: &str, args: Vec<Expr>, context: &Context) -> ExprResult {
    let (name, _, build) = definition(name, args.len())?;
    build(Call {
        name,
        args,
        context: *context,
    })
}

/// What can be said of a call before the types of its arguments are known.
pub fn check_call(name: &str, arguments: usize) -> Result<(), ConfigError> {
    definition(name, arguments).map(drop)
}

fn definition(name: &str, arguments: usize) -> Result<&'static Definition, ConfigError> {
    let found = definitions().find(|(known, ..)| *known == name);
    let found @ (_, arity, _) = found.ok_or_else(|| unknown(name))?;
    check_arity(name, arity, arguments).map(|()| found)
}

pub fn check_arity(
    name: &str,
    arity: &RangeInclusive<usize>,
    arguments: usize,
) -> Result<(), ConfigError> {
    let wanted = match (*arity.start(), *arity.end()) {
        _ if arity.contains(&arguments) => return Ok(()),
        (1, 1) => "1 argument".into(),
        (least, MANY) => format!("{least} or more arguments"),
        (least, most) if least == most => format!("{least} arguments"),
        (least, most) => format!("{least} to {most} arguments"),
    };
    Err(ConfigError::new(format!(
        "`{name}` takes {wanted}, not {arguments}"
    )))
}

fn unknown(name: &str) -> ConfigError {
    let error = ConfigError::new(format!("unknown function `{name}`"));
    if let Some((_, instead)) = OTHER_DIALECTS.iter().find(|(foreign, _)| *foreign == name) {
        return error.help(format!("in Flink SQL, write {instead}"));
    }
    match OUT_OF_SCOPE
        .iter()
        .find(|(.., names)| names.split(' ').any(|known| known == name))
    {
        Some((kind, way_out, _)) => ConfigError::new(format!(
            "`{name}` is {kind}, which is out of scope: enrichd handles each record on its own"
        ))
        .help(*way_out),
        None => error
            .help("docs/functions.md lists the built-in functions; Java functions are out of scope")
            .suggest(name, signatures().map(|(name, _)| name)),
    }
}
