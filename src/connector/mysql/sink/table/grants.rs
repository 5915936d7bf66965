//! Privileges that cannot be tried out without changing something.

use std::sync::LazyLock;

use regex::Regex;

use crate::connector::mysql::connection::Connection;
use crate::connector::mysql::quote::{TableName, unquote};
use crate::error::ServiceError;
use crate::value::name::alike;

/// Fails only where a privilege is surely missing. What a role or a pattern may give is left for the server to judge.
pub async fn require(
    connection: &mut Connection,
    privileges: &[&str],
    table: &TableName,
) -> Result<(), ServiceError> {
    let grants: Vec<String> = match connection.query("SHOW GRANTS").await {
        Err(error) if !error.is_outage() => return Ok(()),
        grants => grants?,
    };
    let is_missing =
        |privilege: &&&str| !grants.iter().any(|grant| may_give(grant, privilege, table));
    match privileges.iter().find(is_missing) {
        Some(privilege) => Err(ServiceError::Misconfigured(format!(
            "the login lacks the {privilege} privilege, which the job needs for {table}"
        ))),
        None => Ok(()),
    }
}

fn may_give(grant: &str, privilege: &str, name: &TableName) -> bool {
    static GRANT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^GRANT (.+?) ON (\*|`(?:[^`]|``)+`)\.(\*|`(?:[^`]|``)+`) TO ")
            .expect("the pattern is fixed")
    });
    let Some((_, [privileges, database, table])) =
        GRANT.captures(grant).map(|found| found.extract())
    else {
        return true;
    };
    // In a database's name, `%` and `_` are wildcards unless they are escaped.
    let pattern = regex::escape(&unquote(database))
        .replace('%', ".*")
        .replace('_', ".")
        .replace(r"\\", "");
    let covers_database = database == "*"
        || Regex::new(&format!("(?i)^{pattern}$"))
            .ok()
            .is_none_or(|pattern| pattern.is_match(&name.database));
    let covers_table = table == "*" || alike(&unquote(table), &name.table);
    let mut listed = privileges
        .split(',')
        .map(|listed| listed.split('(').next().unwrap_or_default().trim());
    covers_database
        && covers_table
        && listed.any(|listed| listed == privilege || listed.starts_with("ALL"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grant_gives_its_own_privileges_within_its_scope() {
        let table = TableName::parse("my_shop.orders", None).unwrap();
        for (grant, gives) in [
            ("GRANT USAGE ON *.* TO 'u'", false),
            ("GRANT ALL PRIVILEGES ON *.* TO 'u'", true),
            (r"GRANT SELECT, CREATE ON `my\_shop`.* TO `u`@`%`", true),
            ("GRANT CREATE ON `my%`.* TO 'u'", true),
            ("GRANT CREATE VIEW ON `my_shop`.* TO 'u'", false),
            ("GRANT CREATE ON `my_shop`.`other` TO 'u'", false),
            ("GRANT CREATE ON `other`.* TO 'u'", false),
            ("GRANT `writers`@`%` TO `u`@`%`", true),
        ] {
            assert_eq!(may_give(grant, "CREATE", &table), gives, "{grant}");
        }
    }
}
