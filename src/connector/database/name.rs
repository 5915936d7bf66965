use super::SqlSyntax;
use super::options::{SCHEMA, TABLE_NAME};
use crate::settings::{ConfigError, Options};

/// A table's name, with its schema if one is given.
#[derive(Clone, Debug)]
pub struct TableName(Vec<Part>);

#[derive(Clone, Debug)]
enum Part {
    Plain(String),
    Quoted(String),
}

impl TableName {
    pub fn read(options: &Options) -> Result<Self, ConfigError> {
        let mut name = Self::parse(&options.get::<String>(&TABLE_NAME)?);
        if let Some(schema) = options
            .maybe::<String>(&SCHEMA)?
            .filter(|schema| !schema.trim().is_empty())
        {
            if name.has_schema() {
                return Err(options.error(&SCHEMA, "`table-name` names a schema already"));
            }
            name.0.splice(..0, Self::parse(&schema).0);
        }
        if name
            .0
            .iter()
            .any(|(Part::Plain(part) | Part::Quoted(part))| part.is_empty() || part.contains('\0'))
        {
            return Err(options.error(&TABLE_NAME, "`table-name` must be `NAME` or `SCHEMA.NAME`"));
        }
        Ok(name)
    }

    fn parse(written: &str) -> Self {
        let mut open_quote = None;
        let parts = written.split(|c| {
            match open_quote {
                None if matches!(c, '"' | '`') => open_quote = Some(c),
                Some(quote) if c == quote => open_quote = None,
                _ => {}
            }
            c == '.' && open_quote.is_none()
        });
        let part = |part: &str| {
            let inside = |quote: &str| {
                Some(
                    part.strip_prefix(quote)?
                        .strip_suffix(quote)?
                        .replace(&quote.repeat(2), quote),
                )
            };
            inside("\"")
                .or_else(|| inside("`"))
                .map_or_else(|| Part::Plain(part.to_owned()), Part::Quoted)
        };
        Self(parts.map(str::trim).map(part).collect())
    }

    /// The schema, if there is one, and the table of a name that [`Self::spelled`] has written.
    pub fn split(spelled: &str) -> (Option<String>, String) {
        let parts = Self::parse(spelled).0.into_iter();
        let mut names = parts.map(|(Part::Plain(name) | Part::Quoted(name))| name);
        let table = names.next_back().unwrap_or_default();
        (names.next_back(), table)
    }

    pub fn has_schema(&self) -> bool {
        self.0.len() > 1
    }

    /// Quoted, after `fold` has been applied to the parts that were written without quotes.
    pub fn spelled(&self, syntax: &SqlSyntax, fold: impl Fn(&str) -> String) -> String {
        let parts = self.0.iter().map(|part| match part {
            Part::Plain(name) => syntax.quoted(&fold(name)),
            Part::Quoted(name) => syntax.quoted(name),
        });
        parts.collect::<Vec<_>>().join(".")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_parts_are_folded_and_nothing_ends_the_quotes() {
        let syntax = SqlSyntax {
            quote: '"',
            folds_to_upper: true,
            suffix: String::new(),
        };
        let spelled = |written| TableName::parse(written).spelled(&syntax, str::to_ascii_uppercase);
        assert_eq!(spelled("app.dim"), r#""APP"."DIM""#);
        assert_eq!(spelled(r#"app."a.""b""#), r#""APP"."a.""b""#);
        assert_eq!(spelled(r#"t" WHERE 1=1 --"#), r#""T"" WHERE 1=1 --""#);
    }
}
