//! Function calls. Those with keywords among their arguments become the plain calls that [`crate::expr::call`] lists.

use super::cursor::{Parsed, Parser};
use super::refusal;
use super::tokens::Kind;
use super::tree::{Expression, ExpressionKind};
use crate::expr::Conversion;
use crate::value::Type;

impl Parser {
    pub fn function(&mut self) -> Parsed<Expression> {
        let start = self.here();
        let name = self.take().text.to_ascii_uppercase();
        self.expect("(")?;
        if self.sees("* )") || self.sees("DISTINCT") {
            return Err(refusal::AGGREGATION.of(&name, start));
        }
        let form = match name.as_str() {
            "CAST" => self.cast(Conversion::Cast)?,
            "TRY_CAST" => self.cast(Conversion::TryCast)?,
            _ => {
                let args = self.arguments(&name)?;
                ExpressionKind::Call(name, args)
            }
        };
        if !self.eat(")") {
            return Err(self.expected(if matches!(form, ExpressionKind::Cast(..)) {
                "`)`"
            } else {
                "`,` or `)`"
            }));
        }
        self.refuse(&["OVER"], &refusal::WINDOW)?;
        Expression::new(form, self.since(&start))
    }

    fn cast(&mut self, conversion: Conversion) -> Parsed<ExpressionKind> {
        let value = self.term()?;
        self.expect("AS")?;
        Ok(ExpressionKind::Cast(value, self.data_type()?, conversion))
    }

    fn arguments(&mut self, name: &str) -> Parsed<Vec<Expression>> {
        match name {
            "JSON_OBJECT" | "JSON_ARRAY" => self.json_constructor(name == "JSON_OBJECT"),
            _ if self.sees(")") => Ok(Vec::new()),
            "TRIM" => self.trim(),
            "SUBSTRING" => self.separated(&["FROM", "FOR"]),
            "POSITION" => self.separated(&["IN", "FROM"]),
            "OVERLAY" => self.separated(&["PLACING", "FROM", "FOR"]),
            "EXTRACT" | "TIMESTAMPADD" | "TIMESTAMPDIFF" | "TIMESTAMP_DIFF"
                if name != "TIMESTAMP_DIFF" || self.peek().kind == Kind::Word =>
            {
                let unit = self.unit()?;
                self.expect(if name == "EXTRACT" { "FROM" } else { "," })?;
                Ok([vec![unit], self.list(Self::term)?].concat())
            }
            "FLOOR" | "CEIL" | "CEILING" => {
                let mut args = self.list(Self::term)?;
                args.extend(self.eat("TO").then(|| self.unit()).transpose()?);
                Ok(args)
            }
            "JSON_EXISTS" | "JSON_VALUE" | "JSON_QUERY" => self.json_reader(name),
            _ => self.list(Self::term),
        }
    }

    /// Operands with these keywords between them, or with commas.
    fn separated(&mut self, keywords: &[&str]) -> Parsed<Vec<Expression>> {
        let mut args = vec![self.arithmetic()?];
        for keyword in keywords {
            if !self.eat(keyword) && !self.eat(",") {
                break;
            }
            args.push(self.arithmetic()?);
        }
        Ok(args)
    }

    fn unit(&mut self) -> Parsed<Expression> {
        if self.peek().kind != Kind::Word {
            return Err(self.expected("a unit of time, such as DAY"));
        }
        let unit = self.take().text.to_ascii_uppercase();
        self.keyword(unit.trim_start_matches("SQL_TSI_"))
    }

    fn trim(&mut self) -> Parsed<Vec<Expression>> {
        let side = self.eat_any(&["BOTH", "LEADING", "TRAILING"]);
        let first = (!self.sees("FROM")).then(|| self.term()).transpose()?;
        let (characters, text) = match first {
            Some(text) if !self.sees("FROM") => (None, text),
            characters => (characters, self.expect("FROM").and_then(|()| self.term())?),
        };
        Ok(vec![
            self.keyword(side.unwrap_or("BOTH"))?,
            characters.map_or_else(|| self.keyword(" "), Ok)?,
            text,
        ])
    }

    fn json_reader(&mut self, name: &str) -> Parsed<Vec<Expression>> {
        let json = self.term()?;
        self.expect(",")?;
        let mut args = vec![json, self.term()?];
        if name == "JSON_EXISTS" {
            let on_error = self.eat_any(&["TRUE", "FALSE", "UNKNOWN", "ERROR"]);
            on_error.map_or(Ok(()), |_| self.expect("ON ERROR"))?;
            args.push(self.keyword(on_error.unwrap_or("FALSE"))?);
            return Ok(args);
        }
        let returned = if self.eat("RETURNING") {
            self.data_type()?
        } else {
            Type::STRING
        };
        args.push(self.null(returned)?);
        if name == "JSON_VALUE" {
            args.extend(
                self.json_behaviours(&["NULL", "ERROR", "DEFAULT"])?
                    .into_iter()
                    .flatten(),
            );
        } else {
            args.push(self.json_wrapper()?);
            let behaviours =
                self.json_behaviours(&["NULL", "ERROR", "EMPTY ARRAY", "EMPTY OBJECT"])?;
            args.extend(behaviours.map(|[behaviour, _]| behaviour));
        }
        Ok(args)
    }

    fn json_wrapper(&mut self) -> Parsed<Expression> {
        let Some(wrapper) =
            self.eat_any(&["WITHOUT", "WITH CONDITIONAL", "WITH UNCONDITIONAL", "WITH"])
        else {
            return self.keyword("WITHOUT");
        };
        self.eat("ARRAY");
        self.expect("WRAPPER")?;
        self.keyword(if wrapper == "WITH" {
            "UNCONDITIONAL"
        } else {
            wrapper.trim_start_matches("WITH ")
        })
    }

    /// The behaviour and its default value, ON EMPTY and then ON ERROR.
    fn json_behaviours(&mut self, choices: &[&'static str]) -> Parsed<[[Expression; 2]; 2]> {
        let unstated = [self.keyword("NULL")?, self.null(Type::Null)?];
        let mut behaviours = [unstated.clone(), unstated];
        while let Some(choice) = self.eat_any(choices) {
            let default = if choice == "DEFAULT" {
                self.term()?
            } else {
                self.null(Type::Null)?
            };
            let event = self.expect_any(&["ON EMPTY", "ON ERROR"])?;
            behaviours[usize::from(event == "ON ERROR")] = [self.keyword(choice)?, default];
        }
        Ok(behaviours)
    }

    fn json_constructor(&mut self, is_object: bool) -> Parsed<Vec<Expression>> {
        const ON_NULL: [&str; 2] = ["NULL ON NULL", "ABSENT ON NULL"];
        let mut args = Vec::new();
        if !self.sees(")") && !ON_NULL.iter().any(|phrase| self.sees(phrase)) {
            self.list(|this| {
                if is_object {
                    if !this.sees("KEY VALUE") {
                        this.eat("KEY");
                    }
                    args.push(this.term()?);
                    this.expect_any(&["VALUE", ":"])?;
                }
                args.push(this.term()?);
                Ok(())
            })?;
        }
        let on_null = self
            .eat_any(&ON_NULL)
            .unwrap_or(ON_NULL[usize::from(!is_object)]);
        args.insert(0, self.keyword(on_null.trim_end_matches(" ON NULL"))?);
        Ok(args)
    }
}
