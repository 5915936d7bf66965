//! Literals, with the types that Flink gives them.

use std::sync::Arc;

use super::cursor::{Parsed, Parser};
use super::tokens::{Kind, Token};
use crate::expr::{Expr, Node};
use crate::settings::ConfigError;
use crate::value::decimal::MAX_PRECISION;
use crate::value::{Arena, Cell, Decimal, Type, read};

/// An interval's field: its name, its size in months or milliseconds, and how it is written after the field before.
struct Unit {
    name: &'static str,
    size: i64,
    separator: Option<char>,
}

const fn unit(name: &'static str, size: i64, separator: Option<char>) -> Unit {
    Unit {
        name,
        size,
        separator,
    }
}

const MONTH_UNITS: usize = 3;
const UNITS: [Unit; 8] = [
    unit("QUARTER", 3, None),
    unit("YEAR", 12, None),
    unit("MONTH", 1, Some('-')),
    unit("WEEK", 604_800_000, None),
    unit("DAY", 86_400_000, None),
    unit("HOUR", 3_600_000, Some(' ')),
    unit("MINUTE", 60_000, Some(':')),
    unit("SECOND", 1_000, Some(':')),
];

impl Parser {
    /// Reads a literal, if one comes next.
    pub fn literal(&mut self) -> Parsed<Option<Expr>> {
        let start = self.here();
        let second = self.ahead(1);
        let before_text = second.kind == Kind::Text;
        let before_number = second.kind == Kind::Number;
        let before_signed_text =
            (second.is("-") || second.is("+")) && self.ahead(2).kind == Kind::Text;
        let value = if self.peek().kind == Kind::Text {
            Ok(Expr::text(&self.continued_text()?))
        } else if self.peek().kind == Kind::Number {
            number(&self.take().text)
        } else if before_number && self.eat("-") {
            number(&format!("-{}", self.take().text))
        } else if let Some(truth) = self.eat_any(&["TRUE", "FALSE"]) {
            Ok(Expr::literal(Cell::Bool(truth == "TRUE"), Type::Boolean))
        } else if self.eat("NULL") {
            Ok(Expr::literal(Cell::Null, Type::Null))
        } else if self.eat("UNKNOWN") {
            Ok(Expr::literal(Cell::Null, Type::Boolean))
        } else if before_text && let Some(keyword) = self.eat_any(&["DATE", "TIME", "TIMESTAMP"]) {
            temporal(keyword, &self.text()?)
        } else if before_text && self.eat("X") {
            binary(&self.continued_text()?)
        } else if before_text && self.eat_any(&["N", "_UTF8", "_UTF16"]).is_some() {
            Ok(Expr::text(&self.continued_text()?))
        } else if self.eat("U &") {
            let text = self.continued_text()?;
            let escape = if self.eat("UESCAPE") {
                self.text()?
            } else {
                "\\".to_owned()
            };
            unicode(&text, &escape).ok_or_else(|| {
                ConfigError::new("an escape needs four hex digits, as in U&'\\263A'")
            })
        } else if (before_text || before_number || before_signed_text) && self.eat("INTERVAL") {
            self.interval()
        } else {
            return Ok(None);
        };
        value
            .map(Some)
            .map_err(|error| error.at(self.since(&start)))
    }

    /// Text goes on in a literal that starts a later line.
    fn continued_text(&mut self) -> Parsed<String> {
        let mut text = self.text()?;
        while self.peek().kind == Kind::Text && self.peek().starts_line {
            text += &self.take().text;
        }
        Ok(text)
    }

    fn interval(&mut self) -> Parsed<Expr> {
        let sign = if self.eat_any(&["-", "+"]) == Some("-") {
            -1
        } else {
            1
        };
        let text = self.take().text;
        let (ty, units) = self.interval_units()?;
        let amount = interval_amount(text.trim(), units)
            .filter(|n| ty == Type::IntervalMillis || n.abs() < 1 << 31);
        let amount = amount.ok_or_else(|| {
            let fields = units
                .iter()
                .enumerate()
                .map(|(index, unit)| match unit.separator {
                    Some(separator) if index > 0 => format!("{separator}{}", unit.name),
                    _ => unit.name.to_owned(),
                });
            let form = fields.collect::<String>().to_lowercase();
            ConfigError::new("this interval cannot be read")
                .help(format!("write '{form}' in digits, each in its range"))
        })?;
        Ok(Expr::literal(Cell::Int(sign * amount), ty))
    }

    /// An interval of one of the unit that comes next.
    pub fn one_unit(&mut self) -> Parsed<Expr> {
        let index = self.interval_unit()?;
        Ok(Expr::literal(
            Cell::Int(UNITS[index].size),
            interval_type(index),
        ))
    }

    pub fn interval_type(&mut self) -> Parsed<Type> {
        Ok(self.interval_units()?.0)
    }

    fn interval_units(&mut self) -> Parsed<(Type, &'static [Unit])> {
        let first = self.interval_unit()?;
        let start = self.here();
        let last = if self.eat("TO") {
            self.interval_unit()?
        } else {
            first
        };
        let units = UNITS.get(first..=last).filter(|units| {
            units
                .split_first()
                .is_some_and(|(_, later)| later.iter().all(|unit| unit.separator.is_some()))
        });
        let units = units
            .ok_or_else(|| ConfigError::new("no interval has this range").at(self.since(&start)))?;
        Ok((interval_type(first), units))
    }

