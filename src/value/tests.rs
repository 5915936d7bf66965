//! Decimals against big integers, and the text forms of times and doubles against independent readers.

use num_bigint::BigInt;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::decimal::POWERS;
use super::text::{Fraction, write_float, write_timestamp};
use super::time::parse_timestamp;
use super::{Decimal, RecordError, Rounding, Timestamp, Zone};

/// The same cases on every run. `PROPTEST_CASES` asks for more.
pub fn seeded() -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

fn ten_to(exponent: impl Into<u32>) -> BigInt {
    BigInt::from(10).pow(exponent.into())
}

/// Of every length, with runs of nines and fives, which decide roundings.
fn decimal() -> impl Strategy<Value = Decimal> {
    ("-?([0-9]{1,38}|[0459]{1,38}|[0-9]{1,3})", 0..=38_u8)
        .prop_map(|(digits, scale)| Decimal::new(digits.parse().unwrap(), scale))
}

fn precision_and_scale() -> impl Strategy<Value = (u8, u8)> {
    prop_oneof![Just(38_u8), 1..=38_u8].prop_flat_map(|precision| (Just(precision), 0..=precision))
}

/// The number × 10^38.
fn exact(value: Decimal) -> BigInt {
    value.unscaled() * ten_to(38 - value.scale())
}

fn half_away(numerator: BigInt, denominator: &BigInt) -> BigInt {
    let size =
        (numerator.magnitude() * 2_u8 + denominator.magnitude()) / (denominator.magnitude() * 2_u8);
    BigInt::from_biguint(numerator.sign() * denominator.sign(), size)
}

/// The fraction as a decimal of the type, or `None` if it overflows.
fn expected(
    numerator: BigInt,
    denominator: &BigInt,
    (precision, scale): (u8, u8),
) -> Option<Decimal> {
    let unscaled = i128::try_from(half_away(numerator * ten_to(scale), denominator)).ok()?;
    (unscaled.unsigned_abs() < POWERS[usize::from(precision)].unsigned_abs())
        .then(|| Decimal::new(unscaled, scale))
}

fn text_of(write: impl FnOnce(&mut Vec<u8>)) -> String {
    let mut out = Vec::new();
    write(&mut out);
    String::from_utf8(out).unwrap()
}

