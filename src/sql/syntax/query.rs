//! Queries: WITH, UNION ALL, SELECT, FROM with its joins, and hints.

use super::cursor::{Parsed, Parser};
use super::refusal;
use super::tokens::Kind;
use super::tree::{Alias, Hint, Item, Join, Name, Operand, Query, QueryPart, Rows, Select};
use crate::settings::{ConfigError, Origin, Setting};
use crate::sql::limits;

/// They steer joins and state that only Flink has.
const IDLE_HINTS: [&str; 6] = [
    "BROADCAST",
    "SHUFFLE_HASH",
    "SHUFFLE_MERGE",
    "NEST_LOOP",
    "STATE_TTL",
    "JSON_AGGREGATE_WRAPPED",
];

impl Parser {
    /// Whether a query comes next, perhaps in parentheses.
    pub fn sees_query(&self) -> bool {
        let first = (0..)
            .map(|distance| self.ahead(distance))
            .take(limits::NESTING)
            .find(|t| !t.is("("));
        first.is_some_and(|token| token.is("SELECT") || token.is("WITH"))
            || self.sees("( TABLE") && !self.ahead(2).is("(")
            || self.sees("( VALUES")
    }

    pub fn query(&mut self) -> Parsed<Query> {
        self.nested(|this| {
            let span = this.here();
            let with = if this.eat("WITH") {
                this.list(Self::named_query)?
            } else {
                Vec::new()
            };
            let mut parts = vec![this.query_part()?];
            while this.eat("UNION ALL") {
                parts.push(this.query_part()?);
            }
            this.refuse(&["UNION"], &refusal::DEDUPLICATION)?;
            this.refuse(&["INTERSECT", "EXCEPT"], &refusal::STREAM_COMPARISON)?;
            this.refuse(&["ORDER BY", "LIMIT", "OFFSET", "FETCH"], &refusal::SORTING)?;
            Ok(Query { with, parts, span })
        })
    }

    fn named_query(&mut self) -> Parsed<(Alias, Query)> {
        let alias = Alias {
            name: self.name()?,
            columns: self.names()?,
        };
        self.expect("AS")?;
        Ok((alias, self.subquery()?))
    }

    fn subquery(&mut self) -> Parsed<Query> {
        self.expect("(")?;
        let query = self.query()?;
        self.expect(")")?;
        Ok(query)
    }

    fn query_part(&mut self) -> Parsed<QueryPart> {
        self.refuse(&["VALUES"], &refusal::CONSTANT_ROWS)?;
        Ok(if self.sees("(") {
            QueryPart::Nested(self.subquery()?)
        } else {
            QueryPart::Select(Box::new(self.select()?))
        })
    }

    fn select(&mut self) -> Parsed<Select> {
        let span = self.here();
        if self.eat("TABLE") {
            let items = vec![Item::All(Vec::new())];
            let from = self.operand()?;
            return Ok(Select {
                hints: Vec::new(),
                items,
                from,
                joins: Vec::new(),
                filter: None,
                span,
            });
        }
        self.expect("SELECT")?;
        let hints = self.hints("LOOKUP")?;
        self.refuse(&["DISTINCT"], &refusal::DEDUPLICATION)?;
        self.eat("ALL");
        let items = self.list(Self::item)?;
        if self.peek().kind == Kind::End || [";", ")", "UNION"].iter().any(|end| self.sees(end)) {
            return Err(refusal::CONSTANT_ROWS.of("SELECT without FROM", span));
        } else if !self.eat("FROM") {
            return Err(self.expected("`,` or FROM"));
        }
        let (from, joins) = self.joined()?;
        let filter = self.eat("WHERE").then(|| self.term()).transpose()?;
        self.refuse(&["GROUP BY", "HAVING"], &refusal::AGGREGATION)?;
        self.refuse(&["WINDOW"], &refusal::WINDOW)?;
        Ok(Select {
            hints,
            items,
            from,
            joins,
            filter,
            span,
        })
    }

    pub fn item(&mut self) -> Parsed<Item> {
        let dots = (0..)
            .take_while(|step| self.ahead(2 * step + 1).is("."))
            .count();
        if self.ahead(2 * dots).is("*") {
            let path = if dots == 0 { Vec::new() } else { self.path()? };
            self.expect(if dots == 0 { "*" } else { ". *" })?;
            return Ok(Item::All(path));
        }
        Ok(Item::One(self.term()?, self.alias_name()?))
    }

    fn alias_name(&mut self) -> Parsed<Option<Name>> {
        (self.eat("AS") || self.sees_name())
            .then(|| self.name())
            .transpose()
    }

    fn joined(&mut self) -> Parsed<(Operand, Vec<Join>)> {
        let (first, mut joins) = if self.sees("(") && !self.sees_query() {
            self.take();
            let inner = self.nested(Self::joined)?;
            self.expect(")")?;
            inner
        } else {
            (self.operand()?, Vec::new())
        };
        while let Some(join) = self.join()? {
            joins.push(join);
        }
        Ok((first, joins))
    }

