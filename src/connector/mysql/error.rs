//! What each of the server's and the driver's errors means for the job.

use std::io::ErrorKind;

use mysql_async::{DriverError, IoError, ServerError};

use crate::error::ServiceError;
use crate::telemetry::redact;

pub const ACCESS_DENIED: u16 = 1045;
pub const DUPLICATE_KEY: u16 = 1062;
pub const OVERFLOW: u16 = 1690;
const BAD_DEFINITION: [u16; 11] = [
    1059, 1063, 1071, 1074, 1102, 1103, 1117, 1118, 1166, 1167, 1170,
];

#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Error {
    /// The server's own number. Without one, the connection is of no more use.
    pub code: Option<u16>,
    pub cause: ServiceError,
    /// Whether a value in the statement is to blame, so that the same row will always fail.
    pub refuses_a_row: bool,
}

impl Error {
    /// The table is unknown, or its whole database.
    pub fn is_missing_table(&self) -> bool {
        matches!(self.code, Some(1049 | 1146))
    }

    /// DDL has a name or definition that the server does not take.
    pub fn is_bad_definition(&self) -> bool {
        self.code.is_some_and(|code| BAD_DEFINITION.contains(&code))
    }

    pub fn is_outage(&self) -> bool {
        matches!(self.cause, ServiceError::Outage(_))
    }

    /// For a job in service, which waits out any error of the server's that is not known to be final.
    pub fn in_service(self) -> ServiceError {
        match (self.code, self.cause) {
            (Some(code), ServiceError::Fatal(cause)) if !is_final(code) => {
                ServiceError::Outage(cause)
            }
            (_, cause) => cause,
        }
    }
}

impl From<Error> for ServiceError {
    fn from(error: Error) -> Self {
        error.cause
    }
}

impl From<ServiceError> for Error {
    fn from(cause: ServiceError) -> Self {
        Self {
            code: None,
            cause,
            refuses_a_row: false,
        }
    }
}

impl From<mysql_async::Error> for Error {
    fn from(error: mysql_async::Error) -> Self {
        use mysql_async::Error::{Driver, Io, Server};
        let cause = match error {
            Server(error) => {
                let cause =
                    class_of(error.code)(format!("{} (error {})", mark_values(&error), error.code));
                let refuses_a_row =
                    refuses_a_row(&error) && !matches!(cause, ServiceError::Outage(_));
                return Self {
                    code: Some(error.code),
                    cause,
                    refuses_a_row,
                };
            }
            // Only a certificate's file can be missing.
            Io(IoError::Io(error)) if error.kind() == ErrorKind::NotFound => {
                ServiceError::Misconfigured(format!(
                    "cannot read a certificate that the URL names: {error}"
                ))
            }
            Io(IoError::Io(error)) => ServiceError::Outage(error.to_string()),
            Io(IoError::Tls(error)) => match error.to_string() {
                cause
                    if ["certificate", "PKCS12", "PEM"]
                        .iter()
                        .any(|word| cause.contains(word)) =>
                {
                    ServiceError::Misconfigured(format!("TLS: {cause}"))
                }
                cause => ServiceError::Outage(format!("TLS: {cause}")),
            },
            Driver(
                error @ (DriverError::ConnectionClosed
                | DriverError::PacketOutOfOrder
                | DriverError::UnexpectedPacket { .. }),
            ) => ServiceError::Outage(redact::server_text(error)),
            Driver(DriverError::NoClientSslFlagFromServer) => ServiceError::Misconfigured(
                "the URL asks for TLS, which the server does not offer".into(),
            ),
            other => ServiceError::Fatal(redact::server_text(other)),
        };
        cause.into()
    }
}

/// The server's message, with whatever it may have taken from a row marked as a value.
fn mark_values(error: &ServerError) -> String {
    let message = error.message.trim();
    // A trigger's SIGNAL is free text.
    if error.code == 1644 || error.state.starts_with("45") {
        return redact::value(message);
    }
    // "Table has no partition for value 7" and "… is out of range in '(7 + 1)'" end in values.
    let values_follow = match error.code {
        1526 => message.split_once(" value "),
        OVERFLOW => message.split_once(" in "),
        _ => None,
    };
    match values_follow {
        Some((words, values)) => format!("{words}: {}", redact::value(values)),
        None => redact::server_text(message),
    }
}

/// The same statement will always fail: its syntax, size or form, a missing routine or definer, a read-only view.
fn is_final(code: u16) -> bool {
    matches!(
        code,
        1064 | 1136
            | 1148
            | 1149
            | 1153
            | 1235
            | 1288
            | 1298
            | 1305
            | 1356
            | 1370
            | 1442
            | 1449
            | 1471
            | 3105
            | 3948
    )
}

fn refuses_a_row(error: &ServerError) -> bool {
    // SQL's own classes: a bad value, a broken constraint, a trigger's SIGNAL.
    ["22", "23", "45"].iter().any(|class| error.state.starts_with(class))
        // Outside them: a bad value, an overlong key or row, no partition, a CHECK, bad JSON.
        || matches!(error.code, 1265 | 1300 | 1364 | 1366 | 1071 | 1118 | 1526 | 1644 | 3819 | 3140..=3157)
}

fn class_of(code: u16) -> fn(String) -> ServiceError {
    match code {
        // A login, a privilege, or something that is not there.
        1044 | 1045 | 1049 | 1054 | 1130 | 1142 | 1143 | 1146 | 1227 | 1251 | 1698 | 1820
        | 1862 | 3118 | 3159 => ServiceError::Misconfigured,
        // A name or definition that the server does not take.
        1060 | 1193 | 1231 => ServiceError::Misconfigured,
        _ if BAD_DEFINITION.contains(&code) => ServiceError::Misconfigured,
        // MySQL's: full, shutting down, the network, locks, read-only after a failover, killed, timed out.
        1021
        | 1037..=1043
        | 1053
        | 1094
        | 1114
        | 1135
        | 1152
        | 1154..=1161
        | 1180
        | 1181
        | 1203
        | 1205
        | 1206 => ServiceError::Outage,
        1213
        | 1226
        | 1290
        | 1317
        | 1412
        | 1792
        | 1836
        | 1927
        | 1969
        | 2002..=2013
        | 3024
        | 3032
        | 4031 => ServiceError::Outage,
        // OceanBase's: a timeout, memory or disk, a moving leader or replica, a schema that is still spreading.
        4009
        | 4012
        | 4013
        | 4019
        | 4023
        | 4030
        | 4036
        | 4038
        | 4039
        | 4119..=4124
        | 4138
        | 4184
        | 4225
        | 4264
        | 4343
        | 4346
        | 4392 => ServiceError::Outage,
        4650..=4670
        | 4688
        | 4719..=4725
        | 4746
        | 4760
        | 4767
        | 5065
        | 5066
        | 5150
        | 5268
        | 5627
        | 5833 => ServiceError::Outage,
        // Its transactions, and a server that is starting or stopping.
        4283 | 4383 | 6001..=6005 | 6201..=6299 | 8001..=8004 => ServiceError::Outage,
        // OBProxy's own: it has no server for the tenant just now, or has lost one.
        10_000..=10_999 => ServiceError::Outage,
        _ => ServiceError::Fatal,
    }
}
