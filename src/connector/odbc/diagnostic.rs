//! What each of a driver's errors means for the job.

use std::fmt;

use crate::connector::database::QueryError;
use crate::error::ServiceError;
use crate::lookup::LookupError;
use crate::telemetry::redact;

#[derive(Clone, Debug)]
pub struct Diagnostic {
    /// The SQLSTATE.
    pub state: String,
    /// The database's own number.
    pub code: i32,
    pub message: String,
}

impl Diagnostic {
    /// For a failure that the driver does not explain.
    pub fn unusable(message: &str) -> Self {
        Self {
            state: "08003".into(),
            code: 0,
            message: message.into(),
        }
    }

    pub fn is_missing_driver(&self) -> bool {
        self.state == "IM002" || self.state == "IM003" || self.message.contains("Can't open lib")
    }

    /// SQL30082N with the reason 15, 21 or 26: the server's security service, such as LDAP, has failed or is out of
    /// resources. Some servers answer a wrong password so too.
    fn leaves_the_login_unchecked(&self) -> bool {
        // The reason is the first quoted part, in every language.
        let reason = self.message.split('"').nth(1);
        self.code == -30082 && matches!(reason, Some("15" | "21" | "26"))
    }

    pub fn refuses_the_login(&self) -> bool {
        // Drivers other than IBM's may report a wrong password as a connection failure.
        let message = self.message.to_lowercase();
        let words = [
            "authentication failed",
            "no password supplied",
            "access denied for user",
            "login failed",
        ];
        matches!(self.code, -30082 | -1403 | -1404)
            || self.state.starts_with("28")
            || words.iter().any(|words| message.contains(words))
    }

    /// A certificate for another host, one that is not trusted, no Db2 Connect licence, or no CONNECT privilege.
    fn refuses_this_client(&self) -> bool {
        matches!(self.code, -20576 | -1598 | -30060 | -1060)
            || (self.code == -30081 && self.message.contains("\"414\""))
    }

    /// A parameter that is too large for its column or cannot be translated, as the server or IBM's driver finds it.
    fn refuses_a_parameter(&self) -> bool {
        matches!(
            (self.code, self.state.as_str()),
            (-302 | -330, _) | (-99999, "22001")
        )
    }

    /// Errors about a connection, a login, a name or the driver quote no row or key, and their details are needed.
    fn may_quote_values(&self) -> bool {
        let classes = ["08", "28", "42", "IM", "01000"];
        self.code != -30081 && !classes.iter().any(|class| self.state.starts_with(class))
    }

    fn is_outage(&self) -> bool {
        // A connection, a deadlock or lock timeout, a lack of resources, the system, a timeout.
        let states = ["08", "40", "53", "57", "58", "HYT", "HY001", "HY008"];
        let codes = [-30081, -30108, -1224, -1032, -1035, -1040, -1776];
        states.iter().any(|state| self.state.starts_with(state))
            || codes.contains(&self.code)
            || self.message.contains("is locked")
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let message = self
            .message
            .split(|c: char| c.is_whitespace() || c.is_control())
            .filter(|word| !word.is_empty());
        let message = message.collect::<Vec<_>>().join(" ");
        let message = if self.may_quote_values() {
            redact::server_text(message)
        } else {
            message
        };
        if message.contains(&self.state) {
            f.write_str(&message)
        } else {
            write!(f, "{message} (SQLSTATE {})", self.state)
        }
    }
}

impl From<Diagnostic> for QueryError {
    fn from(diagnostic: Diagnostic) -> Self {
        let cause = diagnostic.to_string();
        match diagnostic.state.as_str() {
            _ if diagnostic.leaves_the_login_unchecked() => {
                Self::Other(LookupError::LoginUnchecked(cause))
            }
            _ if diagnostic.refuses_the_login() => ServiceError::Misconfigured(format!(
                "the login was refused, and is not tried again: {cause}"
            ))
            .into(),
            _ if diagnostic.refuses_this_client() => ServiceError::Misconfigured(cause).into(),
            // No such database.
            _ if diagnostic.code == -30061 => Self::Other(LookupError::Unreadable(cause)),
            _ if diagnostic.is_outage() => ServiceError::Outage(cause).into(),
            _ if diagnostic.refuses_a_parameter() => Self::Parameter(cause),
            // Text that is too long, or that the database's encoding lacks.
            "22001" | "22021" | "22P05" => Self::Text(cause),
            // IBM's driver has no words for a state that it does not know.
            "42X05" => Self::Other(LookupError::Unreadable(format!(
                "the table does not exist: {cause}"
            ))),
            _ => Self::Other(LookupError::Unreadable(cause)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn meaning(code: i32, state: &str) -> QueryError {
        Diagnostic {
            state: state.into(),
            code,
            message: String::new(),
        }
        .into()
    }

    #[test]
    fn db2s_documented_errors_are_outages_refusals_or_the_end() {
        for (code, state) in [
            (-30081, "08001"),
            (-99999, "40003"),
            (-1224, "55032"),
            (-911, "40001"),
            (-904, "57011"),
        ] {
            assert!(
                matches!(
                    meaning(code, state),
                    QueryError::Other(LookupError::Service(ServiceError::Outage(_)))
                ),
                "{code}"
            );
        }
        for (code, state) in [
            (-30082, "08001"),
            (-1598, "42968"),
            (-20576, "08001"),
            (-30060, "08004"),
            (-1060, "08004"),
            (-1403, "08004"),
            (-1404, "08004"),
        ] {
            assert!(
                matches!(
                    meaning(code, state),
                    QueryError::Other(LookupError::Service(ServiceError::Misconfigured(_)))
                ),
                "{code}"
            );
        }
        for (code, state) in [
            (-204, "42704"),
            (-551, "42501"),
            (-30061, "08004"),
            (-802, "22012"),
        ] {
            assert!(
                matches!(
                    meaning(code, state),
                    QueryError::Other(LookupError::Unreadable(_))
                ),
                "{code}"
            );
        }
        assert!(matches!(meaning(-302, "22001"), QueryError::Parameter(_)));
        assert!(matches!(meaning(-302, "22003"), QueryError::Parameter(_)));
        assert!(matches!(meaning(-433, "22001"), QueryError::Text(_)));
    }

    #[test]
    fn only_a_failure_of_the_security_service_leaves_a_login_unchecked() {
        for (reason, is_unchecked) in [
            (15, true),
            (21, true),
            (26, true),
            (1, false),
            (19, false),
            (24, false),
        ] {
            let diagnostic = Diagnostic {
                state: "08001".into(),
                code: -30082,
                message: format!(
                    r#"SQL30082N Security processing failed with reason "{reason}" ("X")."#
                ),
            };
            assert_eq!(
                diagnostic.leaves_the_login_unchecked(),
                is_unchecked,
                "{reason}"
            );
        }
    }
}
