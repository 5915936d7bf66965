//! `CREATE TABLE … LIKE`: a base table's schema merged with a new one.

use crate::settings::ConfigError;
use crate::sql::syntax::same_key;
use crate::sql::syntax::tree::{ColumnDefinition, Feature, Merge, Name, Schema};

pub fn merge(
    base: &Schema,
    own: &Schema,
    rules: &[(Merge, Option<Feature>)],
) -> Result<Schema, ConfigError> {
    // A rule for one feature beats a rule for ALL, in whichever order they stand.
    let rule = |feature| {
        let stated = |wanted| {
            rules
                .iter()
                .rfind(|(_, feature)| *feature == wanted)
                .map(|(merge, _)| *merge)
        };
        let default = if feature == Feature::Options {
            Merge::Overwriting
        } else {
            Merge::Including
        };
        stated(Some(feature)).or(stated(None)).unwrap_or(default)
    };
    let kept = |feature| rule(feature) != Merge::Excluding;
    let mut merged = Schema::default();

    merged.columns.extend(
        base.columns
            .iter()
            .filter(|column| feature_of(column).is_none_or(kept))
            .cloned(),
    );
    let inherited = merged.columns.len();
    for column in &own.columns {
        let overwrites = |old: &ColumnDefinition| {
            let feature = feature_of(column).filter(|feature| rule(*feature) == Merge::Overwriting);
            old.name() == column.name() && feature.is_some() && feature_of(old) == feature
        };
        match merged.columns[..inherited]
            .iter_mut()
            .find(|old| overwrites(old))
        {
            Some(old) => *old = column.clone(),
            None => merged.columns.push(column.clone()),
        }
    }

    merged.options.extend(
        base.options
            .iter()
            .filter(|_| kept(Feature::Options))
            .cloned(),
    );
    for option in &own.options {
        if rule(Feature::Options) == Merge::Including
            && base
                .options
                .iter()
                .any(|old| same_key(&old.key, &option.key))
        {
            let message = format!("the base table has the option `{}` already", option.key);
            return Err(option.error(message).help("add (OVERWRITING OPTIONS)"));
        }
        merged
            .options
            .retain(|old| !same_key(&old.key, &option.key));
        merged.options.push(option.clone());
    }

    let base_key = if kept(Feature::Constraints) {
        &base.primary_key[..]
    } else {
        &[]
    };
    if let ([_, ..], [own, ..]) = (base_key, &own.primary_key[..]) {
        return Err(conflict("a primary key", "EXCLUDING CONSTRAINTS", own));
    }
    merged.primary_key = [base_key, &own.primary_key].concat();

    let base_watermark = base
        .watermark
        .as_ref()
        .filter(|_| kept(Feature::Watermarks));
    merged.watermark = own.watermark.as_ref().or(base_watermark).cloned();
    Ok(merged)
}

/// `None` for a physical column, which is always inherited.
fn feature_of(column: &ColumnDefinition) -> Option<Feature> {
    match column {
        ColumnDefinition::Computed(..) => Some(Feature::Generated),
        ColumnDefinition::Stored { column, .. } => {
            column.metadata.as_ref().map(|_| Feature::Metadata)
        }
    }
}

fn conflict(what: &str, rule: &str, name: &Name) -> ConfigError {
    ConfigError::new(format!("the base table has {what} already"))
        .help(format!("add ({rule})"))
        .at(name.span.clone())
}
