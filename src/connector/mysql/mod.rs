//! OceanBase and MySQL, over MySQL's protocol.

pub mod connection;
pub mod error;
pub mod lookup;
pub mod quote;
pub mod sink;
pub mod url;
