//! `enrichd health`, for images that have no HTTP client.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::time::Duration;

use super::exit::{Exit, clean};
use super::print;
use crate::error::ServiceError;

const PATIENCE: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Args {
    /// The daemon's http.listen [env: ENRICHD_HTTP_LISTEN]
    #[arg(default_value_t = std::env::var("ENRICHD_HTTP_LISTEN").unwrap_or_default(), hide_default_value = true)]
    address: String,
    /// Ask whether it is ready, and not only alive
    #[arg(long)]
    ready: bool,
}

pub fn health(args: Args) -> Result<(), Exit> {
    let failure =
        |cause: &dyn std::fmt::Display| ServiceError::Fatal(format!("{}: {cause}", args.address));
    let address: SocketAddr = crate::settings::FromOption::from_option(&args.address)
        .map_err(|expected| failure(&format!("not {expected}")))?;
    let response = get(address, if args.ready { "/readyz" } else { "/healthz" })
        .map_err(|error| failure(&error))?;
    let (head, body) = response.split_once("\r\n\r\n").unwrap_or_default();
    match head.split(' ').nth(1) {
        Some("200") => print(&(clean(body.trim()) + "\n")),
        _ => Err(failure(&body.trim()).into()),
    }
}

fn get(mut address: SocketAddr, path: &str) -> std::io::Result<String> {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let (mut stream, mut response) = (
        TcpStream::connect_timeout(&address, PATIENCE)?,
        String::new(),
    );
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())?;
    stream.take(1 << 16).read_to_string(&mut response)?;
    Ok(response)
}