    fn interval_unit(&mut self) -> Parsed<usize> {
        let index = unit_index(self.peek())
            .ok_or_else(|| self.expected("YEAR, MONTH, DAY, HOUR, MINUTE or SECOND"))?;
        self.take();
        // A precision only limits how many digits Flink lets one write.
        if self.sees("(") {
            self.parenthesized(|this| this.whole_number("a precision", 0..=10))?;
        }
        Ok(index)
    }
}

fn unit_index(token: &Token) -> Option<usize> {
    UNITS
        .iter()
        .position(|unit| token.is(unit.name) || token.is(&format!("{}S", unit.name)))
}

pub fn is_unit(token: &Token) -> bool {
    unit_index(token).is_some()
}

fn interval_type(unit: usize) -> Type {
    if unit < MONTH_UNITS {
        Type::IntervalMonths
    } else {
        Type::IntervalMillis
    }
}

fn interval_amount(text: &str, units: &[Unit]) -> Option<i64> {
    let digits = |text: &str| {
        text.bytes()
            .all(|byte| byte.is_ascii_digit())
            .then(|| text.parse::<i64>().ok())?
    };
    let (sign, mut rest) = text
        .strip_prefix('-')
        .map_or((1, text.trim_start_matches('+')), |rest| (-1, rest));
    let mut total = 0;
    if units.last()?.name == "SECOND"
        && let Some((whole, fraction)) = rest.split_once('.')
    {
        digits(fraction)?;
        (rest, total) = (whole, digits(&format!("{fraction:0<3.3}"))?);
    }
    for pair in units.windows(2).rev() {
        let (before, field) = rest.rsplit_once(pair[1].separator?)?;
        total += digits(field)?
            .checked_mul(pair[1].size)
            .filter(|amount| *amount < pair[0].size)?;
        rest = before;
    }
    Some(
        sign * digits(rest)?
            .checked_mul(units.first()?.size)?
            .checked_add(total)?,
    )
}

fn number(text: &str) -> Parsed<Expr> {
    let too_large = || ConfigError::new("this number is out of range");
    if text.contains(['e', 'E']) {
        let value = text
            .parse()
            .ok()
            .filter(|value: &f64| value.is_finite())
            .ok_or_else(too_large)?;
        return Ok(Expr::literal(Cell::Double(value), Type::Double));
    }
    if let Ok(value) = text.trim_end_matches('.').parse::<i64>() {
        return Ok(Expr::literal(
            Cell::Int(value),
            if i32::try_from(value).is_ok() {
                Type::Int
            } else {
                Type::BigInt
            },
        ));
    }
    let scale = text
        .split_once('.')
        .map_or(0, |(_, fraction)| fraction.len());
    let scale = u8::try_from(scale)
        .ok()
        .filter(|scale| *scale <= MAX_PRECISION)
        .ok_or_else(too_large)?;
    let precision = text
        .bytes()
        .filter(u8::is_ascii_digit)
        .count()
        .min(MAX_PRECISION.into()) as u8;
    let value = Decimal::parse(text, precision, scale).map_err(|_| too_large())?;
    Ok(Expr::literal(
        Cell::Decimal(value),
        Type::Decimal { precision, scale },
    ))
}

fn temporal(keyword: &str, text: &str) -> Parsed<Expr> {
    let digits = text
        .rsplit_once('.')
        .map_or(0, |(_, fraction)| fraction.trim_end().len().min(9) as u8);
    let ty = match keyword {
        "DATE" => Type::Date,
        "TIME" => Type::Time(digits),
        _ => Type::Timestamp(digits),
    };
    match read::from_text(text, &ty, &mut Arena::default()) {
        Ok(Cell::Null) => Err(ConfigError::new(format!("this {keyword} is empty"))),
        Ok(cell) => Ok(Expr::literal(cell, ty)),
        Err(error) => Err(ConfigError::new(format!(
            "this is not a {keyword}: {}",
            error.with_values()
        ))),
    }
}

fn binary(digits: &str) -> Parsed<Expr> {
    let bytes = hex::decode(digits)
        .map_err(|_| ConfigError::new("a binary literal needs pairs of hex digits"))?;
    let mut arena = Arena::default();
    let cell = arena.add_bytes(&bytes);
    Ok(Expr {
        ty: Type::Binary(bytes.len() as u32),
        node: Node::Literal(cell, Arc::new(arena)),
    })
}

/// `U&'\263A'`, whose escapes are UTF-16 units.
fn unicode(mut text: &str, escape: &str) -> Option<Expr> {
    let mut units = Vec::new();
    while let Some((plain, rest)) = text.split_once(escape).filter(|_| !escape.is_empty()) {
        units.extend(plain.encode_utf16());
        if let Some(rest) = rest.strip_prefix(escape) {
            units.extend(escape.encode_utf16());
            text = rest;
        } else {
            let (code, rest) = rest.split_at_checked(4)?;
            units.push(u16::from_be_bytes(hex::decode(code).ok()?.try_into().ok()?));
            text = rest;
        }
    }
    units.extend(text.encode_utf16());
    Some(Expr::text(&String::from_utf16(&units).ok()?))
}
