//! Which expressions can stand in a key for the column that they are made from.

use crate::expr::{Expr, Node};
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

/// Whether `expr` differs wherever one of the cells that `row` marks does.
pub fn keeps_apart(expr: &Expr, row: &[bool]) -> bool {
    match &expr.node {
        Node::Column(position) => row[*position],
        Node::Literal(..) => false,
        Node::Call(function, args) => {
            let is_one_to_one = match function.name {
                "CAST" | "TRY_CAST" => cast_keeps_apart(&args[0].ty, &expr.ty),
                "+" | "-" => {
                    expr.ty.is_integer()
                        && args.iter().any(|arg| matches!(arg.node, Node::Literal(..)))
                }
                name => KEY_FUNCTIONS.contains(&name),
            };
            is_one_to_one && args.iter().any(|arg| keeps_apart(arg, row))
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
