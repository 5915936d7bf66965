//! Flink's rules for the type that several values share.

use crate::value::decimal::MAX_PRECISION;
use crate::value::{Field, Type};

/// The type that all of `types` convert to, as for the arms of a UNION ALL or a CASE.
pub fn common_type<'a>(types: impl IntoIterator<Item = &'a Type>) -> Option<Type> {
    types
        .into_iter()
        .try_fold(Type::Null, |common, ty| match (&common, ty) {
            // Flink's planner holds these pairs to be equally wide, and keeps the first.
            (Type::Float, Type::Double) => Some(common),
            (Type::Timestamp(a), Type::TimestampLtz(b)) => Some(Type::Timestamp(*a.max(b))),
            _ => wider(&common, ty),
        })
}

/// As [`common_type`], whatever the order. Comparisons and functions such as COALESCE use this one.
pub fn widest_type<'a>(types: impl IntoIterator<Item = &'a Type>) -> Option<Type> {
    types
        .into_iter()
        .try_fold(Type::Null, |common, ty| wider(&common, ty))
}

fn wider(left: &Type, right: &Type) -> Option<Type> {
    use Type::*;
    Some(match (left, right) {
        _ if left == right => left.clone(),
        (Null, other) | (other, Null) => other.clone(),
        (Char(a) | Varchar(a), Char(b) | Varchar(b)) => Varchar(*a.max(b)),
        (Binary(a) | Varbinary(a), Binary(b) | Varbinary(b)) => Varbinary(*a.max(b)),
        (Float, other) | (other, Float) if other.is_integer() => Float,
        (Float | Double, other) | (other, Float | Double) if other.is_numeric() => Double,
        _ if left.is_integer() && right.is_integer() => if digits(left) > digits(right) {
            left
        } else {
            right
        }
        .clone(),
        (Time(a), Time(b)) => Time(*a.max(b)),
        (Timestamp(a), Timestamp(b)) => Timestamp(*a.max(b)),
        (Timestamp(a) | TimestampLtz(a), Timestamp(b) | TimestampLtz(b)) => TimestampLtz(*a.max(b)),
        (Date, time @ (Timestamp(_) | TimestampLtz(_)))
        | (time @ (Timestamp(_) | TimestampLtz(_)), Date) => time.clone(),
        (Array(a), Array(b)) => Array(wider(a, b)?.into()),
        (Map(key_a, a), Map(key_b, b)) => Map(wider(key_a, key_b)?.into(), wider(a, b)?.into()),
        (Row(a), Row(b)) if a.len() == b.len() => Row(a
            .iter()
            .zip(b)
            .map(|(a, b)| Some(Field::new(&a.name, wider(&a.ty, &b.ty)?)))
            .collect::<Option<_>>()?),
        _ => {
            let ((p1, s1), (p2, s2)) = (digits(left)?, digits(right)?);
            let whole = (p1 - s1).max(p2 - s2);
            let scale = s1.max(s2).min(MAX_PRECISION - whole);
            Decimal {
                precision: whole + scale,
                scale,
            }
        }
    })
}

/// The precision and scale of an exact number.
pub fn digits(ty: &Type) -> Option<(u8, u8)> {
    match *ty {
        Type::TinyInt => Some((3, 0)),
        Type::SmallInt => Some((5, 0)),
        Type::Int => Some((10, 0)),
        Type::BigInt => Some((19, 0)),
        Type::Decimal { precision, scale } => Some((precision, scale)),
        _ => None,
    }
}

pub fn is_timestamp(ty: &Type) -> bool {
    matches!(ty, Type::Timestamp(_) | Type::TimestampLtz(_))
}

pub fn is_temporal(ty: &Type) -> bool {
    is_timestamp(ty) || matches!(ty, Type::Date | Type::Time(_))
}

pub fn is_interval(ty: &Type) -> bool {
    matches!(ty, Type::IntervalMonths | Type::IntervalMillis)
}
