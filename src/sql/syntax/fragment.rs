//! The parts of a query that a pipeline file has on their own.

use super::cursor::{Parsed, Parser};
use super::parameters::Expanded;
use super::tokens::{Kind, tokenize};
use super::tree::{Expression, Item};

/// What follows SELECT. YAML lets no value start with `*`, so Flink CDC takes `\*` for it.
pub fn parse_projection(text: &Expanded) -> Parsed<Vec<Item>> {
    whole(text, "`,`", |parser| {
        parser.list(|parser| match parser.eat("\\*") {
            true => Ok(Item::All(Vec::new())),
            false => parser.item(),
        })
    })
}

/// What follows WHERE.
pub fn parse_condition(text: &Expanded) -> Parsed<Expression> {
    whole(text, "an operator", Parser::term)
}

fn whole<T>(text: &Expanded, more: &str, part: fn(&mut Parser) -> Parsed<T>) -> Parsed<T> {
    let mut parser = Parser::new(tokenize(text)?);
    let parsed = part(&mut parser)?;
    match parser.peek().kind {
        Kind::End => Ok(parsed),
        _ => Err(parser.expected(more)),
    }
}