    fn join(&mut self) -> Parsed<Option<Join>> {
        self.refuse(
            &[
                "RIGHT JOIN",
                "RIGHT OUTER JOIN",
                "FULL JOIN",
                "FULL OUTER JOIN",
            ],
            &refusal::JOIN_SIDE,
        )?;
        self.refuse(&["NATURAL"], &refusal::NATURAL_JOIN)?;
        let Some(kind) = self.eat_any(&[
            ",",
            "CROSS JOIN",
            "JOIN",
            "INNER JOIN",
            "LEFT JOIN",
            "LEFT OUTER JOIN",
        ]) else {
            return Ok(None);
        };
        let mut join = Join {
            operand: self.operand()?,
            outer: kind.starts_with("LEFT"),
            on: None,
            using: Vec::new(),
        };
        if self.eat("ON") {
            join.on = Some(self.term()?);
        } else if self.eat("USING") {
            join.using = self.parenthesized(Self::any_name)?;
        }
        Ok(Some(join))
    }

    fn operand(&mut self) -> Parsed<Operand> {
        let start = self.here();
        self.eat("LATERAL");
        if self.eat("TABLE (") {
            self.refuse(&["TUMBLE", "HOP", "CUMULATE", "SESSION"], &refusal::WINDOW)?;
            return Err(refusal::JAVA.of(&self.peek().text, self.here()));
        }
        let rows = if self.eat("UNNEST (") {
            let collection = self.term()?;
            self.expect(")")?;
            self.refuse(&["WITH ORDINALITY"], &refusal::ORDINALITY)?;
            Rows::Unnest(collection)
        } else if self.sees("(") {
            Rows::Query(self.subquery()?)
        } else {
            let name = self.table_name()?;
            let options = self.table_hints()?;
            let as_of = self
                .eat("FOR SYSTEM_TIME AS OF")
                .then(|| self.term())
                .transpose()?;
            Rows::Named {
                name,
                options,
                as_of,
            }
        };
        let span = self.since(&start);
        let alias = match self.alias_name()? {
            Some(name) => Some(Alias {
                name,
                columns: self.names()?,
            }),
            None => None,
        };
        if self.sees("FOR") {
            let help = "write `JOIN table FOR SYSTEM_TIME AS OF stream.proc_time AS alias ON …`, in that order";
            return Err(
                ConfigError::new("FOR SYSTEM_TIME AS OF must follow a table's name")
                    .help(help)
                    .at(self.here()),
            );
        }
        self.refuse(&["MATCH_RECOGNIZE"], &refusal::PATTERN)?;
        self.refuse(&["TABLESAMPLE"], &refusal::SAMPLING)?;
        Ok(Operand { rows, alias, span })
    }

    /// The settings of any OPTIONS hints.
    pub fn table_hints(&mut self) -> Parsed<Vec<Setting>> {
        Ok(self
            .hints("OPTIONS")?
            .into_iter()
            .flat_map(|hint| hint.options)
            .collect())
    }

    /// Returns the hints named `wanted`, the only kind that has an effect in this place.
    fn hints(&mut self, wanted: &str) -> Parsed<Vec<Hint>> {
        let mut hints = Vec::new();
        while self.eat("/*+") {
            while !self.eat("*/") {
                hints.extend(self.hint(wanted)?);
                self.eat(",");
            }
        }
        Ok(hints)
    }

    fn hint(&mut self, wanted: &str) -> Parsed<Option<Hint>> {
        let name = self.any_name()?;
        let spelling = name.text.to_ascii_uppercase();
        if spelling == wanted {
            return Ok(Some(Hint {
                name,
                options: self.parenthesized(Self::hint_option)?,
            }));
        }
        let error = match spelling.as_str() {
            "OPTIONS" => ConfigError::new("an OPTIONS hint belongs right after a table's name"),
            "LOOKUP" => ConfigError::new("a LOOKUP hint belongs right after SELECT"),
            idle if IDLE_HINTS.contains(&idle) => {
                if self.eat("(") {
                    while !self.eat(")") && self.take().kind != Kind::End {}
                }
                self.no_effect.push(format!("the hint {idle}"));
                return Ok(None);
            }
            other => ConfigError::new(format!("unknown hint {other}")).suggest(other, [wanted]),
        };
        Err(error.at(name.span))
    }

    fn hint_option(&mut self) -> Parsed<Setting> {
        if self.peek().kind == Kind::Text {
            return self.setting();
        }
        let key = self.any_name()?;
        self.expect("=")?;
        Ok(Setting {
            key: key.text,
            value: self.text()?,
            origin: Origin::Job(key.span),
        })
    }
}