fn timestamp() -> impl Strategy<Value = Timestamp> {
    (-719_162..=2_932_896, 0..86_400_000_000_000_i64, 0..=9_u8)
        .prop_map(|(day, nanos, digits)| Timestamp::new(day, nanos).truncated(digits))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: seeded().cases * 8, ..seeded() })]

    #[test]
    fn sums_products_and_remainders_are_exact_then_rounded(a in decimal(), b in decimal(), ty in precision_and_scale()) {
        let one = ten_to(38_u8);
        prop_assert_eq!(a.compare(b), exact(a).cmp(&exact(b)));
        prop_assert_eq!(a.rescale(ty.0, ty.1).ok(), expected(exact(a), &one, ty));
        prop_assert_eq!(a.plus(b, ty.0, ty.1).ok(), expected(exact(a) + exact(b), &one, ty));
        prop_assert_eq!(a.times(b, ty.0, ty.1).ok(), expected(exact(a) * exact(b), &ten_to(76_u8), ty));
        let remainder = (b.unscaled() != 0).then(|| expected(exact(a) % exact(b), &one, ty)).flatten();
        prop_assert_eq!(a.remainder(b, ty.0, ty.1).ok(), remainder);
    }

    #[test]
    fn a_quotient_is_rounded_to_38_digits_and_then_to_its_scale(a in decimal(), b in decimal(), ty in precision_and_scale()) {
        if b.unscaled() == 0 {
            prop_assert_eq!(a.divided_by(b, ty.0, ty.1), Err(RecordError::new("division by zero")));
        } else {
            let long = exact(a) * ten_to(200_u8) / exact(b);
            let unit = ten_to(long.magnitude().to_string().len().saturating_sub(38) as u32);
            prop_assert_eq!(a.divided_by(b, ty.0, ty.1).ok(), expected(half_away(long, &unit) * unit, &ten_to(200_u8), ty));
        }
    }

    #[test]
    fn rounding_to_a_digit_moves_the_way_it_is_told(value in decimal(), digits in -37..38_i64) {
        let unit = ten_to((38 - digits) as u32);
        let rounded = |rounding| value.round(digits, rounding, 38, value.scale()).map(exact);
        if let (Ok(floor), Ok(ceiling)) = (rounded(Rounding::Floor), rounded(Rounding::Ceiling)) {
            prop_assert!(floor <= exact(value) && exact(value) <= ceiling && &ceiling - &floor <= unit);
            prop_assert_eq!(rounded(Rounding::TowardZero), Ok(exact(value) / &unit * &unit));
            prop_assert_eq!(rounded(Rounding::HalfAwayFromZero), Ok(half_away(exact(value), &unit) * &unit));
        }
    }

    #[test]
    fn a_numeral_of_any_length_is_rounded_once(
        whole in "-?[0459]{1,45}", fraction in "[0459]{0,45}", exponent in -60..60_i32, ty in precision_and_scale(),
    ) {
        let numerator = format!("{whole}{fraction}").parse::<BigInt>().unwrap() * ten_to((60 + exponent) as u32);
        let read = Decimal::parse(&format!("{whole}.{fraction}e{exponent}"), ty.0, ty.1);
        prop_assert_eq!(read.ok(), expected(numerator, &ten_to(60 + fraction.len() as u32), ty));
    }

    #[test]
    fn a_decimal_reads_back_from_its_text(value in decimal()) {
        let text = text_of(|out| value.write(out));
        prop_assert_eq!(Decimal::parse(&text, 38, value.scale()), Ok(value));
        prop_assert_eq!(Ok(value.to_f64()), text.parse());
    }

    #[test]
    fn a_double_reads_back_from_its_text(value in prop::num::f64::NORMAL | prop::num::f64::SUBNORMAL, small in -2e7..2e7_f64) {
        for value in [value, small, small.round(), small / 1e9] {
            let text = text_of(|out| write_float(value, out));
            prop_assert_eq!(text.parse(), Ok(value));
            prop_assert_eq!(text.contains('E'), value != 0.0 && !(1e-3..1e7).contains(&value.abs()), "{}", text);
        }
    }

    #[test]
    fn a_timestamp_is_written_as_chrono_writes_it_and_reads_back(time in timestamp()) {
        let chrono = |pattern| time.naive().format(pattern).to_string();
        prop_assert_eq!(text_of(|out| write_timestamp(time, b' ', Fraction::Exactly(6), out)), chrono("%Y-%m-%d %H:%M:%S%.6f"));
        let shortest = text_of(|out| write_timestamp(time, b'T', Fraction::AtLeast(0), out));
        for text in [shortest, chrono("%Y/%-m/%-d %-H:%M:%S%.f"), chrono("%Y-%m-%d-%H.%M.%S%.9f000")] {
            prop_assert_eq!(parse_timestamp(&text), Ok((time, None)));
        }
    }

    #[test]
    fn damaged_timestamp_text_is_refused_or_in_range(text in "[0-9]{0,5}(-[0-9]{0,3}){0,2}[ Té]?([0-9]{0,2}[:.+Z-]?){0,6}") {
        prop_assert!(parse_timestamp(&text).ok().is_none_or(|(time, _)| time.checked().is_ok()));
    }

    #[test]
    fn a_wall_clock_names_an_instant_that_shows_it(seconds in 0..2_000_000_000_i64, zone in "America/New_York|Australia/Lord_Howe|GMT-3:30") {
        let zone: Zone = zone.parse().unwrap();
        let wall_clock = zone.wall_clock(Timestamp { seconds, nanos: 0 });
        prop_assert_eq!(zone.wall_clock(zone.instant(wall_clock)), wall_clock);
        prop_assert!(zone.instant(wall_clock).seconds <= seconds);
    }
}
