//! What a change stream asks of the sinks that it reaches.

use crate::expr::{Expr, Node};
use crate::format::RecordDecoder;
use crate::plan::{Branch, Plan, Source, Step, Unrepeatable};
use crate::settings::ConfigError;
use crate::sink::{Changes, Sink};
use crate::value::Type;

/// Functions whose result tells different arguments apart, as far as a key needs.
const KEY_FUNCTIONS: [&str; 12] = [
    "||",
    "CONCAT",
    "CONCAT_WS",
    "MD5",
    "SHA1",
    "SHA2",
    "SHA224",
    "SHA256",
    "SHA384",
    "SHA512",
    "HEX",
    "TO_BASE64",
];

pub fn mark_sinks(plan: &mut Plan, decoders: &[RecordDecoder]) {
    for (source, decoder) in plan.sources.iter().zip(decoders) {
        for branch in &source.branches {
            plan.sinks[branch.sink].takes_changes |= decoder.is_change_stream();
        }
    }
}

pub fn check(
    plan: &Plan,
    decoders: &[RecordDecoder],
    sinks: &[Box<dyn Sink>],
) -> Result<(), ConfigError> {
    for (source, _) in plan
        .sources
        .iter()
        .zip(decoders)
        .filter(|(_, decoder)| decoder.is_change_stream())
    {
        for branch in &source.branches {
            let table = &plan.sinks[branch.sink];
            let stream = format!("`{}` is a change stream", source.table.name);
            let stages = Unrepeatable::along(plan, source, branch);
            let looked_up = table
                .primary_key
                .iter()
                .find(|column| stages[stages.len() - 1].0[**column])
                .map(|column| &table.columns[*column]);
            match (sinks[branch.sink].changes(), looked_up) {
                (Changes::InsertOnly(way_out), _) => {
                    return Err(ConfigError::new(format!(
                        "{stream}, and table `{}` cannot take its updates and deletes",
                        table.name
                    ))
                    .help(way_out)
                    .at(table.span.clone()));
                }
                (Changes::Keyed, Some(column)) => {
                    return Err(ConfigError::new(format!("{stream}, and the key column `{}` depends on a lookup, the clock or chance", column.name))
                        .help("a delete skips lookups, since their rows may have changed; make the key of the source's columns")
                        .at(column.span.clone()));
                }
                (Changes::Keyed, None) => check_key(plan, source, branch)?,
                (Changes::Shown, _) => {}
            }
        }
    }
    Ok(())
}

/// Two of the source's rows must never share a key in the sink, or the delete of one would take the other with it.
fn check_key(plan: &Plan, source: &Source, branch: &Branch) -> Result<(), ConfigError> {
    let sink = &plan.sinks[branch.sink];
    for &column in &source.table.primary_key {
        let carriers = carriers(plan, source, branch, column);
        if !sink.primary_key.iter().any(|&index| carriers[index]) {
            let name = &source.table.columns[column].name;
            return Err(ConfigError::new(format!(
                "`{}` is a change stream with `{name}` in its key, and the key of table `{}` lacks that column, \
                 so the delete of one row could remove another",
                source.table.name, sink.name
            ))
            .help(format!(
                "put `{name}` into the sink's PRIMARY KEY; or, if the sink's key is as unique and as fixed, declare it as the source's"
            ))
            .at(sink.span.clone()));
        }
    }
    Ok(())
}

/// For each of the sink's columns, whether it differs wherever the source's `column` does.
fn carriers(plan: &Plan, source: &Source, branch: &Branch, column: usize) -> Vec<bool> {
    let mut row: Vec<_> = source.columns.iter().map(|&used| used == column).collect();
    for step in &branch.steps {
        match step {
            Step::Filter(_) => {}
            Step::Project(values) => {
                row = values.iter().map(|value| carries(value, &row)).collect()
            }
            Step::Unnest(unnest) => row.resize(row.len() + unnest.width(), false),
            Step::Join(join) => {
                row.resize(row.len() + plan.lookups[join.lookup].columns.len(), false)
            }
        }
    }
    row
}

fn carries(expr: &Expr, row: &[bool]) -> bool {
    match &expr.node {
        Node::Column(position) => row[*position],
        Node::Literal(..) => false,
        Node::Call(function, args) => {
            let keeps_apart = match function.name {
                "CAST" | "TRY_CAST" => cast_keeps_apart(&args[0].ty, &expr.ty),
                "+" | "-" => {
                    expr.ty.is_integer()
                        && args.iter().any(|arg| matches!(arg.node, Node::Literal(..)))
                }
                name => KEY_FUNCTIONS.contains(&name),
            };
            keeps_apart && args.iter().any(|arg| carries(arg, row))
        }
    }
}

fn cast_keeps_apart(from: &Type, to: &Type) -> bool {
    match (from, to) {
        (Type::Decimal { scale, .. }, Type::Decimal { scale: kept, .. }) => scale <= kept,
        (Type::Decimal { scale, .. }, _) if to.is_integer() => *scale == 0,
        (
            Type::Timestamp(digits) | Type::TimestampLtz(digits),
            Type::Timestamp(kept) | Type::TimestampLtz(kept),
        )
        | (Type::Time(digits), Type::Time(kept)) => digits <= kept,
        (_, Type::Boolean | Type::Float | Type::Time(_))
        | (Type::Float | Type::Double, Type::Decimal { .. }) => false,
        (Type::Timestamp(_) | Type::TimestampLtz(_), Type::Date) => false,
        (Type::Float | Type::Double, _) => !to.is_integer(),
        _ => true,
    }
}
