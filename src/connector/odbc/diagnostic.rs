//! What each of a driver's errors means for the job.

use std::fmt;

use crate::connector::database::QueryError;
use crate::error::ServiceError;
use crate::lookup::LookupError;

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

    fn refuses_the_login(&self) -> bool {
        // Drivers other than IBM's may report a wrong password as a connection failure.
        let message = self.message.to_lowercase();
        let words = [
            "authentication failed",
            "no password supplied",
            "access denied for user",
            "login failed",
        ];
        self.code == -30082
            || self.state.starts_with("28")
            || words.iter().any(|words| message.contains(words))
    }

    /// A certificate for another host, one that is not trusted, or no Db2 Connect licence.
    fn refuses_this_client(&self) -> bool {
        matches!(self.code, -20576 | -1598)
            || (self.code == -30081 && self.message.contains("\"414\""))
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
            _ if diagnostic.refuses_the_login() => ServiceError::Misconfigured(format!(
                "the login was refused, and is not tried again: {cause}"
            ))
            .into(),
            _ if diagnostic.refuses_this_client() => ServiceError::Misconfigured(cause).into(),
            // No such database.
            _ if diagnostic.code == -30061 => Self::Other(LookupError::Unreadable(cause)),
            _ if diagnostic.is_outage() => ServiceError::Outage(cause).into(),
            // Text that is too long, or that the database's encoding lacks.
            "22001" | "22021" | "22P05" => Self::Parameter(cause),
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
        for (code, state) in [(-30082, "08001"), (-1598, "42968"), (-20576, "08001")] {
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
    }
}
