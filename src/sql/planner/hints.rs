//! LOOKUP hints.

use std::num::NonZeroUsize;

use crate::plan::RetryOnMiss;
use crate::settings::{ConfigError, FromOption, Setting};
use crate::sql::syntax::same_key;
use crate::sql::syntax::tree::{Hint, Name};
use crate::value::name::matching;

const RETRY: [&str; 4] = [
    "retry-predicate",
    "retry-strategy",
    "fixed-delay",
    "max-attempts",
];
/// Lookups here are always batched, asynchronous and in order.
const IDLE: [&str; 5] = ["async", "output-mode", "capacity", "timeout", "shuffle"];

/// Those of one SELECT.
pub struct LookupHints<'a>(Vec<LookupHint<'a>>);

struct LookupHint<'a> {
    table: &'a Setting,
    retry_on_miss: Option<RetryOnMiss>,
    used: bool,
}

impl<'a> LookupHints<'a> {
    pub fn read(hints: &'a [Hint], no_effect: &mut Vec<String>) -> Result<Self, ConfigError> {
        hints
            .iter()
            .map(|hint| read(hint, no_effect))
            .collect::<Result<_, _>>()
            .map(Self)
    }

    /// What the hints ask of the join whose table has these names.
    pub fn retry_for(&mut self, names: [&Name; 2]) -> Option<RetryOnMiss> {
        let names = names.into_iter().map(|name| (name.text.as_str(), ()));
        let mut retry = None;
        for hint in self
            .0
            .iter_mut()
            .filter(|hint| !matching(&hint.table.value, names.clone()).is_empty())
        {
            hint.used = true;
            retry = retry.or(hint.retry_on_miss);
        }
        retry
    }

    pub fn all_used(&self) -> Result<(), ConfigError> {
        let Some(LookupHint { table, .. }) = self.0.iter().find(|hint| !hint.used) else {
            return Ok(());
        };
        let error = table.error(format!(
            "this SELECT has no lookup join with `{}`",
            table.value
        ));
        Err(error.help("name the lookup table or its alias, in the SELECT that joins it"))
    }
}

fn read<'a>(hint: &'a Hint, no_effect: &mut Vec<String>) -> Result<LookupHint<'a>, ConfigError> {
    for option in &hint.options {
        let key = option.key.as_str();
        let is_one_of = |known: &[&str]| known.iter().any(|known| same_key(known, key));
        if is_one_of(&IDLE) {
            no_effect.push(format!("`{key}` in a LOOKUP hint"));
        } else if !is_one_of(&["table"]) && !is_one_of(&RETRY) {
            let error = option.error(format!("a LOOKUP hint has no option `{key}`"));
            return Err(error.suggest(key, RETRY.iter().chain(&IDLE).chain(&["table"])));
        }
    }
    let required = |key: &str| {
        let missing = || {
            ConfigError::new(format!("this hint needs the option `{key}`"))
                .at(hint.name.span.clone())
        };
        hint.options
            .iter()
            .rfind(|option| same_key(&option.key, key))
            .ok_or_else(missing)
    };
    let mut retry_on_miss = None;
    if RETRY.iter().any(|key| required(key).is_ok()) {
        for (key, only) in [
            ("retry-predicate", "lookup_miss"),
            ("retry-strategy", "fixed_delay"),
        ] {
            let option = required(key)?;
            if !option.value.eq_ignore_ascii_case(only) {
                return Err(option.error(format!("`{key}` must be {only}")));
            }
        }
        let attempts = value::<NonZeroUsize>(required("max-attempts")?)?.get();
        let max_attempts = u32::try_from(attempts).unwrap_or(u32::MAX);
        retry_on_miss = Some(RetryOnMiss {
            delay: value(required("fixed-delay")?)?,
            max_attempts,
        });
    }
    Ok(LookupHint {
        table: required("table")?,
        retry_on_miss,
        used: false,
    })
}

fn value<T: FromOption>(option: &Setting) -> Result<T, ConfigError> {
    T::from_option(option.value.trim())
        .map_err(|wanted| option.error(format!("`{}` must be {wanted}", option.key)))
}
