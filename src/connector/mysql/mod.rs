//! OceanBase and MySQL, over MySQL's protocol.

mod collation;
pub mod connection;
pub mod error;
mod login;
pub mod lookup;
pub mod quote;
pub mod sink;
pub mod source;
pub mod url;
pub mod verify;
