//! Functions of doubles, and random values.

use std::f64::consts::{E, LN_2, PI};
use std::sync::{Mutex, PoisonError};

use super::Definition;
use crate::expr::Expr;
use crate::expr::call::{Call, ExprResult};
use crate::telemetry::redact;
use crate::value::{Cell, RecordError, Type};

/// Each function comes from whichever of `libm` and the C library agrees more often with Java's last digit.
pub const FUNCTIONS: &[Definition] = &[
    ("POWER", 2..=2, |call| of_two(call, f64::powf)),
    ("SQRT", 1..=1, |call| of_one(call, f64::sqrt)),
    ("EXP", 1..=1, |call| of_one(call, f64::exp)),
    ("LN", 1..=1, |call| of_one(call, f64::ln)),
    ("LOG", 1..=2, |call| {
        if call.args.len() == 1 {
            of_one(call, f64::ln)
        } else {
            of_two(call, |base, x| x.log(base))
        }
    }),
    ("LOG2", 1..=1, |call| of_one(call, |x| x.ln() / LN_2)),
    ("LOG10", 1..=1, |call| of_one(call, libm::log10)),
    ("SIN", 1..=1, |call| of_one(call, f64::sin)),
    ("COS", 1..=1, |call| of_one(call, f64::cos)),
    ("TAN", 1..=1, |call| of_one(call, f64::tan)),
    ("COT", 1..=1, |call| of_one(call, |x| x.tan().recip())),
    ("ASIN", 1..=1, |call| of_one(call, libm::asin)),
    ("ACOS", 1..=1, |call| of_one(call, libm::acos)),
    ("ATAN", 1..=1, |call| of_one(call, libm::atan)),
    ("ATAN2", 2..=2, |call| of_two(call, libm::atan2)),
    ("SINH", 1..=1, |call| of_one(call, libm::sinh)),
    ("COSH", 1..=1, |call| of_one(call, libm::cosh)),
    ("TANH", 1..=1, |call| of_one(call, f64::tanh)),
    ("DEGREES", 1..=1, |call| of_one(call, f64::to_degrees)),
    ("RADIANS", 1..=1, |call| of_one(call, f64::to_radians)),
    ("PI", 0..=0, |_| {
        Ok(Expr::literal(Cell::Double(PI), Type::Double))
    }),
    ("E", 0..=0, |_| {
        Ok(Expr::literal(Cell::Double(E), Type::Double))
    }),
    ("RAND", 0..=1, |call| {
        random(call, Type::Double, 0, |generator, _| {
            Ok(Cell::Double(generator.fraction()))
        })
    }),
    ("RAND_INTEGER", 1..=2, |call| {
        random(call, Type::Int, 1, |generator, bound| {
            generator.below(bound).map(Cell::Int)
        })
    }),
    ("UUID", 0..=0, uuid),
];

fn of_one(call: Call, function: fn(f64) -> f64) -> ExprResult {
    call.returns(Type::Double, move |_, x: f64| Ok(Cell::Double(function(x))))
}

fn of_two(call: Call, function: fn(f64, f64) -> f64) -> ExprResult {
    call.returns(Type::Double, move |_, (x, y): (f64, f64)| {
        Ok(Cell::Double(function(x, y)))
    })
}

/// The generator that Java specifies, so that a seed gives Flink's numbers.
struct Generator(u64);

impl Generator {
    const MULTIPLIER: u64 = 0x5_DEEC_E66D;

    fn new(seed: i64) -> Self {
        Self(seed.cast_unsigned() ^ Self::MULTIPLIER)
    }

    fn bits(&mut self, count: u32) -> i64 {
        self.0 = self.0.wrapping_mul(Self::MULTIPLIER).wrapping_add(11) % (1 << 48);
        (self.0 >> (48 - count)).cast_signed()
    }

    fn fraction(&mut self) -> f64 {
        ((self.bits(26) << 27) + self.bits(27)) as f64 / (1_u64 << 53) as f64
    }

    fn below(&mut self, bound: i64) -> Result<i64, RecordError> {
        const RANGE: i64 = 1 << 31;
        if !(1..RANGE).contains(&bound) {
            return Err(RecordError::new(format!(
                "`RAND_INTEGER`: the bound must be a positive INT, not {}",
                redact::value(bound)
            )));
        }
        loop {
            match self.bits(31) {
                drawn if RANGE % bound == 0 => return Ok(drawn * bound / RANGE),
                drawn if drawn < RANGE - RANGE % bound => return Ok(drawn % bound),
                _favours_small_numbers => {}
            }
        }
    }
}

/// A seed may come before the `plain` arguments. A constant one starts a sequence, and any other decides its row's value.
fn random(
    call: Call,
    ty: Type,
    plain: usize,
    draw: fn(&mut Generator, i64) -> Result<Cell, RecordError>,
) -> ExprResult {
    let seeded = call.args.len() > plain;
    let sequence = call
        .args
        .first()
        .and_then(Expr::constant_integer)
        .filter(|_| seeded)
        .map(Generator::new)
        .map(Mutex::new);
    call.expect_all::<i64>()?
        .volatile(ty, move |args, row, arena| {
            let mut values = [fastrand::i64(..), 0];
            for (value, arg) in values[usize::from(!seeded)..].iter_mut().zip(args) {
                let Cell::Int(given) = arg.eval(row, arena)? else {
                    return Ok(Cell::Null);
                };
                *value = given;
            }
            let [seed, bound] = values;
            match &sequence {
                Some(sequence) => draw(
                    &mut sequence.lock().unwrap_or_else(PoisonError::into_inner),
                    bound,
                ),
                None => draw(&mut Generator::new(seed), bound),
            }
        })
}

fn uuid(call: Call) -> ExprResult {
    call.volatile(Type::Char(36), |_, _, arena| {
        Ok(arena.add_text(
            uuid::Uuid::new_v4()
                .hyphenated()
                .encode_lower(&mut uuid::Uuid::encode_buffer()),
        ))
    })
}
