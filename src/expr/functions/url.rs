//! PARSE_URL, which splits a URL as Java does: nothing is decoded or tidied.

use super::Definition;
use crate::expr::call::{Call, ExprResult, Text};
use crate::value::{Cell, Type};

pub const FUNCTIONS: &[Definition] = &[("PARSE_URL", 2..=3, |call| {
    if call.args.len() == 2 {
        url_part(call)
    } else {
        query_value(call)
    }
})];

/// Java knows no others, and gives NULL for them.
const PROTOCOLS: [&str; 6] = ["http", "https", "ftp", "file", "jar", "mailto"];

fn url_part(call: Call) -> ExprResult {
    call.returns(Type::STRING, |arena, (url, name): (Text, Text)| {
        Ok(match (Url::parse(arena.text(url.0)), arena.text(name.0)) {
            (Some(Url { protocol, .. }), "PROTOCOL") => arena.add_text(protocol),
            (parsed, name) => parsed
                .and_then(|parsed| parsed.part(name))
                .map_or(Cell::Null, |part| url.slice(part, arena)),
        })
    })
}

fn query_value(call: Call) -> ExprResult {
    call.returns(
        Type::STRING,
        |arena, (url, name, key): (Text, Text, Text)| {
            let query = Url::parse(arena.text(url.0))
                .and_then(|url| url.part("QUERY"))
                .filter(|_| arena.text(name.0) == "QUERY");
            let value = query.and_then(|query| {
                query
                    .split('&')
                    .find_map(|pair| pair.strip_prefix(arena.text(key.0))?.strip_prefix('='))
            });
            Ok(value.map_or(Cell::Null, |value| url.slice(value, arena)))
        },
    )
}

struct Url<'a> {
    protocol: &'static str,
    authority: Option<&'a str>,
    user: Option<&'a str>,
    host: &'a str,
    /// The path and the query.
    file: &'a str,
    fragment: Option<&'a str>,
}

impl<'a> Url<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (protocol, rest) = text.trim_matches(|c| c <= ' ').split_once(':')?;
        let protocol = PROTOCOLS
            .into_iter()
            .find(|known| known.eq_ignore_ascii_case(protocol))?;
        let (rest, fragment) = rest
            .split_once('#')
            .map_or((rest, None), |(rest, fragment)| (rest, Some(fragment)));
        let Some(rest) = rest.strip_prefix("//") else {
            return Some(Self {
                protocol,
                authority: None,
                user: None,
                host: &rest[..0],
                file: rest,
                fragment,
            });
        };
        let (authority, file) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let (user, server) = authority
            .split_once('@')
            .map_or((None, authority), |(user, server)| (Some(user), server));
        let host_end = if server.starts_with('[') {
            server.find(']')? + 1
        } else {
            server.find(':').unwrap_or(server.len())
        };
        let (host, port) = server.split_at(host_end);
        (matches!(port, "" | ":") || port.strip_prefix(':')?.parse::<u32>().is_ok()).then_some(
            Self {
                protocol,
                authority: Some(authority),
                user,
                host,
                file,
                fragment,
            },
        )
    }

    fn part(&self, name: &str) -> Option<&'a str> {
        match name {
            "HOST" => Some(self.host),
            "PATH" => self.file.split('?').next(),
            "QUERY" => self.file.split_once('?').map(|(_, query)| query),
            "REF" => self.fragment,
            "FILE" => Some(self.file),
            "AUTHORITY" => self.authority,
            "USERINFO" => self.user,
            _ => None,
        }
    }
}
