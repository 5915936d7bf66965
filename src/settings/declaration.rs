use std::time::Duration;

/// One option. Validation, environment names, `check` and the reference page all come from this.
#[derive(Clone, Copy, Debug)]
pub struct Opt {
    /// A name that ends in `.*` stands for a family, such as `properties.*`.
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    pub kind: Kind,
    pub default: Option<&'static str>,
    pub doc: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Text,
    /// Never shown, and may be read from a file.
    Secret,
    Flag,
    Integer,
    Number,
    /// Milliseconds, or a number with a unit: `10s`, `1 min`.
    Duration,
    /// Bytes, or a number with a unit: `64mb`.
    Size,
    /// One of these, in any letter case. It is read back as spelled here.
    Choice(&'static [&'static str]),
    /// Known, and out of scope. The doc says the way out.
    Refused,
}

impl Opt {
    pub const fn new(name: &'static str, kind: Kind, doc: &'static str) -> Self {
        Self {
            name,
            aliases: &[],
            kind,
            default: None,
            doc,
        }
    }

    pub const fn default(self, default: &'static str) -> Self {
        Self {
            default: Some(default),
            ..self
        }
    }

    pub const fn aliases(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        std::iter::once(self.name).chain(self.aliases.iter().copied())
    }
}

/// The options of one connector in one role.
#[derive(Clone, Copy, Debug)]
pub struct OptionSet {
    /// In groups, so that connectors can share some. Where a name comes twice, the first declaration gives its default.
    pub options: &'static [&'static [Opt]],
    /// Names, or families such as `druid.*`, that Flink or ChunJun know and that cannot change the rows here.
    pub no_effect: &'static [&'static str],
}

impl OptionSet {
    pub fn iter(&self) -> impl Iterator<Item = &'static Opt> + use<> {
        self.options.iter().copied().flatten()
    }
}

impl Kind {
    /// The value in its declared spelling, or what is wrong with it.
    pub(super) fn validate(self, value: &str) -> Result<String, String> {
        let trimmed = value.trim();
        match self {
            Self::Text | Self::Secret | Self::Refused => return Ok(value.to_owned()),
            Self::Flag => bool::from_option(trimmed).map(drop)?,
            Self::Integer => i64::from_option(trimmed).map(drop)?,
            Self::Number => f64::from_option(trimmed).map(drop)?,
            Self::Duration => Duration::from_option(trimmed).map(drop)?,
            Self::Size => {
                return with_unit(trimmed, SIZES)
                    .map(|bytes| bytes.to_string())
                    .ok_or("a size such as 1048576 or 64mb".into());
            }
            Self::Choice(choices) => {
                let choice = choices
                    .iter()
                    .find(|choice| choice.eq_ignore_ascii_case(trimmed));
                return choice
                    .map(|choice| (*choice).to_owned())
                    .ok_or_else(|| format!("one of {}", choices.join(", ")));
            }
        }
        Ok(trimmed.to_owned())
    }
}

/// What an option can be read as. The error says what was expected.
pub trait FromOption: Sized {
    fn from_option(text: &str) -> Result<Self, String>;
}

impl FromOption for String {
    fn from_option(text: &str) -> Result<Self, String> {
        Ok(text.to_owned())
    }
}

impl FromOption for bool {
    fn from_option(text: &str) -> Result<Self, String> {
        text.to_ascii_lowercase()
            .parse()
            .map_err(|_| "true or false".into())
    }
}

impl FromOption for f64 {
    fn from_option(text: &str) -> Result<Self, String> {
        text.parse()
            .ok()
            .filter(|number: &f64| number.is_finite())
            .ok_or("a number".into())
    }
}

macro_rules! whole_numbers {
    ($($number:ty: $expected:literal),*) => {$(
        impl FromOption for $number {
            fn from_option(text: &str) -> Result<Self, String> {
                text.parse().map_err(|_| $expected.into())
            }
        }
    )*};
}

whole_numbers!(
    i64: "a whole number",
    u16: "a whole number from 0 to 65535",
    u32: "a whole number from 0 to 4294967295",
    u64: "a whole number, 0 or more",
    usize: "a whole number, 0 or more",
    std::num::NonZeroUsize: "a whole number, 1 or more"
);

impl FromOption for Duration {
    fn from_option(text: &str) -> Result<Self, String> {
        // No sum of an instant and a century overflows.
        const CENTURY: u64 = 36_500 * 86_400_000;
        let millis = with_unit(text, DURATIONS)
            .ok_or("a duration such as 500 (milliseconds), 10s or 1 min")?;
        Ok(Self::from_millis(millis.min(CENTURY)))
    }
}

type Units = &'static [(&'static [&'static str], u64)];

const DURATIONS: Units = &[
    (
        &["", "ms", "milli", "millis", "millisecond", "milliseconds"],
        1,
    ),
    (&["s", "sec", "secs", "second", "seconds"], 1000),
    (&["m", "min", "mins", "minute", "minutes"], 60_000),
    (&["h", "hour", "hours"], 3_600_000),
    (&["d", "day", "days"], 86_400_000),
];

const SIZES: Units = &[
    (&["", "b", "bytes"], 1),
    (&["k", "kb", "kib"], 1 << 10),
    (&["m", "mb", "mib"], 1 << 20),
    (&["g", "gb", "gib"], 1 << 30),
];

fn with_unit(text: &str, units: Units) -> Option<u64> {
    let (number, unit) = text.split_at(
        text.find(|c: char| !c.is_ascii_digit())
            .unwrap_or(text.len()),
    );
    let (_, factor) = units.iter().find(|(names, _)| {
        names
            .iter()
            .any(|name| name.eq_ignore_ascii_case(unit.trim()))
    })?;
    number.parse::<u64>().ok()?.checked_mul(*factor)
}
